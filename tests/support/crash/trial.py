"""Plays seeded rounds against a running node, each with a fault and a sender's or user's deed."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from io import BytesIO
from pathlib import Path

import pydicom

from dicom_node.deliver import controls
from dicom_node.deliver.controls import Control
from dicom_node.demo.writer import to_dicom
from dicom_node.jobs.stored import instance_locations
from dicom_node.ledger import revisions
from dicom_node.ledger.database import Ledger
from inference.case import PET
from tests.support.crash.model import Ban, Truth, judge
from tests.support.crash.pacs import Mood, MoodyPacs
from tests.support.harness import Node, wait_until
from tests.support.studies import coarse_case, with_tracer

_IN_PLAY = 3  # Deeds go to the latest few studies, so that they meet each other.
_BACKLOG = 2  # A round waits while more jobs are open, so that faults meet every stage of the work.
_CLOCK_STEPS_S = (3600, 86_400, 365 * 86_400)
_SETTINGS = {
    "routing": {
        "gap_s": 1.5,
        "quiet_s": 0.2,
        "order_rules": [{"route": "scales", "all_of": ["trial"]}],
    },
    "delivery": {"first_retry_s": 0.2, "longest_retry_s": 0.4},
}
# How often each is chosen
_DEEDS = {"send_new": 3, "correct_weight": 4, "correct_patient": 4, "correct_tracer": 2}
_DEEDS |= {"move_to_new_study": 2, "send_again": 1, "withdraw": 4, "undo_withdrawal": 3}
_FAULTS = {"upset_pacs": 5, "heal_pacs": 6, "step_clock": 3, "damage_result": 4}
_FAULTS |= {"damage_image": 2, "kill_node": 2, "kill_worker": 1}


@dataclass
class CrashReport:
    """What a crash trial did, and the problems that it found."""

    done: Counter = field(default_factory=Counter)  # Deeds and faults that found a target
    studies: int = 0
    objects: int = 0
    problems: list[str] = field(default_factory=list)


def crash_test(folder: Path, rounds: int, seed: int) -> CrashReport:
    """Play some rounds, let the node come to rest, and judge what the PACS has."""
    pacs = MoodyPacs()
    node = Node(folder, pacs.port, env=_install_route(folder), **_SETTINGS).with_own_clock()
    try:
        with node:
            trial = _Trial(node, pacs, random.Random(seed))
            for _ in range(rounds):
                trial.play_round()
            return trial.finish()
    finally:
        pacs.become(Mood.DOWN)


@dataclass
class _Study:
    """A study as its sender has it."""

    truth: Truth
    seed: int  # Gives its series and instances their UIDs
    is_damaged: bool = False  # The node's copy has been damaged since it was last sent.

    def datasets(self):
        truth, datasets = self.truth, to_dicom(_small_case(), self.seed)
        for dataset in datasets:
            dataset.StudyInstanceUID, dataset.StudyDescription = truth.uid, "trial"
            dataset.PatientID = dataset.PatientName = truth.patient
            dataset.PatientWeight = truth.weight_kg
        return datasets if truth.is_fdg else with_tracer(datasets, "PSMA-1007")


class _Trial:
    """The deeds and the faults. Each returns False if it finds nothing to act on."""

    def __init__(self, node: Node, pacs: MoodyPacs, chance: random.Random) -> None:
        self._node, self._pacs, self._chance = node, pacs, chance
        self._ledger, self._report = Ledger(node.data_dir), CrashReport()
        self._studies: list[_Study] = []
        self._patients: list[str] = []
        self._fault_within_transfer: str | None = None
        pacs.become(Mood.WELL)

    def play_round(self) -> None:
        """Do one deed, and cause one fault in the middle of its transfer or soon after it."""
        chance, is_open = self._chance, "SELECT 1 FROM jobs WHERE state IN ('queued', 'running')"
        wait_until(lambda: len(self._node.sql(is_open)) <= _BACKLOG, step_s=0.1)
        deed, fault = (chance.choices([*of], [*of.values()])[0] for of in (_DEEDS, _FAULTS))
        self._fault_within_transfer = fault if chance.random() < 0.25 else None
        is_fault_left = not self._fault_within_transfer
        in_play = [one for one in self._studies if not one.truth.has_moved][-_IN_PLAY:]
        if not any(self._do(deed, one) for one in chance.sample(in_play, len(in_play))):
            self._do("send_new", None)
        time.sleep(chance.uniform(0, 0.8))
        if is_fault_left or self._fault_within_transfer:
            self._do(fault)

    def _do(self, name: str, *study: _Study | None) -> bool:
        """Do a deed or cause a fault, and tell whether it found something to act on."""
        if is_done := getattr(self, name)(*study) is not False:
            self._report.done[name] += 1
            with (self._node.folder / "trial.log").open("a") as log:  # For whoever traces a problem
                print(len(self._pacs.arrivals), name, self._pacs.mood.name, *study, file=log)
        return is_done

    def finish(self) -> CrashReport:
        """Do what the manual asks of people after such faults, and judge the outcome."""
        node, report, self._fault_within_transfer = self._node, self._report, None
        self._pacs.become(Mood.WELL)
        self._come_to_rest()
        for study in self._studies:
            if study.is_damaged and not study.truth.has_moved:
                self._send(study)
            self.undo_withdrawal(study)
        self._come_to_rest()
        for study in self._studies:  # What followed a withdrawal is held.
            self._control(study, Control.RELEASE)
        self._come_to_rest()
        for study in self._studies:
            report.problems += judge(study.truth, self._pacs.arrivals) + self._lost_instances(study)
        published = node.log + node.http.get("/metrics").text
        if any(patient in published for patient in self._patients):
            report.problems.append("a patient is named in the log or the metrics")
        report.problems += map(str, node.events("step failed") + node.events("study purged"))
        report.problems += node.wait_healthy().problems()
        report.studies, report.objects = len(self._studies), len(self._pacs.arrivals)
        return report

    def _come_to_rest(self) -> None:
        refused = "SELECT 1 FROM outbox WHERE state = 'refused'"
        node = self._node
        wait_until(lambda: not node.sql(refused) and node.is_settled(5), "rest", step_s=0.2)

    def _lost_instances(self, study: _Study) -> list[str]:
        """Return a problem if the spool lacks an acknowledged instance or has altered it."""
        if study.truth.has_moved:
            return []
        stored = instance_locations(self._ledger, self._id(study)).values()
        kept = [pydicom.dcmread(BytesIO(location.read())) for location in stored]
        return [] if kept == study.datasets() else [f"{study.truth}: the spool has other images"]

    def _id(self, study: _Study) -> int:
        return self._node.sql("SELECT id FROM studies WHERE uid = ?", study.truth.uid)[0]["id"]

    def _new_patient(self) -> str:
        self._patients.append(f"WHO{len(self._patients)}")
        return self._patients[-1]

    def _new_study(self, seed: int) -> _Study:
        truth = Truth(f"2.25.{len(self._studies) + 1}", self._new_patient(), 70)
        self._studies.append(_Study(truth, seed))
        return self._studies[-1]

    def _send(self, study: _Study, wrong: Truth | None = None, patient: str = "") -> None:
        """Send each instance once. With `wrong`, the first bans that study's former `patient`."""
        datasets, fault, study.is_damaged = study.datasets(), self._fault_within_transfer, False
        cut = self._chance.randrange(1, len(datasets)) if fault else len(datasets)
        self._node.send(datasets[:cut])
        wait_until(self._node.has_entered_all, step_s=0.05)
        if wrong:
            wrong.bans.append(replace(self._ban("for the wrong patient"), patient=patient))
        if fault:
            self._fault_within_transfer = None
            self._do(fault)
            self._node.send(datasets[cut:])

    def _ban(self, why: str) -> Ban:
        return Ban(why, len(self._pacs.arrivals), int(self._pacs.mood is not Mood.DOWN))

    def _control(self, study: _Study, control: Control) -> int:
        """Apply a control to a study's current results, and count the objects that it changed."""
        ledger, study_id = self._ledger, self._id(study)
        with ledger.transaction():
            current = revisions.current_by_slot(ledger, study_id).values()
            seen = [controls.delivery_of(ledger, revision).seen for revision in current]
            return sum(controls.act(ledger, control, study_id, s, "trial").changed for s in seen)

    def send_new(self, _: _Study | None) -> None:
        self._send(self._new_study(len(self._studies)))

    def send_again(self, study: _Study) -> None:
        self._send(study)

    def correct_weight(self, study: _Study) -> None:
        study.truth.weight_kg += 1
        self._send(study)

    def correct_tracer(self, study: _Study) -> None:
        study.truth.is_fdg = not study.truth.is_fdg
        self._send(study)

    def correct_patient(self, study: _Study) -> None:
        former, study.truth.patient = study.truth.patient, self._new_patient()
        self._send(study, study.truth, former)

    def move_to_new_study(self, study: _Study) -> None:
        study.truth.has_moved = True
        self._send(self._new_study(study.seed), study.truth, study.truth.patient)

    def withdraw(self, study: _Study) -> bool:
        if has_stopped_some := bool(self._control(study, Control.WITHDRAW)):
            study.truth.bans.append(self._ban("after their withdrawal"))
        return has_stopped_some

    def undo_withdrawal(self, study: _Study) -> bool:
        bans, end = study.truth.bans, len(self._pacs.arrivals)
        study.truth.bans = [
            replace(ban, end=end) if ban.patient is None and ban.end is None else ban
            for ban in bans
        ]
        self._control(study, Control.UNDO)
        self._control(study, Control.RELEASE)
        return study.truth.bans != bans

    def upset_pacs(self) -> None:
        self._pacs.become(self._chance.choice([mood for mood in Mood if mood is not Mood.WELL]))

    def heal_pacs(self) -> None:
        self._pacs.become(Mood.WELL)

    def step_clock(self) -> None:
        self._node.step_clock(self._chance.choice((-1, 1)) * self._chance.choice(_CLOCK_STEPS_S))

    def damage_result(self) -> bool:
        files = (self._node.data_dir / revisions.FOLDER).iterdir()
        return self._damage(max(files, key=lambda file: int(file.stem), default=None))

    def damage_image(self) -> bool:
        (segment,) = self._node.sql(
            """SELECT name, uid FROM segments JOIN studies ON id = study_id
               ORDER BY name DESC LIMIT 1"""
        )
        next(one for one in self._studies if one.truth.uid == segment["uid"]).is_damaged = True
        return self._damage(self._node.data_dir / "spool" / segment["name"])

    def _damage(self, file: Path | None) -> bool:
        """Delete a file, cut it short, or flip one of its bits."""
        how, where = self._chance.choice(["delete", "cut", "flip"]), self._chance.random()
        with suppress(FileNotFoundError):
            if file and (data := file.read_bytes()):
                place = int(where * len(data))
                rest = bytes([data[place] ^ 1]) + data[place + 1 :] if how == "flip" else b""
                file.unlink() if how == "delete" else file.write_bytes(data[:place] + rest)
                return True
        return False

    def kill_node(self) -> None:
        self._node.kill()
        self._node.start()

    def kill_worker(self) -> None:
        for pid in self._node.workers():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@cache
def _small_case():
    """Return a PET of eight small slices."""
    case = coarse_case()
    return replace(case, volumes={PET: case.volumes[PET].crop((slice(20, 28), *[slice(None)] * 2))})


def _install_route(folder: Path) -> dict[str, str]:
    """Declare the trial's route as an outside package, and return the environment that finds it."""
    info = folder / "site" / "scales-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: scales\nVersion: 1\n")
    entry = f"scales = {__package__}.route:ROUTES"
    (info / "entry_points.txt").write_text(f"[dicom_node.routes]\n{entry}\n")
    return {"PYTHONPATH": os.pathsep.join(map(str, (info.parent, Path(__file__).parents[3])))}
