"""What each series is, and whether all of it is there. From headers alone."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from operator import attrgetter

import numpy as np
from pydicom.uid import UID

from inference.dicom.header import UNPLACED, Header
from inference.dicom.pet import Acquisition
from inference.dicom.stacks import (
    Gap,
    Slice,
    Stack,
    by_place,
    counted,
    main_slices,
    missing_at,
    place_grid,
    split,
)
from inference.dicom.tracer import NUCLIDES
from inference.errors import Decline
from inference.imaging.volume import Grid

_MUST_AGREE = {
    "PatientID": "patient_id",
    "IssuerOfPatientID": "issuer",
    "PatientName": "patient_name",
    "StudyInstanceUID": "study_uid",
    "AccessionNumber": "accession",
    "FrameOfReferenceUID": "frame_of_reference_uid",
    "Modality": "modality",
}
_MUST_AGREE_IN_PET = {
    "Units": "pet.units",
    "PatientWeight": "pet.weight_kg",
    "RadionuclideTotalDose": "pet.dose_bq",
    "RadionuclideHalfLife": "pet.half_life_s",
    "RadiopharmaceuticalStartTime": "pet.injected",
    "Radiopharmaceutical": "pet.tracer",
    "CorrectedImage": "pet.corrected",
}


class SeriesKind(StrEnum):
    IMAGE = "image"  # A PET, CT or MR volume, or the start of one
    CONTOUR = "contour"
    OTHER = "other"  # Not input


class Completeness(StrEnum):
    COMPLETE = "complete"  # By the headers' own count
    NO_COUNT = "no count"  # It has no gap, but more may come.
    GAP = "gap"
    INCONSISTENT = "inconsistent"


@dataclass(frozen=True, eq=False)
class Series:
    kind: SeriesKind
    headers: tuple[Header, ...]  # Without strays of another kind. The first is a typical one.
    completeness: Completeness = Completeness.COMPLETE
    reason: str = ""  # Why it is not input, or not complete
    grid: Grid | None = None  # As acquired; None if there is a `reason`
    stacks: tuple[Stack, ...] = ()  # All that are complete
    used: tuple[Stack, ...] = ()  # One stack, or a PET's time frames, or a DWI's directions
    notes: tuple[str, ...] = ()  # What is left out
    acquisition: Acquisition | None = None  # Of a PET
    extent_mm: float = 0.0  # From the first slice to the last, of those that are there

    @property
    def header(self) -> Header:
        return self.headers[0]

    @property
    def uid(self) -> str:
        return self.header.series_uid

    @property
    def modality(self) -> str:
        return self.header.modality

    @property
    def sop_uids(self) -> tuple[str, ...]:
        return tuple(header.sop_uid for header in self.headers)

    @property
    def tracer(self) -> str | None:
        return self.header.pet.tracer if self.header.pet else None

    @property
    def corrected(self) -> bool:
        return bool(self.header.pet and self.header.pet.corrected)

    @property
    def reconstruction(self) -> str:
        """All the text by which a site knows one reconstruction from another."""
        method = self.header.pet.reconstruction if self.header.pet else ""
        return f"{self.header.series_description} {method}".strip()

    @property
    def voxel_count(self) -> int:
        return math.prod(self.grid.shape) if self.grid else 0


def describe(headers: Iterable[Header]) -> list[Series]:
    """A `Series` for each series UID, and one more for contours that share their images' UID.

    Of two headers with one SOP Instance UID, the later counts.
    """
    by_uid: dict[str, list[Header]] = defaultdict(list)
    for header in {header.sop_uid: header for header in headers}.values():
        by_uid[header.series_uid].append(header)
    found = []
    for members in by_uid.values():
        members.sort(key=attrgetter("sop_uid"))
        images = [header for header in members if header.is_image]
        contours = [header for header in members if header.is_contour]
        if images:
            found.append(_describe_images(images))
        if contours:
            found.append(Series(SeriesKind.CONTOUR, tuple(contours)))
        if not images and not contours:
            what = UID(members[0].sop_class_uid, 0).name.removesuffix(" Storage")
            found.append(_not_input(members, f"not a PET, CT or MR image or a contour ({what})"))
    return sorted(found, key=lambda one: (one.header.series_number or 0, one.uid, one.kind))


def _not_input(headers: Sequence[Header], what: str) -> Series:
    return Series(SeriesKind.OTHER, tuple(headers), reason=f"It is {what}.")


def _describe_images(headers: Sequence[Header]) -> Series:
    slices, other_planes = main_slices(headers)
    if not slices:
        return _not_input(headers, headers[0].not_a_slice)
    places = by_place(slices)
    typical = places[0][0].header
    series = Series(SeriesKind.IMAGE, _led_by(typical, headers))
    if what := _not_a_volume(typical, len(places), len(slices), other_planes):
        return _not_input(series.headers, what)
    positions = np.array([place[0].frame.position for place in places])
    series = replace(
        series,
        acquisition=typical.pet.acquisition if typical.pet else None,
        extent_mm=float(np.linalg.norm(positions[-1] - positions[0])),
    )
    strays = Counter(header.not_a_slice for header in headers if header.not_a_slice)
    if other_planes:
        strays["an image of another size or orientation"] = other_planes
    try:
        _check_placed(headers)
        _check_agreement([one.header for one in slices])
        grid = place_grid(slices[0].frame.plane, positions)
        _check_count(slices, strays)
        stacks = split(places)
        # Again, since a repeated slice must not stand in for one that is missing.
        completeness = _check_count([one for stack in stacks for one in stack.slices], strays)
        acquisition = _acquisition(stacks, places)
    except Gap as gap:
        return replace(series, completeness=Completeness.GAP, reason=str(gap))
    except Decline as fault:
        return replace(series, completeness=Completeness.INCONSISTENT, reason=str(fault))
    used, choice = _choose(stacks, acquisition)
    if unstacked := len(slices) - len(stacks) * len(places):
        strays["an image at a repeated position"] = unstacked
    left_out = [f"Left out: {what}{f' (× {n})' if n > 1 else ''}." for what, n in strays.items()]
    return replace(
        series,
        headers=_led_by(used[0].slices[0].header, headers),
        completeness=completeness,
        grid=grid,
        stacks=tuple(stacks),
        used=tuple(used),
        notes=tuple(filter(None, (choice, *left_out))),
        acquisition=acquisition,
    )


def _led_by(typical: Header, headers: Sequence[Header]) -> tuple[Header, ...]:
    return typical, *(header for header in headers if header is not typical)


def _not_a_volume(header: Header, places: int, slices: int, other_planes: int) -> str:
    pet = header.pet
    if pet and pet.nuclide and not NUCLIDES[pet.nuclide].is_pet:
        return f"a SPECT ({pet.nuclide.capitalize()}) that is stored as PET"
    words = header.series_description.upper().replace("_", " ").replace("-", " ").split()
    if (pet and pet.is_reprojection) or "MIP" in words:
        return "a projection (MIP)"
    if places == 1 and other_planes >= slices:
        return "a set of views in different orientations, not a volume"
    return ""


def _check_placed(headers: Sequence[Header]) -> None:
    """Leaving such a slice out could shorten the volume unnoticed."""
    if any(h.not_a_slice == UNPLACED and "SECONDARY" not in h.image_type for h in headers):
        raise Decline(f"The series holds {UNPLACED}. Send it as the scanner wrote it.")


def _check_agreement(headers: Sequence[Header]) -> None:
    for keyword, field in (_MUST_AGREE | (_MUST_AGREE_IN_PET if headers[0].pet else {})).items():
        value_of: Callable[[Header], object] = attrgetter(field)
        if len(set(map(value_of, headers))) > 1:
            raise Decline(
                f"The slices disagree on {keyword}. If it was corrected, send the whole series "
                "again."
            )


def _check_count(slices: Sequence[Slice], strays: Counter[str]) -> Completeness:
    headers = {one.header.sop_uid: one.header for one in slices}
    expected = max(header.series_size or 0 for header in headers.values())
    if len(headers) < expected:
        unit = "slice" if len(headers) == len(slices) else "instance"
        unusable = f" It also holds {', '.join(strays)}." if strays else ""
        raise Gap(
            f"{counted(expected - len(headers), f'{unit} is', f'{unit}s are')} missing: the series "
            f"has {len(headers)} of {expected}, with a gap at its start or end.{unusable} "
            "Send the series again."
        )
    # More than were announced: the count is of something else, such as one bed position.
    return Completeness.COMPLETE if len(headers) == expected else Completeness.NO_COUNT


def _acquisition(stacks: Sequence[Stack], places: Sequence[Sequence[Slice]]) -> Acquisition | None:
    pet = stacks[0].slices[0].header.pet
    if pet is None:
        return None
    if pet.acquisition is not Acquisition.STATIC and len(max(places, key=len)) > len(stacks):
        raise missing_at(min(places, key=len)[0].frame)
    if len(stacks) == 1:
        return Acquisition.STATIC
    times = {stack.slices[0].frame.time for stack in stacks}
    if pet.acquisition is Acquisition.STATIC and len(times) == len(stacks):
        return Acquisition.DYNAMIC  # Passes at different times, whatever SeriesType says
    return pet.acquisition


def _choose(stacks: Sequence[Stack], acquisition: Acquisition | None) -> tuple[list[Stack], str]:
    if len(stacks) == 1 or acquisition is Acquisition.DYNAMIC:
        return list(stacks), ""
    first = stacks[0].contrast
    alike = [stack for stack in stacks if stack.contrast == first]
    choices = []
    if any(stack.contrast.component != first.component for stack in stacks):
        choices.append(f"the {first.component} image")
    if first.b_value:
        mean = f" (the geometric mean of {len(alike)})" if len(alike) > 1 else ""
        choices.append(f"the trace image at b = {first.b_value:g} s/mm²{mean}")
    elif any(stack.contrast.echo_ms > first.echo_ms for stack in stacks):
        choices.append(f"the first echo ({first.echo_ms:g} ms)")
    if len(alike) > 1 and not first.b_value:
        choices.append(f"the first of {len(alike)} repeats")
    used = alike if first.b_value else alike[:1]
    others = len(stacks) - len(used)
    rest = f"; left out {counted(others, 'other stack')}" if others else ""
    return used, f"Used {', '.join(choices) or 'the first stack'}{rest}."
