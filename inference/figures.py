"""What a capture shows. Pipelines describe pages, and `reporting` lays them out and draws them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum

import numpy as np


class Role(StrEnum):
    """What a region means. Each role has one colour, in the capture and in the SEG."""

    LESION = "lesion"
    SET_ASIDE = "set aside"
    DOUBTFUL = "doubtful"  # It may be disease, and is not counted.
    COUNTED_IN_DOUBT = "counted in doubt"  # It is counted, and may be normal.
    SMALL = "small"  # It is too small to be counted.
    REFERENCE = "reference"
    OTHER = "other"


class Palette(StrEnum):
    """The colours in which a picture shows its values, from low to high."""

    GREY = "grey"
    INVERTED = "inverted"
    HOT = "hot"
    RAINBOW = "rainbow"  # Black, violet, blue, green, yellow, red at 90%, and white at the top


@dataclass(frozen=True)
class Scale:
    """The range of values that a picture's palette spans."""

    low: float
    high: float
    palette: Palette = Palette.GREY
    label: str = ""  # With a label, the page shows the scale as a bar.


@dataclass(frozen=True)
class Outline:
    """A region whose edge is drawn over a picture, in the colour of its role."""

    mask: np.ndarray  # It has the shape of the picture's pixels.
    role: Role


@dataclass(frozen=True)
class Tag:
    """A short text beside a point of a picture, such as a lesion's number."""

    row: float
    column: float
    text: str
    role: Role = Role.LESION


@dataclass(frozen=True)
class Picture:
    """A slice or projection, with its first row at the top. It is drawn in true proportions."""

    pixels: np.ndarray
    spacing_mm: tuple[float, float]  # The distance between rows, then between columns
    scale: Scale
    caption: str = ""
    letters: str = ""  # The directions at the left, right, top and bottom edges: `RLHF`
    outlines: tuple[Outline, ...] = ()
    tags: tuple[Tag, ...] = ()
    backdrop: np.ndarray | None = None  # Anatomy in [0, 1], over which `pixels` is fused


@dataclass(frozen=True)
class SliceStack:
    """Slices of one size and scale, which become a series that a reader can scroll through."""

    title: str
    pictures: tuple[Picture, ...]  # There is at least one. Their captions are not shown.


@dataclass(frozen=True)
class Gauge:
    """A chart that marks one value on a bar, which `cutoffs` divides into named zones."""

    label: str
    value: float
    low: float
    high: float
    cutoffs: tuple[float, ...]
    zones: tuple[str, ...]
    margin: float = 0.0  # The uncertainty, which is drawn as ± around the value


@dataclass(frozen=True)
class Bars:
    """A chart of named values, each a bar to the left or right of zero."""

    title: str
    values: Mapping[str, float]
    ends: tuple[str, str] = ("", "")  # What negative and positive values speak for


@dataclass(frozen=True)
class Trend:
    """A line chart of one number over time, with each point labelled."""

    title: str
    dates: tuple[date, ...]  # The oldest comes first.
    values: tuple[float, ...]  # There is one for each date.
    decimals: int = 1
    levels: Mapping[str, float] = field(default_factory=dict)  # Named lines, such as a cut-off


@dataclass(frozen=True)
class Table:
    """A table of texts. A column that holds only numbers is aligned to the right."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Page:
    """One page of the capture. A report's first page also carries its numbers and checks."""

    title: str
    pictures: tuple[Picture, ...] = ()
    columns: int = 0  # Pictures in a row. With 0, they wrap only if that makes them larger.
    legend: Mapping[Role, str] = field(default_factory=dict)
    charts: tuple[Gauge | Bars | Trend | Table, ...] = ()

    @property
    def is_fused(self) -> bool:
        """Return whether a picture has a backdrop. A late CT adds only such pages to a report."""
        return any(picture.backdrop is not None for picture in self.pictures)
