"""An image's frames: where each lies, and what tells it from others in the same place."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from inference.dicom.elements import Elements, depends_on, parse_moment, parse_time
from inference.errors import Decline

MOST_FRAMES = 50_000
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
_SIEMENS_B, _SIEMENS_DIRECTIONALITY = 0x0019100C, 0x0019100D
_PHILIPS_B, _PHILIPS_DIRECTION = 0x20011003, 0x20011004
_GE_B, _GE_COMPONENT = 0x00431039, 0x0043102F


class Component(StrEnum):
    """Which of an MR acquisition's images a frame is."""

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
    """A frame's geometry, apart from its position."""

    rows: int
    columns: int
    orientation: tuple[float, ...]  # Along a row, then along a column
    spacing_mm: tuple[float, ...]  # Between rows, then between columns
    thickness_mm: float | None


class FrameContrast(NamedTuple):
    component: Component = Component.MAGNITUDE
    echo_ms: float = 0.0
    b_value: float = 0.0
    is_trace: bool = False  # Diffusion-weighted, and already averaged over directions

    @property
    def preference(self) -> tuple[float, ...]:
        """Least for the image that is analysed: the highest b-value and the first echo.

        Of Dixon images that is the in-phase one, but the water image if they are T2-weighted.
        """
        rank = list(Component).index(self.component)
        if self.component is Component.WATER and self.echo_ms >= 40:
            rank = -1
        return rank, -self.b_value, not self.is_trace, self.echo_ms


class Frame(NamedTuple):
    position: tuple[float, ...]
    plane: Plane
    contrast: FrameContrast
    time: tuple[float, ...]  # Sorts the frames of one place. Its parts have no common unit.


def frame_views(elements: Elements) -> Iterator[Elements]:
    """Each frame's attributes, as if it were a classic slice."""
    if "PerFrameFunctionalGroupsSequence" not in elements:
        yield elements
        return
    count = elements.integer("NumberOfFrames") or 1
    if not 0 < count <= MOST_FRAMES:
        raise Decline(f"NumberOfFrames is {count}; an object may have up to {MOST_FRAMES}.")
    shared = _with_groups(elements, elements.item("SharedFunctionalGroupsSequence"))
    for groups in islice(elements.items("PerFrameFunctionalGroupsSequence"), count):
        yield _with_groups(shared, groups)


def _with_groups(elements: Elements, groups: Elements) -> Elements:
    items = [groups.item(name) for name in _FUNCTIONAL_GROUPS if name in groups]
    return elements.overlaid([groups, *items])


def read_frame(view: Elements, is_mr: bool = False) -> Frame | None:
    """None if the frame has no usable place in the patient."""
    position, plane = view.numbers("ImagePositionPatient"), _plane(view)
    if plane is None or len(position) != 3 or max(map(abs, position)) > 1e5:
        return None
    time = (
        view.number("TemporalPositionIndex") or view.number("TemporalPositionIdentifier") or 0.0,
        view.number("FrameReferenceTime") or 0.0,
        _seconds(*acquired(view)),
        view.number("TriggerTime") or 0.0,
    )
    return Frame(position, plane, _contrast(view) if is_mr else _PLAIN, time)


def acquired(view: Elements) -> tuple[str, str]:
    """The date and time at which a frame's acquisition started."""
    if time := view.text("AcquisitionTime"):
        return view.text("AcquisitionDate"), time
    moment = view.text("FrameAcquisitionDateTime") or view.text("AcquisitionDateTime")
    return moment[:8], moment[8:]


@lru_cache(maxsize=64)
def _seconds(date: str, time: str) -> float:
    moment = parse_moment(date, time)
    return (moment.toordinal() * 86_400 if moment else 0) + (parse_time(time) or 0.0)


_PLAIN = FrameContrast()


@depends_on("Rows", "Columns", "ImageOrientationPatient", "PixelSpacing", "SliceThickness")
def _plane(view: Elements) -> Plane | None:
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
    *("Manufacturer", "ImageType", "FrameType", "ComplexImageComponent", "EchoTime"),
    *("EffectiveEchoTime", "DiffusionBValue", "DiffusionDirectionality"),
    *("DiffusionGradientOrientation", _SIEMENS_B, _SIEMENS_DIRECTIONALITY),
    *(_PHILIPS_B, _PHILIPS_DIRECTION, _GE_B, _GE_COMPONENT),
)
def _contrast(view: Elements) -> FrameContrast:
    maker = view.text("Manufacturer").upper()
    terms = {*(view.texts("FrameType") or view.texts("ImageType"))[2:]}
    terms.add(view.text("ComplexImageComponent"))
    component = next((c for c, own in _COMPONENT_TERMS.items() if own & terms), Component.MAGNITUDE)
    b_value, direction = view.number("DiffusionBValue"), view.text("DiffusionDirectionality")
    if "SIEMENS" in maker:
        b_value = b_value or view.number(_SIEMENS_B)
        direction = direction or view.text(_SIEMENS_DIRECTIONALITY)
    elif "PHILIPS" in maker:
        b_value = b_value or view.number(_PHILIPS_B, b"FL")
        direction = direction or view.text(_PHILIPS_DIRECTION)
    elif maker.startswith("GE"):
        b_value = b_value or (view.number(_GE_B) or 0) % 1e9  # Some versions add 10^9.
        component = _GE_COMPONENTS.get(view.number(_GE_COMPONENT, b"SS") or 0, component)
    is_trace = (
        direction in ("ISOTROPIC", "I")
        or "TRACEW" in terms
        or view.numbers("DiffusionGradientOrientation") == (0, 0, 0)
    )
    echo_ms = view.number("EchoTime") or view.number("EffectiveEchoTime") or 0.0
    return FrameContrast(component, echo_ms, b_value or 0.0, bool(b_value) and is_trace)
