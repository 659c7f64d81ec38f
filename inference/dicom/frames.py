"""Reads an image's frames: where each lies, and what tells it from others in the same place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from inference.dicom.elements import (
    Elements,
    Name,
    PrivateTag,
    depends_on,
    parse_moment,
    parse_time,
)
from inference.dicom.mosaic import Mosaic
from inference.errors import Decline

MOST_FRAMES = 50_000
_FARTHEST_MM = 1e5  # A position beyond 100 m is damage.
_T2_ECHO_MS = 40  # An echo time from which a Dixon image counts as T2-weighted
_FUNCTIONAL_GROUPS = (
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "FrameContentSequence",
    "PixelValueTransformationSequence",
    "SegmentIdentificationSequence",
    "CTImageFrameTypeSequence",
    "PETFrameTypeSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRDiffusionSequence",
)
_SIEMENS_B = PrivateTag(0x0019, "SIEMENS MR HEADER", 0x0C, maker="SIEMENS")
_SIEMENS_DIRECTIONALITY = _SIEMENS_B._replace(offset=0x0D)
_PHILIPS_B = PrivateTag(0x2001, "PHILIPS IMAGING DD 001", 0x03, maker="PHILIPS")
_PHILIPS_DIRECTION = _PHILIPS_B._replace(offset=0x04)
_GE_B = PrivateTag(0x0043, "GEMS_PARM_01", 0x39, maker="GE")
_GE_COMPONENT = _GE_B._replace(offset=0x2F)
# Siemens also writes the b-value into SequenceName, with a "t" for a trace image: "*ep_b1000t".
_B_IN_SEQUENCE_NAME = re.compile(r"(?:ep|re)_b(\d{1,5})(?![\d_])(t?)")


class Component(StrEnum):
    """Names the kinds of image that one MR acquisition can give, in our order of preference."""

    MAGNITUDE = "magnitude"
    IN_PHASE = "in-phase"
    WATER = "water"
    OPPOSED_PHASE = "opposed-phase"
    FAT = "fat"
    ADC = "ADC"
    REAL = "real"
    IMAGINARY = "imaginary"
    PHASE = "phase"


_COMPONENT_TERMS = {
    Component.IN_PHASE: {"IN_PHASE", "IP", "INPHASE"},
    Component.WATER: {"WATER", "W"},
    Component.OPPOSED_PHASE: {"OUT_OF_PHASE", "OPP_PHASE", "OUT_PHASE", "OP"},
    Component.FAT: {"FAT", "F"},
    Component.ADC: {"ADC", "EADC", "ADC_MAP"},
    Component.REAL: {"REAL", "R"},
    Component.IMAGINARY: {"IMAGINARY", "I"},
    Component.PHASE: {"PHASE", "P"},
}
_GE_COMPONENTS = {1.0: Component.PHASE, 2.0: Component.REAL, 3.0: Component.IMAGINARY}


class Plane(NamedTuple):
    """Holds a frame's geometry, apart from its position."""

    rows: int
    columns: int
    orientation: tuple[float, ...]  # Along a row, then along a column
    spacing_mm: tuple[float, ...]  # Between rows, then between columns
    thickness_mm: float | None


class FrameContrast(NamedTuple):
    """Holds what tells the MR images of one place apart, other than their time."""

    component: Component = Component.MAGNITUDE
    echo_ms: float = 0.0
    b_value: float = 0.0
    is_trace: bool = False  # The scanner has already averaged the diffusion directions.

    @property
    def preference(self) -> tuple[float, ...]:
        """A sort key that puts the image to analyse first: the highest b-value, the first echo.

        Of Dixon images the in-phase one comes first, but the water image if they are T2-weighted.
        """
        rank = list(Component).index(self.component)
        if self.component is Component.WATER and self.echo_ms >= _T2_ECHO_MS:
            rank = -1
        return rank, -self.b_value, not self.is_trace, self.echo_ms


class Frame(NamedTuple):
    """Describes one two-dimensional image: its place, its contrast and its time."""

    position: tuple[float, ...]  # ImagePositionPatient, in mm
    plane: Plane
    contrast: FrameContrast
    # Temporal position, FrameReferenceTime, start of acquisition and TriggerTime; 0 if absent.
    # Compared as a whole, they put the frames of one place in order.
    time: tuple[float, ...]

    @property
    def acquired_s(self) -> float:
        """When the acquisition started, in seconds on the scanner's clock, or 0 if unknown."""
        return self.time[2]


def frame_views(elements: Elements) -> Iterator[Elements]:
    """Yield the attributes of each frame of an instance, as if that frame were a classic slice."""
    if "PerFrameFunctionalGroupsSequence" not in elements:
        yield elements
        return
    count = elements.integer("NumberOfFrames") or 1
    if not 0 < count <= MOST_FRAMES:
        raise Decline(
            f"NumberOfFrames is {count}; an object may have up to {MOST_FRAMES}.", "too_many_frames"
        )
    shared = _with_groups(elements, elements.item("SharedFunctionalGroupsSequence"))
    for groups in islice(elements.items("PerFrameFunctionalGroupsSequence"), count):
        yield _with_groups(shared, groups)


def _with_groups(elements: Elements, groups: Elements) -> Elements:
    """Return `elements` with the attributes inside these functional groups laid on top."""
    items = [groups.item(name) for name in _FUNCTIONAL_GROUPS if name in groups]
    return elements.overlaid([groups, *items])


