"""What a capture shows. Pipelines describe pages; `reporting` lays them out and draws them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np


class Role(StrEnum):
    """What a region means. Each has one colour, in the capture and in the SEG."""

    LESION = "lesion"
    SET_ASIDE = "set aside"
    DOUBTFUL = "doubtful"
    REFERENCE = "reference"
    OTHER = "other"


class Palette(StrEnum):
    GREY = "grey"
    INVERTED = "inverted"
    HOT = "hot"


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    palette: Palette = Palette.GREY
    label: str = ""  # With a label, the page shows the scale as a bar.


@dataclass(frozen=True)
class Outline:
    mask: np.ndarray  # Of the picture's shape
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
    spacing_mm: tuple[float, float]  # Between rows, between columns
    scale: Scale
    caption: str = ""
    letters: str = ""  # The directions at the left, right, top and bottom edges: `RLHF`
    outlines: tuple[Outline, ...] = ()
    tags: tuple[Tag, ...] = ()
    backdrop: np.ndarray | None = None  # Same shape, in [0, 1]; `pixels` is fused over it.


@dataclass(frozen=True)
class Gauge:
    """A value on a bar that `cutoffs` divides into named zones."""

    label: str
    value: float
    low: float
    high: float
    cutoffs: tuple[float, ...]
    zones: tuple[str, ...]
    margin: float = 0.0  # Drawn as ± around the value


@dataclass(frozen=True)
class Bars:
    """Signed values about zero."""

    title: str
    values: Mapping[str, float]
    ends: tuple[str, str] = ("", "")  # What negative and positive values speak for


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Page:
    """One capture. The first page of some findings also carries their numbers and checks."""

    title: str
    pictures: tuple[Picture, ...] = ()
    columns: int = 0  # Pictures in a row; 0 is all. A single row wraps if they gain by it.
    legend: Mapping[Role, str] = field(default_factory=dict)
    charts: tuple[Gauge | Bars | Table, ...] = ()

    @property
    def is_fused(self) -> bool:
        """Only these pages are sent when the CT comes after the report."""
        return any(picture.backdrop is not None for picture in self.pictures)
