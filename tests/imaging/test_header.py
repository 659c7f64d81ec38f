import mmap
import struct
import subprocess
import sys
import tracemalloc
import zlib
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pydicom
import pytest
from pydicom import uid

from inference.dicom.header import Header, pixel_digest, read_header
from inference.dicom.instance import open_instance, read_dataset
from inference.errors import Decline
from tests.imaging.phantom import change, encode, enhanced, lesion, study
from tests.imaging.test_elements import assert_agrees

UNCOMPRESSED = uid.UncompressedTransferSyntaxes


@pytest.mark.parametrize("syntax", UNCOMPRESSED)
@pytest.mark.parametrize("undefined_lengths", [False, True])
def test_each_encoding_gives_the_same_header(syntax, undefined_lengths):
    image = enhanced(study())
    expected = read_header(encode(image))
    for element in image.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = undefined_lengths
            for item in element.value:
                item.is_undefined_length_sequence_item = undefined_lengths
    data = encode(image, syntax)
    assert read_header(memoryview(data)) == replace(expected, transfer_syntax=syntax)
    assert_agrees(open_instance(data).elements, pydicom.dcmread(BytesIO(data), None, True))
    assert read_dataset(data) == pydicom.dcmread(BytesIO(data), stop_before_pixels=True)


def test_it_holds_what_routing_needs_and_survives_json():
    *images, contour = study(masks=[lesion()])
    order = [{"RequestedProcedureDescription": "Staging DLBCL"}]
    change(images, RequestAttributesSequence=order, StudyDescription="PET/CT")
    image, drawn = read_header(encode(images[0])), read_header(encode(contour))
    assert (image.modality, image.series_size, image.study_date) == ("PT", 9, "2025-01-15")
    assert image.order_text == "PET/CT; Staging DLBCL"
    assert drawn.is_contour and drawn.contour.has_lesion()
    assert drawn.frame_of_reference_uid == image.frame_of_reference_uid
    assert drawn.contour.referenced_series_uids == (image.series_uid,)
    assert drawn.contour.created == "2025-01-15T13:01:00"
    for header in (image, drawn, read_header(encode(study(key="dwi")[0]))):
        assert Header.from_json(header.to_json()) == header


@pytest.mark.parametrize(
    ("charset", "name"),
    [
        ("ISO_IR 100", "Müller^Jörg"),
        ("ISO_IR 192", "王^小東"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"),
    ],
)
def test_names_are_decoded(charset, name):
    (image,) = change(study()[:1], SpecificCharacterSet=charset, PatientName=name)
    assert read_header(encode(image)).patient_name == name


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("charset", "text"),
    [
        (b"utf_7     ", b"+2AA-\x1b"),
        (b"utf_16_le ", b"a\0\0\xd8b\0"),
        (b"unicode_escape", b"\xe9\\ud800 "),
    ],
)
def test_text_that_decodes_to_a_lone_surrogate_gives_a_header_that_can_be_stored(charset, text):
    marks = {"SpecificCharacterSet": "X" * len(charset), "PatientID": "Y" * len(text)}
    data = encode(change(study()[:1], **marks)[0])
    data = data.replace(b"X" * len(charset), charset).replace(b"Y" * len(text), text)
    header = read_header(data)
    assert header.patient_id.encode() and Header.from_json(header.to_json()) == header


def test_a_header_that_the_first_release_stored_loads_and_says_that_it_is_outdated():
    old = Header.from_json((Path(__file__).parent / "header_0_1_0.json").read_text())
    new = read_header(encode(study()[0]))
    assert old.is_outdated and not new.is_outdated
    assert (old.frames, old.series_size) == (new.frames, new.series_size)
    assert old.pet == replace(new.pet, duration_s=None)


def test_a_file_with_no_preamble_or_a_mislabelled_syntax_is_read():
    data = encode(study()[0], uid.ImplicitVRLittleEndian)
    expected = read_header(data)
    assert read_header(data[open_instance(data).body_start :]) == expected
    explicit = encode(study()[0])
    mislabelled = explicit[: open_instance(explicit).body_start]
    mislabelled += data[open_instance(data).body_start :]
    assert read_header(mislabelled).frames == expected.frames


@pytest.mark.parametrize("data", [b"", b"not DICOM" * 100, bytes(128) + b"DICM" + bytes(1000)])
def test_other_files_are_declined(data):
    with pytest.raises(Decline, match="DICOM"):
        read_header(data)


def test_the_digest_is_of_the_pixels_alone():
    first, second = study()[:2]
    digest = pixel_digest(encode(first))
    assert digest != pixel_digest(encode(second))
    change([first], PatientWeight=90)
    assert pixel_digest(encode(first, uid.DeflatedExplicitVRLittleEndian)) == digest


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def with_pixel_length(data, length):
    return data[: open_instance(data).pixel_start - 4] + struct.pack("<L", length)


def test_a_500_mb_object_takes_little_memory(tmp_path):
    head = with_pixel_length(encode(enhanced(study())), 500 << 20)
    with (tmp_path / "large.dcm").open("w+b") as file:
        file.write(head)
        file.truncate(len(head) + (500 << 20))
        with mmap.mmap(file.fileno(), 0) as mapped, memoryview(mapped) as view:
            assert peak_bytes(lambda: read_header(view)) < 2 << 20


def deflated(body, megabytes_of_zeros):
    data = encode(study()[0], uid.DeflatedExplicitVRLittleEndian)
    packer = zlib.compressobj(1, wbits=-15)
    parts = [packer.compress(part) for part in (body, *[bytes(1 << 20)] * megabytes_of_zeros)]
    return data[: open_instance(data).body_start] + b"".join(parts) + packer.flush()


def test_deflated_pixels_are_never_inflated_whole_on_receipt():
    data = encode(study()[0])
    bomb = deflated(with_pixel_length(data, 60 << 20)[open_instance(data).body_start :], 60)
    assert peak_bytes(lambda: (read_header(bomb), pixel_digest(bomb))) < 2 << 20


def test_a_deflated_header_of_any_size_is_refused():
    bomb = deflated(struct.pack("<HH2sHL", 9, 0x1000, b"OB", 0, 1 << 30), 60)
    with pytest.raises(Decline, match="expands to over 48 MB"):
        read_header(bomb)


def test_endless_nesting_is_refused():
    data = encode(study()[0])
    level = struct.pack("<HH2sHlHHl", 8, 0x1140, b"SQ", 0, -1, 0xFFFE, 0xE000, -1)
    with pytest.raises(Decline, match="nest"):
        read_header(data[: open_instance(data).body_start] + level * 5000)


def test_the_receiver_can_import_it():
    heavy = "{'torch', 'SimpleITK', 'scipy', 'numba', 'sklearn', 'highdicom', 'matplotlib'}"
    code = f"import sys, inference.dicom.series; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
