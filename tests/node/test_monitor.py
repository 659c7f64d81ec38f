"""Health fails whenever work is due and not moving, and recovers when it moves again."""

import errno
import os
import threading

import pytest

from dicom_node import monitor
from dicom_node.ledger.database import LedgerDamaged
from dicom_node.runtime.loop import Loop
from tests.support.harness import destination, wait_until
from tests.support.stepped import SteppedNode
from tests.support.studies import pet_study, weightless_study


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "_LOOK_EVERY_S", 0.02)
    tables = {"destinations": {"pacs": destination(104)}, "retention": {"refuse_below_gb": 0}}
    node = SteppedNode(tmp_path, **tables)
    node.monitor = monitor.Monitor(node.ledger, node.config, node.spool, [node.runner])
    node.monitor.watch(node.planner.loop)
    loops = [node.monitor.loop, node.planner.loop, node.runner.loop]
    for loop in loops:
        loop.thread.start()
    expect(node)
    yield node
    for loop in loops:
        loop.stop()


def expect(node, *problems):
    wait_until(lambda: node.monitor.problems() == list(problems), node.monitor.problems)


def arrive(node, study):
    for news in node.spool_only(study):
        node.planner.notify(news, True)


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_failing_planner_is_a_problem_and_loses_nothing(node, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("dicom_node.scheduling.index.enter", lambda *_: 1 / 0)
        arrive(node, study := pet_study(1, "CT"))
        expect(node, "the planner fails: ZeroDivisionError")
    expect(node)
    assert node.study(study).has_files


def test_results_that_cannot_be_written_are_a_problem_and_spend_no_try(node, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("dicom_node.revisions.publish.write_file", full_disk)
        arrive(node, study := weightless_study(1))
        wait_until(lambda: node.ledger.value("SELECT 1 FROM jobs"))
        node.runner.loop.wake()
        expect(node, "the runner fails: No space left on device")
    expect(node)
    assert node.study(study).state == "declined"
    assert node.ledger.column("SELECT tries FROM jobs") == [1]


def test_a_spool_that_cannot_be_written_is_a_problem_until_it_can(node, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("dicom_node.spool.segments._sync", full_disk)
        node.spool_only(pet_study(1, "CT"))
    expect(node, "the spool cannot be written: No space left on device")
    node.spool_only(pet_study(1, "CT"))
    expect(node)


def test_a_ledger_that_takes_no_writes_is_a_problem_even_when_idle(node):
    node.ledger.run("CREATE TRIGGER no AFTER UPDATE ON node BEGIN SELECT RAISE(FAIL, 'no'); END")
    expect(node, "the ledger fails: SQLITE_CONSTRAINT_TRIGGER")
    node.ledger.run("DROP TRIGGER no")
    expect(node)


def test_a_damaged_ledger_stays_a_problem(node):
    node.ledger.run("PRAGMA writable_schema = ON")
    node.ledger.run("UPDATE sqlite_master SET rootpage = 1e6 WHERE name = 'users'")
    with pytest.raises(LedgerDamaged):
        node.ledger.run("PRAGMA writable_schema = RESET")
        node.ledger.column("SELECT name FROM users")
    assert "the ledger is damaged; run `dicom-node check`" in node.monitor.problems()


def test_a_thread_that_hangs_or_ends_is_a_problem(node):
    freed = threading.Event()
    node.monitor.watch(loop := Loop("sweep", lambda: not freed.wait()), 0.01)
    loop.thread.start()
    expect(node, "the sweep hangs")
    loop.stop()
    freed.set()
    expect(node, "the sweep has ended")


def test_results_that_wait_too_long_are_a_problem_unless_they_are_held(node, monkeypatch):
    arrive(node, weightless_study(1))
    wait_until(lambda: node.runner.loop.wake() or node.ledger.value("SELECT 1 FROM outbox"))
    expect(node)
    monkeypatch.setattr(monitor, "STALLED_S", 0.05)
    expect(node, "results for pacs are not being stored")
    node.ledger.run("UPDATE outbox SET state = 'held'")
    expect(node)
