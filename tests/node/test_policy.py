"""The revision policy, as tables of a slot's current revision, some news, and the right step."""

from dataclasses import replace

import pytest

from dicom_node.revisions.fingerprint import Fingerprint
from dicom_node.revisions.policy import (
    Analysed,
    CurrentRevision,
    Failed,
    RevisionStep,
    Routed,
    Unrouted,
    decide,
)

KEEP, RUN_JOB, REVISE = RevisionStep.KEEP, RevisionStep.RUN_JOB, RevisionStep.REVISE
END, HAND_OVER, RETRACT = RevisionStep.END, RevisionStep.HAND_OVER, RevisionStep.RETRACT
ADD_PAGES, ASK = RevisionStep.ADD_FUSED_PAGES, RevisionStep.REVISE_AND_ASK_FOR_CONTOURS

USUAL = Fingerprint(identity="Ann", study="PET", setup="defaults", release="2")
REPORT = {
    "subject": "",
    "status": "reported",
    "reason": None,
    "reason_code": None,
    "measurements": {"tmtv_ml": 62.9},
    "conclusions": {"coverage": "partial"},
    "lesions": [{"measurements": {"volume_ml": 62.9}}],
    "predictions": [],
}
OTHER_NUMBER = REPORT | {"measurements": {"tmtv_ml": 63.0}}
ROUNDED = REPORT | {"measurements": {"tmtv_ml": 62.9000001}}
MORE = REPORT | {"measurements": {"tmtv_ml": 62.9, "deauville": 5}}
REWORDED = REPORT | {"conclusions": {"coverage": "The scan ends above the pelvis."}}
OTHER_LESION = REPORT | {"lesions": [{"measurements": {"volume_ml": 60}}]}
NEW_LESION = REPORT | {"lesions": [*REPORT["lesions"], {"measurements": {"volume_ml": 0}}]}
PREDICTED = REPORT | {"predictions": [{"model": "m", "version": "1", "value": 0.2, "group": "low"}]}


def decline(reason, code):
    empty = {"measurements": {}, "conclusions": {}, "lesions": []}
    return REPORT | empty | {"status": "declined", "reason": reason, "reason_code": code}


GAP, SMALLER_GAP = decline("9 are missing.", "gap"), decline("2 are missing.", "gap")
NO_WEIGHT, UNCODED = decline("No weight.", "no_weight"), decline("No bone.", "unspecified")
GAP_OF_0_1_0 = {name: value for name, value in GAP.items() if name != "reason_code"}


def current(*summaries, fingerprint=None, **facts):
    made_from = replace(USUAL, **fingerprint or {})
    return CurrentRevision(1, "fdg", made_from, summaries or (REPORT,), **facts)


def found(*summaries, route="fdg", is_unasked_mismatch=False, **fingerprint):
    return Analysed(
        route, replace(USUAL, **fingerprint), summaries or (REPORT,), is_unasked_mismatch
    )


def failure(**fingerprint):
    return Failed(found(decline("It failed.", "analysis_failed"), **fingerprint))


DRAWN = {"fingerprint": {"contours": "reader's"}}
REMOVED = {"inputs_were_removed": True, "sources": frozenset({"t1", "t2"})}
STORED = {"has_stored_report": True}

