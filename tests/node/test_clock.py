"""Setting the machine's clock stops no timer, grows no memory and removes nothing early."""

import os
import time
from dataclasses import replace

import pytest

from dicom_node.demo.pacs import Pacs, free_port
from dicom_node.runtime.clock import ClockReading
from dicom_node.scheduling import index
from tests.support.harness import Node, wait_until
from tests.support.soak import Usage
from tests.support.stepped import SteppedNode
from tests.support.studies import of_study, pet_study

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400


@pytest.mark.parametrize(
    ("has_rebooted", "wall_s", "counted_s"),
    [
        (False, YEAR, 60),
        (False, -YEAR, 60),
        (True, HOUR, HOUR),
        (True, YEAR, DAY),
        (True, -HOUR, 0),
    ],
)
def test_how_much_of_a_pause_counts(has_rebooted, wall_s, counted_s):
    now = ClockReading.after(None)
    last = replace(now, steady=1000, wall=now.wall - wall_s, monotonic=now.monotonic - 60)
    last = replace(last, boot_id="another") if has_rebooted else last
    assert ClockReading.after(last).steady == pytest.approx(1000 + counted_s, abs=30)


def test_a_node_keeps_its_timers_and_files_through_steps_of_its_clock(tmp_path):
    port, routing = free_port(), {"gap_s": 1, "quiet_s": 0.2}
    with Node(tmp_path, port, routing=routing).with_own_clock() as node:
        node.send(finished := pet_study(1, "CT"))
        node.wait_healthy().wait_for_state(finished, "ignored")
        before = Usage.of(node.process.pid)
        for seed, step_s in enumerate([-HOUR, YEAR, -2 * YEAR], 2):
            node.send(partial := pet_study(seed)[:5])
            node.step_clock(step_s)
            node.wait_for_state(partial, "declined")  # Its gap has timed out.
            wait_until(lambda: node.sql("SELECT 1 FROM outbox WHERE state = 'pending' AND tries"))
            node.step_clock(-HOUR)
            with Pacs(port) as pacs:  # And its retry comes.
                node.settle()
                assert of_study(pacs.received, partial)
        assert node.study(partial)["received_at"] != pytest.approx(time.time(), abs=DAY)
        assert Usage.of(node.process.pid).peak_mb < before.peak_mb + 50
        assert node.problems() == []

        node.kill()
        node.step_clock(10 * YEAR)
        node.start().send(partial := pet_study(9)[:5])
        node.wait_for_state(partial, "declined")
        assert not node.sql("SELECT 1 FROM studies WHERE NOT has_files")


def test_a_correction_keeps_its_place_in_the_spool_when_the_clock_goes_back(tmp_path):
    node, study = SteppedNode(tmp_path), pet_study(1, "CT")
    node.spool_only(study)
    for dataset in study:
        dataset.PatientID = "RIGHT"
    restarted = SteppedNode(tmp_path)
    *_, closed = restarted.spool_only(study)
    os.utime(node.spool.folder / closed.segment, (1, 1))
    index.recover(node.ledger, node.config, node.spool)
    assert node.study(study).patient_id == "RIGHT"


def test_a_part_of_a_removed_study_undoes_nothing_after_the_clock_went_back(tmp_path, monkeypatch):
    node = SteppedNode(tmp_path, routing={"quiet_s": 1e-6, "gap_s": 1e-6})
    node.receive(study := pet_study(1))
    monkeypatch.setattr(time, "time", lambda real=time.time: real() - YEAR)
    node.sweep(days=1e-12)
    node.receive(study[:3])
    assert node.study(study).state == "reported"
    assert node.ledger.column("SELECT declined FROM revisions") == [False]
