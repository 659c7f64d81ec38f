import pytest

from inference.text.words import compact, find, fold, longest_in, spaced, split_words, word_pattern


def test_text_is_folded_to_one_spelling():
    assert fold("Übersicht Ｔ１-Straße") == "ubersicht t1-strasse"
    assert fold("종양") == "종양"
    assert spaced(" [18F]-Fludésoxy_glucose ") == "18f fludesoxy glucose"
    assert compact("Patient_ID ") == compact("patient id") == "patientid"
    assert split_words("FollowUp_days2 LDHRaised") == ["follow", "up", "days", "2", "ldh", "raised"]


@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("PET WB EARL2", "earl 2", "EARL2"),
        ("PET EARLY", "earl", None),
        ("PET Re-Staging DLBCL", "restag*", "Re-Staging"),
        ("Prestaging", "restag*", None),
        ("PET FollowUp", "follow-up", "FollowUp"),
        ("Contrôle après 2 cures", "controle", "Contrôle"),
        ("T1-C", "T1+C", None),
        ("T1+C", "T1 C", None),
        ("全身PET显像", "全身", "全身"),
        ("scans/ad_1.nii", "AD1", "ad_1"),
        ("scans/AD10.nii", "AD1", None),
        ("scans/AD1_1.nii", "AD11", None),
        ("anything", "", None),
        ("anything", "*", None),
    ],
)
def test_a_phrase_is_found_as_whole_words(text, phrase, found):
    assert find(text, phrase) == found


def test_a_phrase_that_must_stand_alone_touches_no_letter_or_digit():
    assert find("AD1b.nii", "AD1") == "AD1"
    assert find("AD1b.nii", "AD1", alone=True) is None
    assert find("AD1b/AD-1.nii", "AD1", alone=True) == "AD-1"
    assert find("AD1.nii", "1", alone=True) is None


def test_the_longest_phrase_wins():
    assert longest_in("WB EARL 2", ["EARL", "EARL2", "OSEM"]) == "EARL2"


def test_a_pattern_matches_whole_words_with_any_separator():
    pattern = word_pattern("fat sat, locs?\n  scout")
    assert all(map(pattern.search, ["t2 fatsat", "t2_fat-sat", "3loc", "scout"]))
    assert not any(map(pattern.search, ["block", "fat+sat", "scouts"]))
