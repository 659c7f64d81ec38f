"""Tiny DICOM series, and routing of them through their real bytes."""

from io import BytesIO

from pydicom import Dataset, FileMetaDataset, dcmwrite, uid

from inference.dicom.header import read_header
from inference.errors import UNSPECIFIED
from inference.routing import Action, ArrivalTiming, Requests, RoutingSettings, route_study

STUDY, FRAME = "1.2.3", "1.2.3.900"
SEQUENCES = {
    "t1": {"RepetitionTime": 500, "EchoTime": 10},
    "t1c": {"RepetitionTime": 500, "EchoTime": 10, "ContrastBolusAgent": "Gadobutrol"},
    "t2": {"RepetitionTime": 4000, "EchoTime": 100},
    "t2fs": {"RepetitionTime": 4000, "EchoTime": 100, "ScanOptions": "FS"},
    "dwi": {"RepetitionTime": 5000, "EchoTime": 70, "DiffusionBValue": 1000},
    "other": {"RepetitionTime": 9000, "EchoTime": 120, "InversionTime": 2500},
}


def dataset(**values):
    made = Dataset()
    for keyword, value in values.items():
        if value is not None:
            setattr(made, keyword, value)
    return made


def instance(sop_class, number, index=0, **values):
    common = {
        "SOPClassUID": sop_class,
        "SOPInstanceUID": f"{STUDY}.{number}.{index}",
        "StudyInstanceUID": STUDY,
        "SeriesInstanceUID": series_uid(number),
        "SeriesNumber": number,
        "FrameOfReferenceUID": FRAME,
        "PatientID": "ID-4711",
        "PatientName": "Example^Patient",
        "IssuerOfPatientID": "HOSPITAL",
    }
    return dataset(**common | values)


def series_uid(number):
    return f"{STUDY}.{number}"


def slices(sop_class, number, count=4, step_mm=5, start_mm=0, sagittal=False, **values):
    common = {
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "ImageOrientationPatient": [0, 1, 0, 0, 0, -1] if sagittal else [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [5, 5],
        "SliceThickness": step_mm,
        "Rows": 4,
        "Columns": 4,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
        "PixelData": b"\1\0" * 16,
    }
    heights = [start_mm + index * step_mm for index in range(count)]
    positions = [[at, 0, 15] if sagittal else [0, 0, at] for at in heights]
    return [
        instance(sop_class, number, index, ImagePositionPatient=position, **common | values)
        for index, position in enumerate(positions)
    ]


def pet(number=1, tracer="FDG", count=4, half_life_s=6586.2, **values):
    drug = dataset(
        Radiopharmaceutical=tracer,
        RadionuclideHalfLife=half_life_s,
        RadionuclideTotalDose=3e8,
        RadiopharmaceuticalStartTime="090000",
    )
    usual = {
        "RadiopharmaceuticalInformationSequence": [drug],
        "NumberOfSlices": count,
        "Units": "BQML",
        "CorrectedImage": ["ATTN", "DECY"],
        "DecayCorrection": "START",
        "SeriesType": ["WHOLE BODY", "IMAGE"],
        "PatientWeight": 70,
        "SeriesTime": "100000",
        "AcquisitionTime": "100000",
    }
    return slices(uid.PositronEmissionTomographyImageStorage, number, count, **usual | values)


def ct(number=2, **values):
    return slices(uid.CTImageStorage, number, **values)


def mr(number, sequence, **values):
    return slices(uid.MRImageStorage, number, ScanningSequence="SE", **SEQUENCES[sequence] | values)


def contour(number, on=None, names=("GTV",), frame=FRAME, **values):
    """An RTSTRUCT that names series `on`. Each ROI covers 2 × 2 pixels of the second slice."""
    named = [dataset(SeriesInstanceUID=series_uid(on))] if on else []
    study = dataset(RTReferencedSeriesSequence=named)
    square = dataset(
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=4,
        ContourData=[3, 3, 5, 12, 3, 5, 12, 12, 5, 3, 12, 5],
    )
    usual = {
        "FrameOfReferenceUID": None,
        "StructureSetROISequence": [
            dataset(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for n, name in enumerate(names, 1)
        ],
        "ROIContourSequence": [
            dataset(ReferencedROINumber=n, ContourSequence=[square]) for n, _ in enumerate(names, 1)
        ],
        "ReferencedFrameOfReferenceSequence": [
            dataset(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
        ],
    }
    return [instance(uid.RTStructureSetStorage, number, **usual | values)]


def encoded(one):
    one.file_meta = FileMetaDataset()
    one.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    buffer = BytesIO()
    dcmwrite(buffer, one, enforce_file_format=True)
    return buffer.getvalue()


def save(instances, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for index, one in enumerate(instances):
        (folder / f"{index}.dcm").write_bytes(encoded(one))
    return folder


def route(instances, requests=None, idle_s=None, timing=None, **settings):
    """Without `idle_s` or `timing`, as for files. `idle_s` is a time, or one by series number."""
    headers = [read_header(encoded(one)) for one in instances]
    if idle_s is not None:
        times = idle_s if isinstance(idle_s, dict) else {h.series_number: idle_s for h in headers}
        timing = ArrivalTiming({series_uid(n): time for n, time in times.items()}, **timing or {})
    decisions = route_study(headers, requests or Requests(), RoutingSettings(**settings), timing)

    assert {uid for one in decisions for uid in one.series_uids} == {h.series_uid for h in headers}
    slots = [one.slot for one in decisions if one.manifest]
    assert len(slots) == len(set(slots))
    for one in decisions:
        assert one.reason.endswith(".")
        assert "4711" not in one.reason + one.slot
        assert "Example" not in one.reason
        assert (one.manifest is not None) == (one.action in (Action.RUN, Action.DECLINE))
        assert (one.code != UNSPECIFIED) == (one.action is Action.DECLINE)
        assert (one.wait_s is not None and one.wait_s > 0) == (one.action is Action.WAIT)
    return decisions


def only(decisions):
    """The one decision that is more than to ignore a series."""
    (decision,) = [one for one in decisions if one.action is not Action.IGNORE]
    return decision


def about(decisions, number):
    (decision,) = [one for one in decisions if series_uid(number) in one.series_uids]
    return decision


def taken(decision):
    """The series number behind each of a job's volumes."""
    assert decision.action is Action.RUN, decision.reason
    return {key: int(uids[0].split(".")[-2]) for key, uids in decision.manifest.volumes.items()}


def is_silent(decisions):
    return all(one.action is Action.IGNORE for one in decisions)
