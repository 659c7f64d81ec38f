"""The time from findings to DICOM objects, and the SEG beside highdicom's own."""

from collections.abc import Iterator
from datetime import datetime
from io import BytesIO
from pathlib import Path

import highdicom
import numpy as np
from pydicom import dcmread

import reporting
from benchmarks.harness import Row, side_by_side
from inference.case import PET
from inference.dicom.header import read_header
from inference.loading.load import load_case
from inference.pipeline import all_routes
from inference.routing.manifest import Manifest
from reporting.dicom.envelope import Envelope
from reporting.dicom.identity import patient_and_study
from reporting.dicom.references import SourceSeries
from reporting.dicom.seg import segmentation


def rows(testdata: Path) -> Iterator[Row]:
    files = [path.read_bytes() for path in (testdata / "body-pet-sarcoma" / "PT").iterdir()]
    by_uid = {read_header(data).sop_uid: data for data in files}
    uids, route = tuple(by_uid), all_routes()["fdg"]
    manifest = Manifest(route.name, uids[0], {PET: uids}, tracer="fdg")
    case, sources = load_case(manifest, by_uid.__getitem__)
    (findings,) = route.run(case, route.settings(), ())
    source, identity = sources[PET], sources[PET].dataset(uids[0])
    issue = reporting.Issue("", 1, datetime.now(), "0", "2.25.1", reporting.SeriesStyle())
    envelope = Envelope(findings, issue, patient_and_study(identity))

    def our_seg() -> bytes:
        result = segmentation(envelope, SourceSeries.of(source))
        assert result
        return result.data

    descriptions = highdicom.seg.segread(BytesIO(our_seg())).SegmentSequence
    masks = [each.mask.on(source.grid).array for each in findings.segments]
    pixels = np.stack([mask for mask in masks if mask.any()], axis=-1)
    images = [dcmread(BytesIO(by_uid[frame.sop_uid])) for frame in source.frames]
    for image in images:
        image.update(envelope.identity)
    arguments = envelope.arguments("seg")
    del arguments["study_instance_uid"]

    def their_seg() -> None:
        seg = highdicom.seg.Segmentation(images, pixels, "BINARY", descriptions, **arguments)
        seg.save_as(BytesIO())

    whole, ours, theirs = side_by_side(
        lambda: reporting.build(findings, identity, source, issue), our_seg, their_seg
    )
    yield Row("Capture, SR and SEG of a whole-body PET", whole, target=0.2)
    yield Row("SEG of a whole-body PET", ours, "highdicom", theirs)
