"""What a study shows while its result's file is lost, taken step by step."""

from dicom_node.deliver.controls import Standing, delivery_of
from dicom_node.ledger import outbox, revisions
from dicom_node.revisions import lost
from tests.support.harness import destination
from tests.support.stepped import SteppedNode
from tests.support.studies import pet_study


def test_a_held_result_is_made_again_but_not_for_ever(tmp_path):
    tables = {"destinations": {"pacs": destination(1)}, "delivery": {"default": "on-release"}}
    node = SteppedNode(tmp_path, **tables)
    node.receive(study := pet_study(1))
    (revision,) = revisions.of_study(node.ledger, node.study(study).id)

    def lose_the_file():
        entry, *_ = outbox.of_revision(node.ledger, revision)
        revisions.file_path(node.ledger, entry.file).unlink()
        lost.confirm_held_files(node.ledger)

    def shown():
        return node.study(study).state, delivery_of(node.ledger, revision).standing

    for _ in range(3):
        lose_the_file()
        assert shown() == ("waiting", Standing.LOST)
        node.work()
        assert shown() == ("reported", Standing.HELD)
    lose_the_file()
    node.work()
    assert shown() == ("failed", Standing.LOST)
    assert "Check the disk" in node.study(study).reason
