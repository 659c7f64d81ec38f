import subprocess
import sys

import pytest

from inference.case import Clinical
from inference.errors import InputError
from inference.tabular.clinical import parse_clinical, read_clinical
from tests.training.cohorts import save


@pytest.mark.parametrize(
    ("text", "stage"),
    [("I", 1), ("iiE", 2), ("II bulky", 2), ("Stage III", 3), ("IVB", 4), ("Ⅳ", 4), ("3.0", 3)],
)
def test_stages(text, stage):
    assert parse_clinical({"Ann Arbor stage": text}).stage == stage


def test_all_variables_and_blanks():
    typed = {"Age": "61,5", "sex": "female", "ECOG": "ECOG 2", "LDH": "Raised", "stage": "n/a"}
    typed |= {"extranodal_sites": "none", "baseline_confirmed": "Yes", "comment": "?"}
    assert parse_clinical(typed) == Clinical(61.5, "F", None, 2, True, 0, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("stage", "III-IV"),
        ("stage", "5"),
        ("performance_status", "80"),
        ("performance_status", "1.5"),
        ("ldh_raised", "250"),
        ("extranodal_sites", "yes"),
        ("age_years", "1961"),
    ],
)
def test_nothing_is_guessed(name, text):
    with pytest.raises(InputError, match=f'{name}: "{text}"'):
        parse_clinical({name: text})


def test_bad_rows_lose_no_others_and_quote_no_identifier():
    text = """Lymphoma board
Accession number;Study UID;Stage;LDH
0012;1.2.3;IV;yes
SECRET1;;V;no
"SECRET2;;I;no
;;I;no
1,23457E+11;;I;no
SECRET3;;I;
SECRET3;;II;
A9;;II;
A9;;;no
"""
    known = read_clinical(save(text))
    first = Clinical(stage=4, ldh_raised=True)
    assert known == {"0012": first, "1.2.3": first, "A9": Clinical(stage=2, ldh_raised=False)}
    assert [problem.split("row ")[1][0] for problem in known.problems] == list("45679")
    assert "SECRET" not in "".join(known.problems)


@pytest.mark.parametrize("text", ["name,stage\nA,1\n", "accession,weight\nA,70\n"])
def test_a_file_without_keys_or_variables(text):
    with pytest.raises(InputError, match="needs"):
        read_clinical(save(text))


def test_the_receiving_process_can_import_it():
    code = "import sys, inference.tabular.clinical; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "sklearn", "torch", "SimpleITK", "openpyxl"} & set(loaded)


@pytest.mark.parametrize("heading", ["LDH", "LDH (U/L)", "ldh_value"])
def test_ldh_may_be_a_value_with_its_upper_limit(tmp_path, heading):
    path = tmp_path / "clinical.csv"
    path.write_text(f"accession;{heading};LDH ULN\nA;480 U/L;250\nB;3,4;3,4\n")
    assert read_clinical(path) == {
        "A": Clinical(ldh_raised=True, ldh_value=480, ldh_upper_limit=250),
        "B": Clinical(ldh_raised=False, ldh_value=3.4, ldh_upper_limit=3.4),
    }
    assert parse_clinical({heading: "480", "ldh_upper_limit": "250"}).ldh_ratio == 1.92


def test_an_ldh_value_alone_settles_nothing_and_a_contradiction_is_refused():
    assert parse_clinical({"ldh_value": "480"}) == Clinical(ldh_value=480)
    with pytest.raises(InputError, match="480 with a limit of 250 is raised"):
        parse_clinical({"ldh_value": "480", "ldh_upper_limit": "250", "ldh_raised": "no"})
