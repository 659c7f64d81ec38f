"""A cohort's member as a `Case`, with each reader's contours kept apart."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from inference.case import Case, Contour
from inference.errors import Decline
from inference.loading.contours import file_lesions
from inference.loading.files import case_from_files, read_paths
from inference.loading.load import case_from_nifti
from inference.pipeline import Need, Route
from inference.routing import RoutingSettings
from inference.training.cohorts.cohort import Member

_IMAGE_FILES = (".nii", ".nii.gz", ".nrrd", ".nhdr")


@dataclass(frozen=True)
class LoadedMember:
    """A cohort's case in memory, with the masks that are only compared with it."""

    case: Case  # With the contours that its features are measured in
    reference: tuple[Contour, ...]
    second: tuple[Contour, ...]
    patient: str | None  # A digest of who the DICOM headers name


def load_member(
    member: Member, route: Route, tracer: str | None, routing: RoutingSettings
) -> LoadedMember:
    """Load a member's images and contours. Raises `Decline` or `InputError`."""
    tracer = member.tracer or tracer
    objects = [
        path
        for path in (*member.masks, *member.reference_masks, *member.second_masks)
        if not _is_image_file(path)
    ]
    if member.dicom:
        if route.contours is Need.REQUIRED and any(map(_is_image_file, member.masks)):
            raise Decline(
                "MR as DICOM needs a SEG or RTSTRUCT. Or give the images as NIfTI too.",
                "mask_format",
            )
        case = case_from_files([member.dicom, *objects], route.name, tracer, routing)
    elif objects:
        raise Decline(f"{objects[0].name} is not NIfTI or NRRD, as the images are.", "mask_format")
    else:
        only_tracer = route.tracers[0] if len(route.tracers) == 1 else None
        case = case_from_nifti(route.name, member.images, (), tracer or only_tracer)
    reference, second = _drawn(member.reference_masks, case), _drawn(member.second_masks, case)
    others = {contour.source for contour in (*reference, *second)}
    own = _drawn(member.masks, case) or tuple(c for c in case.contours if c.source not in others)
    if route.contours is Need.REQUIRED and not own:
        raise Decline('It has no lesion contour. Name one in the column "mask".', "no_contour")
    known = {name: value for name, value in asdict(member.clinical).items() if value is not None}
    case = replace(case, contours=own, clinical=replace(case.clinical, **known))
    return LoadedMember(case, reference, second, _patient(member.dicom) if member.dicom else None)


def _drawn(paths: Sequence[Path], case: Case) -> tuple[Contour, ...]:
    """Return the lesion contours that the named mask files hold."""
    contours: list[Contour] = []
    for path in paths:
        if _is_image_file(path):
            contours += file_lesions(path, case.volumes)
            continue
        uids = {header.sop_uid for header in read_paths([path]).headers}
        if not (found := [contour for contour in case.contours if contour.source in uids]):
            raise Decline(
                f"{path.name} holds no lesion contour on these images.", "mask_not_on_images"
            )
        contours += found
    return tuple(contours)


def _is_image_file(path: Path) -> bool:
    return path.name.lower().endswith(_IMAGE_FILES)


def _patient(dicom: Path) -> str | None:
    """Return a digest of the patient that a study's headers name, or None if they name none."""
    header = read_paths([dicom]).headers[0]
    who = f"{header.issuer}\0{header.patient_id}\0{header.patient_name}"
    return hashlib.sha256(who.encode()).hexdigest() if header.patient_id else None
