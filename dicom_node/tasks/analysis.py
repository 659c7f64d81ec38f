"""Runs the node's jobs on files, with no network and no ledger."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from dicom_node import IMPLEMENTATION_UID
from dicom_node.config.model import Config
from dicom_node.jobs.job import Job, JobResult, Spec, failure_reason, run_job
from dicom_node.runtime import logs, memory
from dicom_node.runtime.terminal import say
from dicom_node.scheduling.clinical import variables
from inference.case import Clinical
from inference.dicom.header import Header
from inference.imaging.reader import Read
from inference.loading.files import Files, read_paths, shortened
from inference.routing import Action, Decision, parse_requests
from inference.tabular.clinical import read_clinical
from reporting import Result


def analyze_files(
    paths: Sequence[Path],
    out: Path,
    route: str | None,
    tracer: str | None,
    clinical_file: Path | None,
    config: Config,
) -> bool:
    """Write the results and findings.json, and say whether anything was reported."""
    parse_requests(route, tracer)  # A wrong name is refused before the files are read.
    known: Mapping[str, Clinical] = {}
    if clinical_file := clinical_file or config.node.clinical_file:
        known = read_clinical(clinical_file)
        for problem in known.problems:
            say(f"Left out: {problem}")
    files = read_paths(paths)
    out.mkdir(parents=True, exist_ok=True)
    with redirect_stdout(sys.stderr):
        for line in files.remarks():
            say(line)

    planned = list(_plan(files, route, tracer, config))
    entries: list[dict[str, Any]] = []
    for place, (header, spec) in enumerate(planned):
        if place:
            memory.give_back()
        spec = replace(
            spec,
            clinical=variables(known, header.accession, header.study_uid),
            has_earlier_scan=any(_is_earlier(*other, header, spec) for other in planned),
        )
        outcome = _run(Job.of(spec, config, IMPLEMENTATION_UID, None), files.read)
        if outcome.revision is None:
            say(f"{spec.manifest.route}: not taken. {outcome.reason}")
            continue
        # The names derive from the job's key, so no other study's results are overwritten.
        stem = f"{spec.manifest.route}-{outcome.revision.uid_seed[:8]}"
        reports = _by_report(outcome.results)
        for part, (summary, results) in enumerate(zip(outcome.summaries, reports, strict=True), 1):
            names = _write(results, out, f"{stem}-{part}" if len(reports) > 1 else stem)
            entries.append(summary | {"study_uid": header.study_uid, "files": names})
            say(f"{summary['route']}: {summary['headline']}")
            for name in names:
                say(f"  {out / name}")
    (out / "findings.json").write_text(json.dumps(entries, indent=2, allow_nan=False), "utf-8")
    say(f"Wrote {out / 'findings.json'}" if entries else "Nothing was reported.")
    return any(entry["status"] == "reported" for entry in entries)


def _plan(
    files: Files, route: str | None, tracer: str | None, config: Config
) -> Iterator[tuple[Header, Spec]]:
    headers = {header.sop_uid: header for header in files.headers}
    decisions = files.decisions(config.routing, route, tracer)
    for decision in decisions:
        if manifest := decision.manifest:
            reason = decision.reason if decision.action is Action.DECLINE else None
            yield headers[manifest.identity_uid], Spec(manifest, reason)
    _tell_untaken(files, decisions)


def _tell_untaken(files: Files, decisions: Sequence[Decision]) -> None:
    series = {header.series_uid: header for header in files.headers}
    by_reason = defaultdict(list)
    for decision in (one for one in decisions if not one.manifest):
        for header in (series[uid] for uid in decision.series_uids):
            parts = (header.modality, header.series_number, header.series_description)
            by_reason[decision.reason].append(" ".join(str(part) for part in parts if part))
    for reason, names in by_reason.items():
        say(f"Not taken. {reason}")
        for name in shortened(names):
            say(f"  {name}")


def _is_earlier(other: Header, other_spec: Spec, header: Header, spec: Spec) -> bool:
    return (
        other_spec.manifest.route == spec.manifest.route
        and (other.patient_id, other.issuer) == (header.patient_id or None, header.issuer)
        and "" < other.study_date < header.study_date
    )


def _run(job: Job, read: Read) -> JobResult:
    """One study's failure must not lose the others' results."""
    try:
        return run_job(job, read)
    except Exception as error:
        logs.fault("job raised", route=job.manifest.route)
        reason = failure_reason(f"an internal error ({type(error).__name__})")
        return run_job(replace(job, spec=replace(job.spec, decline=reason)), read)


def _by_report(results: Sequence[Result]) -> list[list[Result]]:
    """Each lesion's report starts with a series of captures."""
    reports: list[list[Result]] = []
    for result in results:
        is_known = reports and reports[-1][0].series_uid == result.series_uid
        if result.kind == "capture" and not is_known:
            reports.append([])
        reports[-1].append(result)
    return reports


def _write(results: Sequence[Result], out: Path, stem: str) -> list[str]:
    names, counts = [], Counter[str]()
    for result in results:
        counts[result.kind] += 1
        for suffix, data in (("dcm", result.data), ("png", result.png)):
            if data:
                names.append(f"{stem}-{result.kind}-{counts[result.kind]}.{suffix}")
                (out / names[-1]).write_bytes(data)
    return names
