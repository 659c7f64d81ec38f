import logging
import warnings
from copy import deepcopy
from io import BytesIO

import pydicom
import pytest
from pydicom import Dataset
from pydicom.data import get_charset_files
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from reporting.dicom.identity import patient_and_study
from tests.reporting.samples import build, errors, image, only, read, texts

CHARACTER_SETS = [
    (None, "Müller^Jörg"),  # Undeclared, as old scanners send it
    ("", "Plain^Name"),
    ("ISO_IR 6", "Plain^Name"),
    ("ISO_IR 100", "Buc^Jérôme"),
    ("ISO_IR 101", "Dvořák^Łucja"),
    ("ISO_IR 109", "Ġorġ^Ħili"),
    ("ISO_IR 110", "Bērziņš^Jānis"),
    ("ISO_IR 126", "Διονυσιος^Α"),
    ("ISO_IR 127", "قباني^نزار"),
    ("ISO_IR 138", "שרון^דבורה"),
    ("ISO_IR 144", "Люксембург^Роза"),
    ("ISO_IR 148", "Çavuşoğlu^Ayşe"),
    ("ISO_IR 166", "นามสกุล^ชื่อ"),
    ("ISO_IR 13", "ﾔﾏﾀﾞ"),
    ("ISO_IR 192", "王^小東"),
    ("GB18030", "王^小东"),
    ("GBK", "王^小东"),
    (["", "ISO 2022 IR 87"], "山田^太郎"),
    (["", "ISO 2022 IR 149"], "洪^吉洞"),
]


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def as_received(header):
    """Through bytes, so that its text is not yet decoded."""
    file = BytesIO()
    with pydicom.config.disable_value_validation():
        header.save_as(file, implicit_vr=True)
    return pydicom.dcmread(BytesIO(file.getvalue()), force=True)


def with_raw(header, keyword, value):
    header[keyword] = RawDataElement(Tag(keyword), None, len(value), value, 0, True, True)
    return header


def test_all_results_file_under_the_sources_patient_and_study():
    header = image(
        IssuerOfAccessionNumberSequence=[item(LocalNamespaceEntityID="RIS")],
        IssuerOfPatientIDQualifiersSequence=[
            item(UniversalEntityID="1.2.9", UniversalEntityIDType="ISO")
        ],
    )
    others = {"Modality", "SeriesInstanceUID", "FrameOfReferenceUID", "Rows", "Columns"}
    for result in map(read, build(header=header)):
        for keyword in set(header.dir()) - others:
            assert result[keyword].value == header[keyword].value


def test_absent_and_sloppy_tags_give_valid_results_and_the_source_stays(program, tmp_path):
    header = image(
        PatientSex="U",
        PatientBirthDate="00000000",
        StudyTime="10:10:10",
        StudyDate="2025.03.01",
        PatientAge="61",
        StudyID=None,
        AccessionNumber=None,
        ReferringPhysicianName=None,
        StudyDescription="Ganzkörper\\" * 9,
        ClinicalTrialSponsorName="Sponsor",
        PatientIdentityRemoved="YES",
        ProcedureCodeSequence=[item(CodeValue="1")],
        IssuerOfAccessionNumberSequence=[item(LocalNamespaceEntityID="")],
    )
    before = deepcopy(header)
    results = build(header=header)
    assert errors(results, program, tmp_path) == []
    assert header == before
    for result in map(read, results):
        assert (result.StudyDate, result.StudyTime) == ("20250301", "101010")
        assert result.PatientSex == result.PatientBirthDate == result.AccessionNumber == ""
        assert "ClinicalTrialSponsorName" not in result


@pytest.mark.parametrize(
    ("keyword", "value", "expected"),
    [
        ("PatientWeight", b"70,5 kg ", None),
        ("PatientWeight", b"70.5", 70.5),
        ("PatientWeight", b"nan ", None),
        ("PatientBirthDate", b"19600231", ""),
        ("PatientSex", b"female", "F"),
        ("StudyTime", b"25:00 ", ""),
        ("StudyTime", b"101010.1234567890 ", "101010.123456"),
        ("OtherPatientIDsSequence", b"junk", None),
        ("PatientID", b"x" * 80, "x" * 80),
    ],
)
def test_values_are_repaired_or_dropped_but_identifiers_are_never_cut(keyword, value, expected):
    with pydicom.config.disable_value_validation():
        assert patient_and_study(with_raw(image(), keyword, value)).get(keyword) == expected


