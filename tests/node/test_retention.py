import subprocess
from contextlib import suppress

import pytest

from dicom_node.demo.pacs import Pacs, free_port, send
from dicom_node.ledger import revisions
from tests.support.harness import Node, destination, wait_until
from tests.support.stepped import SteppedNode
from tests.support.studies import mr_study, pet_study, weightless_study

EAGER = {"keep_free_gb": 1e9, "grace_min": 0}


def test_a_filling_disk_removes_only_what_is_finished_and_keys_outlive_it(tmp_path):
    port = free_port()
    done, owed, partial = pet_study(1), pet_study(2), pet_study(3)[:9]
    with Node(tmp_path, port, retention=EAGER, routing={"gap_s": 3600, "quiet_s": 0.2}) as node:
        node.send(partial)
        node.send(owed)
        node.wait_for_state(owed, "reported")
        node.send(ignored := pet_study(4, "CT"))
        wait_until(lambda: node.study(ignored).get("purged_at"), lambda: node.study(ignored))
        assert [node.study(study)["has_files"] for study in (owed, partial)] == [1, 1]

        with Pacs(port) as pacs:
            node.send(done)
            wait_until(lambda: len(node.events("study purged")) == 3, lambda: node.log)
            assert not list((node.data_dir / "results").iterdir())
            assert len(list((node.data_dir / "spool").iterdir())) == 1
            count = len(pacs.received)

            node.stop()
            node.configure(routing={"gap_s": 0.2}, retention={"keep_free_gb": 0})
            node.start().send(owed[:3])  # A stray part undoes no report.
            node.send(done)
            node.settle()
            assert len(pacs.received) == count
            assert [node.study(study)["state"] for study in (owed, done)] == ["reported"] * 2

            node.stop()
            node.configure(retention={"days": 1e-9})
            node.start()
            wait_until(lambda: not node.study(done)["has_files"])


def test_what_is_given_up_for_room_and_in_which_order(tmp_path):
    node = SteppedNode(tmp_path, destinations={"a": destination(104), "b": destination(105)})
    waits, partial = mr_study(1), pet_study(2)[:9]
    owed, half_owed, done = (weightless_study(seed) for seed in (3, 4, 5))
    node.receive(waits, partial, owed, half_owed, done)
    store = "UPDATE outbox SET state = 'stored' WHERE study_id = ? AND destination LIKE ?"
    node.ledger.run(store, node.study(half_owed).id, "a")
    node.ledger.run(store, node.study(done).id, "%")

    def removed():
        return node.ledger.column("SELECT study_id FROM events WHERE action LIKE 'removed%'")

    def result_files():
        return len(list((tmp_path / revisions.FOLDER).iterdir()))

    node.sweep(keep_free_gb=1e9, refuse_below_gb=1e9, grace_min=60)
    assert removed() == []
    node.sweep(keep_free_gb=1e9, refuse_below_gb=0, grace_min=0)
    assert removed() == [node.study(study).id for study in (done, half_owed, waits)]
    assert node.study(waits).state == "ignored"
    assert "Send the images and the contour together" in node.study(waits).reason
    node.sweep(keep_free_gb=0, refuse_below_gb=1e9, grace_min=0)
    assert removed()[3:] == [node.study(owed).id]
    assert (len(node.spool.segments()), node.study(partial).state) == (1, "waiting")

    node.sweep(days=1e-12)
    assert node.ledger.value("SELECT count(*) FROM outbox WHERE state = 'pending'") == 3
    assert result_files() == 2
    node.ledger.run("UPDATE outbox SET state = 'stored'")
    node.sweep(days=1e-12)
    assert result_files() == 0

    node.receive(waits)
    assert node.study(waits).state == "waiting"


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 64 MB."""
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("this user cannot mount a file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    """Use up every byte of a disk, as another program might."""
    with (disk / "other").open("ab", buffering=0) as file, suppress(OSError):
        while file.write(bytes(2**20)):
            pass


def test_a_completely_full_disk_is_freed_while_serving_and_at_the_start(tmp_path, small_disk):
    settings = {"node": {"data_dir": str(small_disk / "data")}, "routing": {"quiet_s": 0.1}}
    node = Node(tmp_path, retention={"grace_min": 0}, **settings)
    node.data_dir, waiting = small_disk / "data", mr_study(1)
    with node:
        node.send(waiting)
        node.wait_for_state(waiting, "waiting")
        fill(small_disk)
        wait_until(lambda: node.events("study purged"), lambda: node.log)
        assert not list((node.data_dir / "spool").iterdir())

        (small_disk / "other").unlink()
        node.send(waiting)
        node.wait_for_state(waiting, "waiting")
        node.stop()
        node.sql("PRAGMA wal_checkpoint(TRUNCATE)")  # So that the start must find room for a log
        fill(small_disk)
        node.start()
        wait_until(lambda: len(node.events("study purged")) == 2, lambda: node.log)
        assert send(pet_study(2)[:1], node.port, "DICOMNODE") == [0]
