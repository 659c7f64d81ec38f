"""Runs the node's jobs on files, with no network and no ledger."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from dicom_node import IMPLEMENTATION_UID
from dicom_node.config.model import Config
from dicom_node.jobs.job import Job, JobSpec, failure_cause, failure_reason, run_job
from dicom_node.revisions.digests import digest
from dicom_node.revisions.publish import JobResult
from dicom_node.runtime import memory
from dicom_node.runtime.terminal import say
from dicom_node.scheduling.clinical import variables_of_study
from dicom_node.scheduling.priors import RoutedStudy, earlier_scans
from inference.case import Clinical
from inference.dicom.header import Header
from inference.imaging.reader import Read
from inference.loading.files import Files, read_paths, shortened
from inference.routing import Decision, parse_requests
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
    """Write the results of the studies in `paths` to `out`, and tell whether any has numbers."""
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

    decisions = files.decisions(config.routing, route, tracer)
    _print_untaken(files, decisions)
    entries: list[dict[str, Any]] = []
    for place, (header, spec) in enumerate(_job_specs(files, decisions, known)):
        if place:
            memory.give_back()
        result = _run_or_report_failure(Job.of(spec, config, IMPLEMENTATION_UID), files.read)
        if not result.issue:
            say(f"{spec.manifest.route}: not taken. {result.reason}")
            continue
        # The names derive from the result, so that no other result is overwritten.
        stem = f"{spec.manifest.route}-{result.issue.uid_seed[:8]}"
        reports = list(zip(result.summaries, result.objects, strict=True))
        for part, (summary, objects) in enumerate(reports, 1):
            names = _write_objects(objects, out, f"{stem}-{part}" if len(reports) > 1 else stem)
            entries.append({**summary, "study_uid": header.study_uid, "files": names})
            say(f"{summary['route']}: {summary['headline']}")
            for name in names:
                say(f"  {out / name}")
    (out / "findings.json").write_text(json.dumps(entries, indent=2, allow_nan=False), "utf-8")
    say(f"Wrote {out / 'findings.json'}" if entries else "Nothing was reported.")
    return any(entry["status"] == "reported" for entry in entries)


def _job_specs(
    files: Files, decisions: Sequence[Decision], known: Mapping[str, Clinical]
) -> list[tuple[Header, JobSpec]]:
    """Return a spec for each decision to run or to decline, with a header of its study."""
    headers = {header.sop_uid: header for header in files.headers}
    taken = []
    for decision in decisions:
        if manifest := decision.manifest:
            header = headers[manifest.identity_uid]
            patient = digest(header.patient_id, header.issuer) if header.patient_id else ""
            scan = RoutedStudy(manifest.route, patient, header.study_uid, header.study_date)
            taken.append((decision, header, scan))
    scans, specs = [scan for _, _, scan in taken], []
    for decision, header, scan in taken:
        clinical = variables_of_study(known, header.accession, header.study_uid)
        specs.append((header, JobSpec.of(decision, clinical, bool(earlier_scans(scan, scans)))))
    return specs


def _print_untaken(files: Files, decisions: Sequence[Decision]) -> None:
    """Print the series that no route takes, under the reason for each."""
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


def _run_or_report_failure(job: Job, read: Read) -> JobResult:
    """Run a job. If it raises, return a page that says so: the other studies must still be run."""
    try:
        return run_job(job, read)
    except Exception as error:
        reason = failure_reason(failure_cause(error, job))
        return run_job(replace(job, spec=job.spec.as_failed(reason)), read)


def _write_objects(results: Sequence[Result], out: Path, stem: str) -> list[str]:
    """Write one report's objects and pictures, and return the files' names."""
    names, counts = [], Counter[str]()
    for result in results:
        counts[result.kind] += 1
        for suffix, data in (("dcm", result.data), ("png", result.png)):
            if data:
                names.append(f"{stem}-{result.kind}-{counts[result.kind]}.{suffix}")
                (out / names[-1]).write_bytes(data)
    return names
