"""Builds a `Case`: from a manifest's instances, or from a cohort's NIfTI files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from inference.case import CT, DEMO_ISSUER, LESION_LABEL, PET, Case, Contour, PetFacts
from inference.dicom.header import Header, read_header
from inference.dicom.instance import open_instance
from inference.dicom.patient import read_patient
from inference.dicom.pet import Acquisition
from inference.dicom.roi import Meaning, quoted
from inference.dicom.tracer import fits_nuclide
from inference.errors import Decline, InputError
from inference.findings import Check
from inference.imaging.contours.masks import Target, lies_on, read_rois
from inference.imaging.nifti import read_nifti
from inference.imaging.pet.suv import looks_like_suv
from inference.imaging.reader import Image, Read, read_image
from inference.imaging.source import Source
from inference.imaging.volume import Volume
from inference.pipeline import InputRole, Need, Route, all_routes
from inference.routing.manifest import ContourObject, Manifest

_MOST_LABELS = 100
_MOST_OUTSIDE = 0.05  # Of a lesion whose features are measured


def load_case(
    manifest: Manifest, read: Read, lesion_names: Sequence[str] = ()
) -> tuple[Case, Mapping[str, Source]]:
    """The case, and where each of its volumes came from. Raises `Decline`."""
    route = all_routes()[manifest.route]
    identity_data = read(manifest.identity_uid)
    identity = read_header(identity_data)
    images, checks = _read_images(manifest, route, read)
    for image in images.values():
        _check_patient(image.series.header, identity)
    if PET in images:
        _check_pet(images[PET], route, manifest.tracer)
    contours, contour_checks = _read_contours(manifest, images, read, identity, lesion_names)
    if route.contours is Need.REQUIRED and not contours:
        reasons = " ".join(check.detail for check in contour_checks)
        raise Decline(f"There is no usable lesion contour. {reasons}".strip())
    case = Case(
        route=route.name,
        volumes={key: image.volume for key, image in images.items()},
        contours=tuple(contours),
        tracer=manifest.tracer,
        pet=images[PET].pet if PET in images else PetFacts(),
        frames=images[PET].frames if PET in images else (),
        clinical=read_patient(open_instance(identity_data).elements),
        order_text=identity.order_text,
        is_synthetic=identity.issuer == DEMO_ISSUER,
        checks=(*checks, *contour_checks),
    )
    return case, {key: image.source for key, image in images.items()}


def _read_images(
    manifest: Manifest, route: Route, read: Read
) -> tuple[dict[str, Image], list[Check]]:
    images: dict[str, Image] = {}
    checks = []
    for key in sorted(manifest.volumes, key=lambda key: key not in manifest.measured):
        is_backdrop = route.role_of(key) is InputRole.BACKDROP
        try:
            image = read_image(manifest.volumes[key], read, route.needs_suv)
            if key == CT and PET in images:
                _check_aligned(image.series.header, images[PET].series.header)
        except Decline as why:
            if not is_backdrop:
                raise
            checks.append(Check("CT", False, f"The CT is not shown. {why}"))
            continue
        images[key] = image
        if image.notes:
            checks.append(Check(f"{key.upper()} series", True, " ".join(image.notes)))
        if any(header.is_lossy for header in image.series.headers):
            detail = "They have been compressed with loss, which alters the values."
            checks.append(Check(f"{key.upper()} pixels", False, detail))
    return images, checks


def _check_aligned(ct: Header, pet: Header) -> None:
    if ct.frame_of_reference_uid != pet.frame_of_reference_uid:
        raise Decline("Its FrameOfReferenceUID is not the PET's, so the two may not line up.")


def _check_patient(header: Header, identity: Header) -> None:
    issuers = {header.issuer, identity.issuer} - {""}  # Contouring tools drop the issuer.
    if header.patient_id != identity.patient_id or len(issuers) > 1:
        raise Decline(
            f"The {header.modality} series has another PatientID or issuer than the rest of the "
            "study. Correct that in the PACS, and send the study again."
        )


def _check_pet(image: Image, route: Route, tracer: str | None) -> None:
    pet, acquisition = image.series.header.pet, image.series.acquisition
    if pet is None or not pet.corrected:
        raise Decline("The series is not a PET that is corrected for attenuation. Send that one.")
    if tracer and pet.nuclide and not fits_nuclide(tracer, pet.nuclide):
        raise Decline(
            f"The header's nuclide is {pet.nuclide.capitalize()}, which is not that of {tracer}. "
            "Name the tracer that was injected."
        )
    if acquisition is Acquisition.GATED or (image.frames and not route.takes_dynamic):
        raise Decline(f"The PET is {acquisition}. Send a static reconstruction.")
    if route.needs_suv and not looks_like_suv(image.volume):
        raise Decline(
            "The SUVs are impossibly high: Units (0054,1001), RescaleSlope or the dose is wrong. "
            "Send the series as the scanner wrote it."
        )


def _read_contours(
    manifest: Manifest,
    images: Mapping[str, Image],
    read: Read,
    identity: Header,
    lesion_names: Sequence[str],
) -> tuple[list[Contour], list[Check]]:
    # Lesions are measured on the PET, also those drawn on the CT: a late CT changes no number.
    targets = {PET: images[PET]} if PET in images else images
    found: list[Contour | str] = []
    for one in manifest.contours:
        try:
            found += _lesions(one, targets, read, identity, lesion_names)
        except Decline as why:
            found.append(str(why))
    return (
        [contour for contour in found if isinstance(contour, Contour)],
        [Check("Contour", False, problem) for problem in found if isinstance(problem, str)],
    )


def _lesions(
    one: ContourObject,
    images: Mapping[str, Image],
    read: Read,
    identity: Header,
    lesion_names: Sequence[str],
) -> Iterator[Contour | str]:
    """An object's lesions, and a sentence on each ROI that might be one but is not used."""
    data = read(one.sop_uid)
    header = read_header(data)
    _check_patient(header, identity)
    keys = [key for key, image in images.items() if lies_on(header, image.series.header)]
    if header.contour is None or not keys:
        raise Decline(
            f"The {header.modality} is in another frame of reference than the images, so it is "
            "not used. Draw it on these images."
        )
    lesions = header.contour.lesions(lesion_names)
    targets = [Target(images[key].series.headers, images[key].volume.grid) for key in keys]
    for outcome in read_rois(data, targets, lesions):
        name, key, outside = outcome.roi.label, keys[outcome.target], outcome.share_outside
        if outcome.is_blank and key == PET and name == LESION_LABEL:  # A reader erased them all.
            grid = images[key].volume.grid
            yield Contour(name, Volume(np.zeros(grid.shape, bool), grid), key, source=one.sop_uid)
        elif outcome.mask is None:
            yield f'"{name}" is not used: {outcome.reason}.'
        # An MR series counts no slices, so this is the only sign that its last ones are missing.
        elif key != PET and outside > _MOST_OUTSIDE:
            yield (
                f'"{name}" is not used: {outside:.0%} of it lies beyond the image. Send all '
                "slices of the series that it was drawn on."
            )
        else:
            yield Contour(name, outcome.mask, key, one.requested, one.sop_uid)
            if outside > 0.005:
                yield f'{outside:.0%} of "{name}" lies beyond the image, and is not measured.'
    others = [roi for roi in header.contour.rois if roi not in lesions]
    unclear = [roi for roi in others if not lesions or roi.meaning() is Meaning.UNNAMED]
    if unclear:
        yield (
            f'Not known to be a lesion, so not used: {quoted(unclear)}. Put "lesion" or "GTV" '
            "in a lesion's name, or add its name to lesion_names."
        )