def read_frame(view: Elements, is_mr: bool = False) -> Frame | None:
    """Return the frame that a view describes, or None if it has no usable place in the patient."""
    position, plane = view.numbers("ImagePositionPatient"), _read_plane(view)
    if plane is None or len(position) != 3 or max(map(abs, position)) > _FARTHEST_MM:
        return None
    time = (
        view.number("TemporalPositionIndex") or view.number("TemporalPositionIdentifier") or 0.0,
        view.number("FrameReferenceTime") or 0.0,
        _clock_seconds(*acquisition_start(view)),
        view.number("TriggerTime") or 0.0,
    )
    return Frame(position, plane, _read_contrast(view) if is_mr else _NO_CONTRAST, time)


def tile_frames(whole: Frame, mosaic: Mosaic) -> list[Frame]:
    """Return the frame of each tile of a mosaic, given the frame that its header describes.

    The header places the whole image as if it were one slice, centred on the first tile's slice.
    """
    plane = whole.plane
    tile = plane._replace(rows=plane.rows // mosaic.side, columns=plane.columns // mosaic.side)
    margins = (plane.rows - tile.rows) / 2, (plane.columns - tile.columns) / 2
    first = whole.position + plane_axes(plane) @ margins
    positions = first + np.outer(range(mosaic.count), mosaic.step_lps)
    return [whole._replace(position=tuple(one), plane=tile) for one in positions.tolist()]


def plane_axes(plane: Plane) -> np.ndarray:
    """Return the steps in mm from a pixel to the next row and to the next column, as columns."""
    cosines = np.reshape(plane.orientation, (2, 3))[::-1]
    return cosines.T / np.linalg.norm(cosines, axis=1) * plane.spacing_mm


def acquisition_start(view: Elements) -> tuple[str, str]:
    """Return the date and the time at which a frame's acquisition started, as they are written."""
    if time := view.text("AcquisitionTime"):
        return view.text("AcquisitionDate"), time
    moment = view.text("FrameAcquisitionDateTime") or view.text("AcquisitionDateTime")
    return moment[:8], moment[8:]


@lru_cache(maxsize=64)
def _clock_seconds(date: str, time: str) -> float:
    """Return a date and time as one number of seconds. A missing part counts as zero."""
    moment = parse_moment(date, time)
    return (moment.toordinal() * 86_400 if moment else 0) + (parse_time(time) or 0.0)


_NO_CONTRAST = FrameContrast()


@depends_on("Rows", "Columns", "ImageOrientationPatient", "PixelSpacing", "SliceThickness")
def _read_plane(view: Elements) -> Plane | None:
    """Return a frame's size, orientation and spacing, or None if any is missing or impossible."""
    rows, columns = view.integer("Rows") or 0, view.integer("Columns") or 0
    cosines, spacing = view.numbers("ImageOrientationPatient"), view.numbers("PixelSpacing")
    if min(rows, columns) < 1 or len(cosines) != 6 or len(spacing) != 2:
        return None
    across, down = cosines[:3], cosines[3:]
    products = [
        sum(a * b for a, b in zip(*pair, strict=True))
        for pair in ((across, across), (down, down), (across, down))
    ]
    orthonormal = all(abs(p - ideal) < 0.02 for p, ideal in zip(products, (1, 1, 0), strict=True))
    if not (orthonormal and min(spacing) >= 0.001 and max(spacing) <= 100):
        return None
    thickness = view.number("SliceThickness") or 0
    return Plane(rows, columns, cosines, spacing, thickness if 0.001 <= thickness <= 100 else None)


@depends_on(
    *("SequenceName", "ImageType", "FrameType", "ComplexImageComponent", "EchoTime"),
    *("EffectiveEchoTime", "DiffusionBValue", "DiffusionDirectionality"),
    *("DiffusionGradientOrientation", _SIEMENS_B, _SIEMENS_DIRECTIONALITY),
    *(_PHILIPS_B, _PHILIPS_DIRECTION, _GE_B, _GE_COMPONENT),
)
def _read_contrast(view: Elements) -> FrameContrast:
    """Return an MR frame's component, echo time and b-value, from private tags if need be."""
    terms = {*(view.texts("FrameType") or view.texts("ImageType"))[2:]}
    terms.add(view.text("ComplexImageComponent"))
    component = next((c for c, own in _COMPONENT_TERMS.items() if own & terms), Component.MAGNITUDE)
    component = _GE_COMPONENTS.get(view.number(_GE_COMPONENT, b"SS") or 0, component)
    in_name = _B_IN_SEQUENCE_NAME.search(view.text("SequenceName"))
    b_value = (
        view.number("DiffusionBValue")
        or view.number(_SIEMENS_B)
        or view.number(_PHILIPS_B, b"FL")
        or (view.number(_GE_B) or 0) % 1e9  # Some versions add 10^9.
        or (float(in_name[1]) if in_name else 0.0)
    )
    directions: tuple[Name, ...] = (
        "DiffusionDirectionality",
        _SIEMENS_DIRECTIONALITY,
        _PHILIPS_DIRECTION,
    )
    direction = next(filter(None, map(view.text, directions)), "")
    is_trace = (
        direction in ("ISOTROPIC", "I")
        or "TRACEW" in terms
        or bool(in_name and in_name[2])
        or view.numbers("DiffusionGradientOrientation") == (0, 0, 0)
    )
    echo_ms = view.number("EchoTime") or view.number("EffectiveEchoTime") or 0.0
    return FrameContrast(component, echo_ms, b_value, bool(b_value) and is_trace)
