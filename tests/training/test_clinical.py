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