CASES = {
    # A first result
    "a first report": (None, found(), REVISE),
    "a first decline": (None, found(GAP), REVISE),
    "wrong anatomy that nobody asked about": (None, found(GAP, is_unasked_mismatch=True), KEEP),
    "wrong anatomy after a result": (current(), found(GAP, is_unasked_mismatch=True), REVISE),
    # A corrected study
    "another patient": (current(), found(identity="Bob"), REVISE),
    "another route": (current(), found(route="lymphoma"), REVISE),
    "other images": (current(), found(study="corrected PET"), REVISE),
    "a reader's contour": (current(), found(contours="reader's"), REVISE),
    "a contour taken back": (current(**DRAWN), found(), REVISE),
    "a late backdrop": (current(), found(backdrop="CT"), ADD_PAGES),
    "a backdrop that has gone": (current(fingerprint={"backdrop": "CT"}), found(), KEEP),
    "a late backdrop and other numbers": (current(), found(OTHER_NUMBER, backdrop="CT"), REVISE),
    "the inputs of a withdrawn result": (current(is_withdrawn=True), found(), REVISE),
    # A rerun
    "the same numbers": (current(), found(), KEEP),
    "another processor's rounding": (current(), found(ROUNDED), KEEP),
    "another number": (current(), found(OTHER_NUMBER), REVISE),
    "another number of a lesion": (current(), found(OTHER_LESION), REVISE),
    "a further number": (current(), found(MORE), REVISE),
    "another conclusion": (current(), found(REWORDED), REVISE),
    "a further report": (current(), found(REPORT, REPORT), REVISE),
    "a setting without effect": (current(), found(setup="other"), KEEP),
    "a new model": (current(), found(PREDICTED, setup="other"), REVISE),
    # A rerun after an upgrade
    "new words": (current(), found(REWORDED, release="3"), KEEP),
    "a new kind of number": (current(), found(MORE, release="3"), KEEP),
    "a better number": (current(), found(OTHER_NUMBER, release="3"), REVISE),
    "a number no longer given": (current(MORE), found(release="3"), REVISE),
    "a lesion no longer missed": (current(), found(NEW_LESION, release="3"), REVISE),
    "a prediction no longer withheld": (current(), found(PREDICTED, release="3"), REVISE),
    "new words and settings": (current(), found(REWORDED, release="3", setup="other"), REVISE),
    # Declines
    "the same cause in other words": (current(GAP), found(SMALLER_GAP, study=None), KEEP),
    "another cause": (current(GAP), found(NO_WEIGHT), REVISE),
    "the same cause for another patient": (current(GAP), found(GAP, identity="Bob"), REVISE),
    "the same words without a code": (current(UNCODED), found(UNCODED), KEEP),
    "other words without a code": (current(UNCODED), found(UNCODED | {"reason": "No."}), REVISE),
    "0.1.0's decline, reworded": (current(GAP_OF_0_1_0), found(SMALLER_GAP), KEEP),
    "0.1.0's decline, corrected": (
        current(GAP_OF_0_1_0, study_has_changed=True),
        found(NO_WEIGHT),
        REVISE,
    ),
    "a decline after a report": (current(), found(NO_WEIGHT), REVISE),
    "a report after a decline": (current(GAP), found(), REVISE),
    "one lesion's decline, reworded": (current(REPORT, GAP), found(REPORT, SMALLER_GAP), KEEP),
    "one lesion's other cause": (current(REPORT, GAP), found(REPORT, NO_WEIGHT), REVISE),
    # A fault of the machine
    "a fault before any result": (None, failure(), REVISE),
    "a fault after a report": (current(), failure(), KEEP),
    "a fault after 0.1.0's report": (current(fingerprint={"identity": None}), failure(), KEEP),
    "a fault after the wrong patient's report": (current(), failure(identity="Bob"), REVISE),
    "a fault after a decline": (current(GAP), failure(), REVISE),
    "a second fault": (current(decline("It hung.", "analysis_failed")), failure(), KEEP),
    # A study that retention has removed
    "back without its contour": (current(**DRAWN, **REMOVED), found(OTHER_NUMBER), KEEP),
    "corrected, without its contour": (current(**DRAWN, **REMOVED), found(study="other"), ASK),
    "back whole": (current(**REMOVED), Routed("fdg", REMOVED["sources"]), RUN_JOB),
    "one series back": (current(**REMOVED), Routed("fdg", frozenset({"t1"})), KEEP),
    "one series, for another route": (current(**REMOVED), Routed("x", frozenset({"t1"})), RUN_JOB),
    "some slices back": (
        current(**REMOVED),
        Routed("fdg", is_decline=True, is_incomplete=True),
        KEEP,
    ),
    "back whole, and declined": (current(**REMOVED), Routed("fdg", is_decline=True), RUN_JOB),
    "too little back to route": (current(lacks_sources=True, **STORED), Unrouted(), KEEP),
    # A slot that routing no longer names
    "a successor": (current(**STORED), Unrouted(has_successor=True), HAND_OVER),
    "an unsent report": (current(), Unrouted(), END),
    "a stored report": (current(**STORED), Unrouted(), RETRACT),
    "a stored report beside its like": (current(**STORED), Unrouted(family_is_routed=True), END),
    "a report already retracted": (current(GAP, **STORED), Unrouted(), KEEP),
}


@pytest.mark.parametrize(("revision", "news", "step"), CASES.values(), ids=CASES)
def test_the_policy(revision, news, step):
    assert decide(revision, news) is step
