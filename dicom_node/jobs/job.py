"""A job: load, run the pipeline, report. `serve` and `analyze` run the same one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

import reporting
from dicom_node import __version__
from dicom_node.revisions import keys
from inference.case import Case
from inference.dicom.instance import read_dataset
from inference.errors import Decline, InputError, WrongAnatomy
from inference.findings import Check, Findings
from inference.models.bundle import Bundle, bundle_folders, load_bundle
from inference.pipeline import Settings, all_routes
from inference.routing.manifest import Manifest
from reporting import Issue, Reference, Result
from reporting.style import SeriesStyle
from reporting.summary import summary

if TYPE_CHECKING:
    from pathlib import Path

    from dicom_node.config.model import Config
    from inference.imaging.reader import Read
    from inference.imaging.source import Source

_LOST_CONTOURS = Check(
    "Contours", False, "The last revision used a contour that is no longer kept. Send it again."
)


@dataclass(frozen=True)
class Revision:
    number: int
    key: str
    backdrop_key: str | None
    uid_seed: str
    created_at: float
    objects: tuple[Reference, ...] = ()
    outlived_its_files: bool = False


@dataclass(frozen=True)
class Spec:
    """What the study brings to a job."""

    manifest: Manifest
    decline: str | None = None  # Report this reason, and analyse nothing.
    clinical: Mapping[str, Any] = field(default_factory=dict)  # Known fields of `Clinical`
    has_earlier_scan: bool = False


@dataclass(frozen=True)
class Job:
    spec: Spec
    settings: Settings
    lesion_names: tuple[str, ...]
    bundles: tuple[Bundle, ...]
    checks: tuple[Check, ...]
    style: SeriesStyle
    device_uid: str
    current: Revision | None = None

    @classmethod
    def of(cls, spec: Spec, config: Config, device_uid: str, current: Revision | None) -> Job:
        route = all_routes()[spec.manifest.route]
        bundles, checks = usable_bundles(config.models_dir)
        return cls(
            spec,
            config.settings_for(route),
            config.routing.lesion_names,
            tuple(bundle for bundle in bundles if bundle.route == route.name),
            checks,
            config.results,
            device_uid,
            current,
        )

    @property
    def manifest(self) -> Manifest:
        return self.spec.manifest

    def bundles_for(self, case: Case) -> list[Bundle]:
        return [
            bundle
            for bundle in self.bundles
            if bundle.tracer in (None, case.tracer) and (case.is_synthetic or not bundle.synthetic)
        ]


@dataclass(frozen=True)
class JobResult:
    """A new revision, more pages for the current one, or nothing new."""

    revision: Revision | None  # None for a mismatch that nobody asked about
    reason: str | None  # Why there is no number
    summaries: tuple[dict[str, Any], ...] = ()
    results: tuple[Result, ...] = ()


def usable_bundles(models_dir: Path) -> tuple[list[Bundle], tuple[Check, ...]]:
    """A damaged bundle stops no measurement, and no report hides it."""
    bundles, checks = [], []
    for folder in bundle_folders(models_dir):
        try:
            bundles.append(load_bundle(folder))
        except InputError:
            detail = f"{folder.name} is damaged and was not used. See `dicom-node check`."
            checks.append(Check("Installed models", False, detail))
    return bundles, tuple(checks)


def failure_reason(cause: str) -> str:
    return f"The analysis failed: {cause}. Site IT can see why in the log, and run it again."


def run_job(job: Job, read: Read) -> JobResult:
    route = all_routes()[job.manifest.route]
    identity = read_dataset(read(job.manifest.identity_uid))
    try:
        case, sources, findings = _analyse(job, read)
        key, backdrop_key = keys.report_key(job, identity, case, findings), keys.backdrop_key(case)
    except (Decline, InputError) as decline:  # The second is a file that a setting names.
        if isinstance(decline, WrongAnatomy) and not (job.manifest.requested or job.current):
            return JobResult(None, str(decline))
        sources, findings = {}, [Findings(route.name, route.title, reason=str(decline))]
        key, backdrop_key = keys.decline_key(route.name, identity, [str(decline)]), None

    reason = findings[0].reason if all(part.declined for part in findings) else None
    current, now = job.current, datetime.now().astimezone()
    if current and _has_lost_contours(current, findings):
        if key == keys.without_contours(current.key):
            return JobResult(current, reason)
        findings = [replace(part, checks=(*part.checks, _LOST_CONTOURS)) for part in findings]
    if current is None or current.key != key:
        seed = keys.digest(key, current and current.uid_seed)
        number = current.number + 1 if current else 1
        revision = Revision(number, key, backdrop_key, seed, now.timestamp())
    elif backdrop_key not in (None, current.backdrop_key):
        revision = replace(current, backdrop_key=backdrop_key)
    else:
        return JobResult(current, reason)

    is_addition = current is not None and revision.number == current.number
    issue = Issue(
        uid_seed=revision.uid_seed,
        revision=revision.number,
        created=now,
        series_created=datetime.fromtimestamp(revision.created_at).astimezone(),
        software_version=__version__,
        device_uid=job.device_uid,
        style=job.style,
        supersedes=current.objects if current and not is_addition else (),
    )
    results = [
        result
        for place, part in enumerate(findings)
        for result in reporting.build(
            part, identity, sources.get(part.source), replace(issue, part=place), is_addition
        )
    ]
    return JobResult(revision, reason, tuple(map(summary, findings)), tuple(results))


def _has_lost_contours(current: Revision, findings: Sequence[Findings]) -> bool:
    """A study that retention removed may come back without the contour that a reader sent."""
    had_contours = current.key != keys.without_contours(current.key)
    is_undrawn = not any(part.contours_used or part.declined for part in findings)
    return current.outlived_its_files and had_contours and is_undrawn


def _analyse(job: Job, read: Read) -> tuple[Case, Mapping[str, Source], Sequence[Findings]]:
    from inference.loading.load import load_case

    if job.spec.decline:
        raise Decline(job.spec.decline)
    case, sources = load_case(job.manifest, read, job.lesion_names)
    clinical = replace(case.clinical, **job.spec.clinical)
    case = replace(case, clinical=clinical, has_earlier_scan=job.spec.has_earlier_scan)
    failed = [check for check in (*case.checks, *job.checks) if not check.passed]
    notes = [f"{check.label}: {check.detail}" for check in case.checks if check.passed]
    findings = [
        replace(
            part,
            checks=(*part.checks, *failed),
            provenance=(*part.provenance, *job.manifest.notes, *notes),
        )
        for part in all_routes()[case.route].run(case, job.settings, job.bundles_for(case))
    ]
    return case, sources, findings
