import pytest

from inference.dicom.tracer import recognise_nuclide, recognise_tracer

SPELLINGS = {
    "fdg": "FDG|18F-FDG|[18F]FDG|F18FDG|Fluorodeoxyglucose F^18^|fludeoxyglucose F 18"
    "|FDG -- fluorodeoxyglucose|2-deoxy-2-[18F]fluoro-D-glucose|Fluordesoxyglukose"
    "|Fluorodésoxyglucose|Fluorodesossiglucosio|Fluorodesoxiglucosa",
    "florbetaben": "FBB|Neuraceq|BAY94-9172|18F-Florbetaben",
    "florbetapir": "AV45|AV-45|Amyvid|florbetapir|FBP",
    "flutemetamol": "FMM|Vizamyl|GE-067|Flutemetamol F^18^",
    "pib": "PIB|11C-PiB|Pittsburgh compound B",
    "nav4694": "NAV4694|AZD4694|flutafuranol",
    "psma": "Ga68-PSMA|Pylarify|rhPSMA-7.3",
    "dota": "DOTATATE",
    "naf": "NaF",
    "fet": "18F-FET",
    "flortaucipir": "AV1451|AV-1451|flortaucipir",
    "mk6240": "MK6240",
    None: "Other|F-18|Fluorine|Solution|",
}
CODES = {
    "fdg": "35321007 C-B1031 Y-X1743",
    "florbetaben": "712736002 C-D6858 126501",
    "florbetapir": "456995000 C-E0269",
    "flutemetamol": "456997008 C-E0267",
    "pib": "126500",
    "raclopride c 11": "129512009 C-B1042",
}


@pytest.mark.parametrize("tracer", SPELLINGS)
def test_spellings(tracer):
    for text in SPELLINGS[tracer].split("|"):
        assert recognise_tracer("", [text], [], None) == tracer, text


@pytest.mark.parametrize("tracer", CODES)
def test_codes(tracer):
    for code in CODES[tracer].split():
        assert recognise_tracer(code, ["Other"], [], None) == tracer, code


@pytest.mark.parametrize(
    ("name", "description", "nuclide", "tracer"),
    [
        ("", "WB_FDG_AC", "f-18", "fdg"),
        ("", "Brain FBP", "f-18", None),
        ("FDG", "Brain FBP", "f-18", "fdg"),
        ("FDG", "PSMA WB", "f-18", "psma"),
        ("FDG", "WB FDG/PSMA", "f-18", "fdg"),
        ("FDG", "WB 18F-FLT", "f-18", "flt"),
        ("FDG", "[18F]FET", "f-18", "fet"),
        ("FDG", "18FFLT", "f-18", "flt"),
        ("", "WB FLT", "f-18", "flt"),
        ("", "WB 5mm FLT", "f-18", None),
        ("Amyvid", "Brain FLT", "f-18", "florbetapir"),
        ("FDG", "Amyloid brain", "f-18", None),
        ("FDG", "", "ga-68", "ga-68"),
        ("FDG", "", "c-11", None),
        ("", "", "ga-68", "ga-68"),
        ("Neuraceq", "AV45", "f-18", "ambiguous"),
        ("PiB", "", "f-18", "ambiguous"),
    ],
)
def test_descriptions_and_nuclides(name, description, nuclide, tracer):
    assert recognise_tracer("", [name], [description], nuclide) == tracer


def test_nuclides():
    assert recognise_nuclide("C-111A1", "", None) == "f-18"
    assert recognise_nuclide("", "^68^Gallium", None) == "ga-68"
    assert recognise_nuclide("", "Lu-177", None) == "lu-177"
    assert recognise_nuclide("C-111A1", "18F", 4057.7) == "ga-68"
    assert recognise_nuclide("", "", 12345) is None