def case_from_nifti(
    route: str, images: Mapping[str, Path], masks: Sequence[Path], tracer: str | None
) -> Case:
    """From NIfTI or NRRD files, with PET in SUVbw. Each label in a mask is a lesion."""
    if not images:
        raise InputError("No image file was given.")
    volumes = {key: read_nifti(path) for key, path in images.items()}
    contours = [contour for path in masks for contour in file_lesions(path, volumes)]
    is_suv = PET not in volumes or looks_like_suv(volumes[PET])
    if all_routes()[route].needs_suv and not is_suv:
        raise InputError(
            f"{images[PET]} has values too high for SUV; they may be Bq/mL. Give the DICOM series, "
            "or convert it with `dicom-node inspect --nifti`."
        )
    pet = PetFacts(is_suv, basis="The file's values, taken as SUVbw" if is_suv else "No SUV")
    return Case(route, volumes, tuple(contours), tracer, pet)


def file_lesions(path: Path, volumes: Mapping[str, Volume]) -> Iterator[Contour]:
    drawn = read_nifti(path)
    labels = np.unique(drawn.array[drawn.array != 0])
    if not 0 < len(labels) <= _MOST_LABELS or (labels % 1).any() or labels[0] < 0:
        raise InputError(
            f"{path} is empty or is not a mask. It needs 0 for background, and up to "
            f"{_MOST_LABELS} whole numbers above that for lesions."
        )
    upright = drawn.reoriented().grid
    matching = (key for key, one in volumes.items() if one.reoriented().grid.matches(upright))
    key = PET if PET in volumes else next(matching, next(iter(volumes)))
    stem = path.name.removesuffix(".gz").rpartition(".")[0]
    for label in labels:
        mask = drawn.with_array(drawn.array == label).on(volumes[key].grid)
        if not mask.array.any():
            raise InputError(f"Label {label:g} of {path} lies outside the {key} image.")
        name = stem if len(labels) == 1 else f"{stem} {label:g}"
        yield Contour(name, mask, key, requested=True, source=str(path))
