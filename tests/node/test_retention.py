from dicom_node.demo.pacs import Pacs, free_port
from tests.support.harness import Node, wait_until
from tests.support.studies import pet_study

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
