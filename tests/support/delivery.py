"""Ways to steer and watch a node's outbox from a test."""

from dicom_node.deliver import controls
from dicom_node.ledger import revisions
from dicom_node.ledger.database import Ledger


def delivery(node, study_id):
    """Return how the delivery of a study's newest revision stands."""
    ledger = Ledger(node.data_dir)
    return controls.delivery_of(ledger, revisions.of_study(ledger, study_id)[0])


def control(node, study_id, which, seen=None):
    """Apply a control as a user who has seen `seen`, or else the study's newest revision."""
    seen = seen or delivery(node, study_id).seen
    return controls.act(Ledger(node.data_dir), which, study_id, seen, "test")
