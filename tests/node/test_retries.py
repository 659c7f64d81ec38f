"""How long an object is tried, with the default settings."""

from types import SimpleNamespace

from dicom_node.config.tables import Delivery
from dicom_node.deliver.retries import after_answer
from dicom_node.network.answer import Answer, Verdict

WEEK_S = 7 * 86_400


def seconds_until_the_last_try(verdicts, is_superseded=False):
    """Answer with each verdict until its time has come, and return when the node stops trying."""
    entry = SimpleNamespace(tries=0, refusals=0, waited_s=0, due_at=0, is_to_be_tried=True)
    for verdict, until_s in verdicts:
        while (now := entry.due_at) < until_s:
            fields = after_answer(entry, Answer(verdict), Delivery(), is_superseded, now)
            if fields["state"] == "withdrawn" or fields["is_given_up"]:
                return now
            vars(entry).update(fields)
    return None


def test_a_refused_object_is_tried_for_a_day():
    assert 24 <= seconds_until_the_last_try([(Verdict.REFUSED, WEEK_S)]) / 3600 < 24.5


def test_an_outage_uses_up_none_of_that_day():
    verdicts = [(Verdict.UNSENT, WEEK_S), (Verdict.REFUSED, 2 * WEEK_S)]
    assert seconds_until_the_last_try(verdicts) >= WEEK_S + 86_400


def test_a_busy_destination_is_tried_for_ever():
    assert seconds_until_the_last_try([(Verdict.LATER, WEEK_S)]) is None


def test_a_superseded_object_holds_up_its_successor_for_minutes_but_outlasts_an_outage():
    assert 300 <= seconds_until_the_last_try([(Verdict.LATER, WEEK_S)], True) < 400
    assert seconds_until_the_last_try([(Verdict.UNSENT, WEEK_S)], True) is None
