"""Kills the node, its workers and Orthanc at random moments, while studies are being sent."""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import pydicom

from dicom_node.demo.pacs import send
from dicom_node.jobs.stored import instance_locations
from dicom_node.ledger.database import Ledger
from tests.support.harness import Node, Orthanc
from tests.support.studies import of_kind, of_study, pet_study, series

_BACKLOG = 3  # Senders pause at this many open jobs, so that kills meet every stage of the work.


@dataclass
class CrashReport:
    """What a crash test did, and the problems that it found."""

    kills: Counter = field(default_factory=Counter)
    studies: int = 0
    acknowledged: int = 0
    problems: list[str] = field(default_factory=list)


def crash_test(folder: Path, orthanc_program: str, kills: int, seed: int) -> CrashReport:
    """Send studies while killing processes, then check that none was lost or reported twice."""
    chance, report, sent, stopping = random.Random(seed), CrashReport(), [], threading.Event()
    tables = {"routing": {"gap_s": 2, "quiet_s": 0.5}, "work": {"tries": kills + 1}}

    def traffic() -> None:
        while not stopping.is_set() or not sent:
            if len(node.sql("SELECT 1 FROM jobs WHERE state IN ('queued', 'running')")) >= _BACKLOG:
                time.sleep(0.05)
                continue
            sent.append(study := pet_study(len(sent)))
            # What was acknowledged is never sent again, so whatever is lost stays lost.
            rest = list(study)
            while rest:
                try:
                    send(rest[:20], node.port, "DICOMNODE", on_stored=rest.remove)
                except ConnectionError:
                    time.sleep(0.1)

    with Orthanc(orthanc_program, folder / "orthanc") as orthanc:
        with Node(folder, orthanc.port, **tables) as node:
            sender = threading.Thread(target=traffic, daemon=True)
            sender.start()
            for _ in range(kills):
                if chance.random() < 0.8:
                    node.wait_healthy()
                time.sleep(chance.uniform(0, 1.2))
                victim = chance.choice(["node", "worker", "pacs"])
                report.kills[victim] += 1
                if victim == "worker":
                    for pid in node.workers():
                        with suppress(ProcessLookupError):
                            os.kill(pid, signal.SIGKILL)
                else:
                    process = node if victim == "node" else orthanc
                    process.kill()
                    process.start()
            stopping.set()
            sender.join()
            node.settle(horizon_s=5)
            metrics = node.http.get("/metrics").text
        results = orthanc.results()

    ledger = Ledger(node.data_dir)
    for study in sent:
        report.studies += 1
        report.acknowledged += len(study)
        stored = instance_locations(ledger, node.study(study)["id"])
        report.problems += _lost_instances(study, stored) + _faults_in_results(
            of_study(results, study)
        )
        if any(
            str(word) in node.log + metrics for word in (study[0].PatientID, study[0].PatientName)
        ):
            report.problems.append("a patient is named in the log or the metrics")
    report.problems += [str(event) for event in node.events("step failed")]
    return report


def _lost_instances(study: list, stored: dict) -> list[str]:
    """Return a problem for each acknowledged instance that the spool lacks or has altered."""
    return [
        f"{dataset.SOPInstanceUID} was acknowledged, and is gone or altered"
        for dataset in study
        if dataset.SOPInstanceUID not in stored
        or pydicom.dcmread(BytesIO(stored[dataset.SOPInstanceUID].read())) != dataset
    ]


def _faults_in_results(results: list) -> list[str]:
    """Return a problem unless a study ends in one whole report, with only declines before it."""
    names = list(series(results).values())
    declines, report = names[:-3], names[-3:]
    is_whole = len(of_kind(results, "sr")) == len(of_kind(results, "seg")) == 1
    is_whole &= len({result.SeriesInstanceUID for result in results}) == len(names)
    is_last = all("DECLINED" in name for name in declines) and all(
        f"r{len(declines) + 1} supersedes" in name for name in report if declines
    )
    return [] if is_whole and is_last else [f"a study ended with {names}"]
