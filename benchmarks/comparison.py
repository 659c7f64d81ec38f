"""Measures what keeping a record, and comparing with earlier scans, add to a job."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

from pydicom import dcmread

from benchmarks.harness import Row, side_by_side
from dicom_node.config.model import Config
from dicom_node.jobs.job import Job, JobSpec, run_job
from dicom_node.revisions.publish import JobResult
from dicom_node.revisions.scans import History
from inference.case import PET
from inference.routing.manifest import Manifest


def rows(testdata: Path) -> Iterator[Row]:
    """Yield the time that two earlier scans add to a real scan's job, and the record's size."""
    datasets = [dcmread(path) for path in (testdata / "body-pet-sarcoma" / "PT").iterdir()]
    uids = tuple(str(dataset.SOPInstanceUID) for dataset in datasets)
    job = Job.of(JobSpec(Manifest("fdg", uids[0], {PET: uids}, tracer="fdg")), Config(), "2.25.1")
    files: dict[str, bytes] = {}

    def run(*earlier: bytes) -> JobResult:
        return run_job(replace(job, history=History(earlier)), files.__getitem__)

    def run_without_record() -> None:
        with patch("inference.lymphoma.pipeline.record_of", return_value=None):
            run()

    kept: list[bytes] = []
    for day in ("20250101", "20250301", "20250601"):
        for uid, dataset in zip(uids, datasets, strict=True):
            dataset.StudyDate = day
            dataset.save_as(file := BytesIO())
            files[uid] = file.getvalue()
        scan = run(*kept).kept
        assert scan
        kept.append(scan.data)
    bare_s, alone_s, compared_s = side_by_side(run_without_record, run, lambda: run(*kept[:2]))
    yield Row("Added by keeping a whole-body PET's record", alone_s - bare_s)
    yield Row("The same, with its comparison with two scans", compared_s - bare_s, target=0.5)
    yield Row("Size of that record", len(kept[-1]) / 1e6, target=2, unit="MB")
