"""A job's key: a hash of what it used. Equal keys mean that there is nothing new to say.

The ledger keeps keys across upgrades, so what enters one stays as it is.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dicom_node.config.paths import files_in, map_paths
from inference.case import LESION_LABEL, Case
from inference.findings import Findings
from inference.pipeline import Settings, all_routes

if TYPE_CHECKING:
    from pydicom import Dataset

    from dicom_node.jobs.job import Job

_IDENTITY = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "AccessionNumber"),
)


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def content_digest(path: Path) -> str:
    files = files_in(path).items()
    return digest([(name, hashlib.sha256(file.read_bytes()).hexdigest()) for name, file in files])


def settings_digest(settings: Settings) -> str:
    """A key left at its default adds nothing, and a file counts by its content."""
    by_content = map_paths(settings, lambda path: Path(content_digest(path)))
    return digest(by_content.model_dump(mode="json", exclude_defaults=True))


def decline_key(route: str, identity: Dataset, reasons: Iterable[str | None]) -> str:
    return digest(route, _identity(identity), list(reasons))


def report_key(job: Job, identity: Dataset, case: Case, findings: Sequence[Findings]) -> str:
    volumes = {
        name: (volume.digest(), sorted(job.manifest.volumes.get(name, ())))
        for name, volume in all_routes()[case.route].measured(case.volumes).items()
    }
    used = [case.contours[place] for part in findings for place in part.contours_used]
    contours = sorted(
        (c.mask.digest(), c.drawn_on, LESION_LABEL if c.requested else c.name) for c in used
    )
    clinical = (_known(case.clinical), case.order_text, case.has_earlier_scan)
    rest = digest(
        case.route,
        _identity(identity),
        volumes,
        [frame.volume.digest() for frame in case.frames],
        [],  # Stored keys have this. Contours follow the digest, so that they can be taken off.
        case.tracer,
        _known(replace(case.pet, basis="")),
        clinical if all_routes()[case.route].takes_clinical else None,
        settings_digest(job.settings),
        sorted(bundle.checksum for bundle in job.bundles_for(case)),
    )
    return f"{rest}+{digest(contours)}" if contours else rest


def without_contours(key: str) -> str:
    """The key that the same job would have had with no contour."""
    return key.partition("+")[0]


def backdrop_key(case: Case) -> str | None:
    """Return a hash of the backdrops. They change no number, so they have a key of their own."""
    measured = all_routes()[case.route].measured(case.volumes)
    backdrops = [volume.digest() for name, volume in case.volumes.items() if name not in measured]
    return "".join(backdrops) or None


def _identity(dataset: Dataset) -> list[str]:
    return [str(dataset.get(keyword) or "").rstrip("^ ") for keyword in _IDENTITY]


def _known(values: Any) -> dict[str, Any]:
    return {name: value for name, value in asdict(values).items() if value is not None}
