"""The log and the timeline say in the right words what has happened."""

import logging

from dicom_node.ledger import events, jobs, outbox
from tests.support.harness import destination
from tests.support.stepped import InThisProcess, SteppedNode
from tests.support.studies import weightless_study


def test_a_job_that_was_cancelled_while_it_ran_is_logged_as_superseded(tmp_path, caplog):
    class Overtaken(InThisProcess):
        def run(self, *given):
            jobs.cancel_unfinished(node.ledger, 1)
            return super().run(*given)

    node = SteppedNode(tmp_path)
    node.runner.executor = Overtaken()
    with caplog.at_level(logging.INFO, "dicom_node"):
        node.receive(weightless_study(1))
    assert [r.fields["state"] for r in caplog.records if r.msg == "job ended"] == ["superseded"]


def test_one_object_is_counted_in_the_singular(tmp_path):
    node = SteppedNode(tmp_path, destinations={"pacs": destination(1)})
    node.receive(weightless_study(1))
    outbox.retry(node.ledger, 1, "test")
    assert events.timeline(node.ledger, 1, 1)[0].detail == "1 object"