def test_a_whole_clinical_trial_module_is_kept(program, tmp_path):
    trial = image(
        ClinicalTrialSponsorName="S", ClinicalTrialProtocolID="P", ClinicalTrialSubjectID="7"
    )
    results = build(header=trial)
    assert read(results[0]).ClinicalTrialSubjectID == "7"
    assert errors(results, program, tmp_path) == []


def test_times_are_in_the_zone_that_the_source_names():
    sr = read(only(build(header=image(TimezoneOffsetFromUTC="-0600")), "sr"))
    assert (sr.TimezoneOffsetFromUTC, sr.ContentDate, sr.ContentTime) == (
        "-0600",
        "20250303",
        "230607",
    )


@pytest.mark.parametrize("name", ["Zyxwv", "Zyxwv" * 20, "Zyxwv^a^b^c^d^e^f=g=h=i"])
def test_no_name_or_id_reaches_a_log_or_a_warning(name, caplog, capfd):
    header = as_received(
        image(
            PatientName=name,
            ReferringPhysicianName=name,
            PatientID=name,
            PatientBirthDate="Zyxwv",
            StudyInstanceUID="Zyxwv",
        )
    )
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        for logger in (None, "pydicom", "highdicom"):
            caplog.set_level(logging.DEBUG, logger)
        assert len(build(header=header)) == 3
    assert raised == []
    assert "Zyxwv" not in caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize(("character_set", "name"), CHARACTER_SETS)
def test_every_character_set_survives(character_set, name, program, tmp_path):
    word = name.split("^")[0]
    code = item(CodeValue="1", CodingSchemeDesignator="L", CodeMeaning=word)
    header = image(
        SpecificCharacterSet=character_set,
        PatientName=name,
        StudyDescription=word,
        ProcedureCodeSequence=[code],
    )
    results = build(header=as_received(header))
    for result in map(read, results):
        assert result.SpecificCharacterSet == "ISO_IR 192"
        assert (result.PatientName, result.StudyDescription) == (name, word)
        assert result.ProcedureCodeSequence[0].CodeMeaning == word
    assert texts(read(only(results, "sr")), "Method") == ["SUV ≥ 4.0"]
    assert errors(results, program, tmp_path) == []


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("chrH31.dcm", "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        ("chrH32.dcm", "ﾔﾏﾀﾞ^ﾀﾛｳ=山田^太郎=やまだ^たろう"),
        ("chrI2.dcm", "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_the_standards_examples_of_names(file, name):
    """PS3.5 annexes H and I, in the files that pydicom ships."""
    capture = build(header=pydicom.dcmread(get_charset_files(file)[0]))[0]
    assert name.encode() in capture.data


def test_gb2312_with_its_escape_sequences():
    """PS3.5 annex K. pydicom cannot write this character set."""
    name = b"Zhang^XiaoDong=\x1b$)A\xd5\xc5^\x1b$)A\xd0\xa1\xb6\xab"
    header = as_received(image(SpecificCharacterSet=["", "ISO 2022 IR 58"]))
    assert (
        patient_and_study(with_raw(header, "PatientName", name)).PatientName
        == "Zhang^XiaoDong=张^小东"
    )


def test_uids_that_break_the_rules_are_kept():
    header = image(
        StudyInstanceUID="1.2.03", SeriesInstanceUID="1.2.04", FrameOfReferenceUID="1.2.05"
    )
    capture, sr, seg = map(read, build(header=as_received(header)))
    assert capture.StudyInstanceUID == sr.StudyInstanceUID == seg.StudyInstanceUID == "1.2.03"
    assert seg.FrameOfReferenceUID == "1.2.05"
    evidence = sr.CurrentRequestedProcedureEvidenceSequence[0]
    for holder in (seg, evidence):
        assert holder.ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.04"


@pytest.mark.parametrize(
    "method",
    [
        {"DeidentificationMethod": ["Basic profile", "Dates shifted"]},
        {
            "DeidentificationMethodCodeSequence": [
                item(CodeValue="113100", CodingSchemeDesignator="DCM", CodeMeaning="Basic profile")
            ]
        },
        {},
    ],
)
def test_flags_of_de_identification_are_carried_over(method, program, tmp_path):
    flags = {"PatientIdentityRemoved": "YES", "LongitudinalTemporalInformationModified": "MODIFIED"}
    results = build(header=as_received(image(**flags, **method)))
    for result in map(read, results):
        assert {keyword: result.get(keyword) for keyword in flags | method} == flags | method
    assert errors(results, program, tmp_path) == []
