"""Copies the site's clinical file into the ledger, whether a row or its study comes first."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dicom_node.ledger import studies
from dicom_node.ledger.database import Ledger
from dicom_node.runtime import logs
from inference.case import Clinical
from inference.dicom.header import Header
from inference.routing.study import Patient
from inference.tabular.clinical import read_clinical

_SETTLE_S = 1.0  # A file that is still being saved may end within a row.


def variables_of_study(
    known: Mapping[str, Clinical], accession: str, study_uid: str
) -> dict[str, Any]:
    """Return the variables that the clinical file's rows give for one study."""
    rows = (asdict(known[key]) for key in (accession, study_uid) if key in known)
    return {name: value for row in rows for name, value in row.items() if value is not None}


def rows_of_one_patient(
    known: Mapping[str, Clinical], headers: Iterable[Header]
) -> dict[str, Clinical]:
    """Return the rows for these headers' studies, but none that two patients could claim."""
    claimants: dict[str, set[Patient]] = defaultdict(set)
    for header in headers:
        for key in (header.accession, header.study_uid):
            claimants[key].add(Patient.of(header))
    return {key: known[key] for key, who in claimants.items() if len(who) == 1 and key in known}


class ClinicalWatch:
    """Watches the clinical file, and gives each study the variables of its rows."""

    def __init__(self, ledger: Ledger, path: Path | None) -> None:
        self._ledger, self._path = ledger, path
        self._stamp: tuple[int, ...] | None = None
        self._known: Mapping[str, Clinical] = {}
        self._entered = self._known  # What the ledger has; it lags while that is not writable.

    def refresh(self) -> None:
        """Read the file if it has changed, and apply its changed rows. Faults are only logged."""
        if self._path is None:
            return
        stamp: tuple[int, ...] = ()
        try:
            stat = self._path.stat()
            stamp = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)
            if stamp == self._stamp or 0 <= time.time() - stat.st_mtime < _SETTLE_S:
                return
            known = read_clinical(self._path)
        except Exception:  # The message may quote a cell; `check` shows it.
            if stamp != self._stamp:
                logs.warning("the clinical file cannot be read; run `dicom-node check`")
            self._stamp = stamp
            return
        if known.problems:
            logs.warning("clinical rows left out; run `dicom-node check`", rows=len(known.problems))
        self._known = known
        with self._ledger.transaction():
            for key in (key for key in known if known[key] != self._entered.get(key)):
                for study_id in studies.ids_matching(self._ledger, key):
                    try:
                        self.apply(study_id)
                    except ValueError:  # Its row is damaged. Planning will fail it alone.
                        studies.plan_within(self._ledger, study_id)
        self._stamp, self._entered = stamp, known

    def apply(self, study_id: int) -> None:
        """Give a study those cells of its row that have changed since they were last applied.

        So a later entry in the console stands, and variables stay when their row leaves the file.
        """
        study = studies.get(self._ledger, study_id)
        now = variables_of_study(self._known, study.accession, study.uid)
        before = study.clinical_from_file
        if now and now != before:
            changes = {key: now.get(key) for key in before | now if now.get(key) != before.get(key)}
            studies.set_clinical(self._ledger, study_id, changes, "clinical file")
            studies.update(self._ledger, study_id, clinical_from_file=now)
