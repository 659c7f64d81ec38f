"""A pipeline's output: what to say, with no word on how it is encoded or drawn."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from inference.errors import UNSPECIFIED
from inference.figures import Page, Role
from inference.imaging.volume import Volume


class Code(NamedTuple):
    """A coded concept. Where a code is None, the report declares a private one."""

    value: str
    scheme: str
    meaning: str


class Unit(StrEnum):
    """UCUM codes."""

    NONE = "1"
    ML = "mL"
    MM = "mm"
    MM2 = "mm2"
    MM3 = "mm3"
    PER_MM = "/mm"
    GRAM = "g"
    MINUTE = "min"
    PERCENT = "%"
    SUV = "g/ml{SUVbw}"
    CENTILOID = "{Centiloid}"


@dataclass(frozen=True)
class Measurement:
    name: str  # Its key in findings.json, with the unit: `tmtv_ml`
    label: str  # What a radiologist reads: `TMTV`
    value: float  # Finite
    unit: Unit = Unit.NONE
    decimals: int = 1
    code: Code | None = None
    derivation: Code | None = None  # Such as maximum or peak
    headline: bool = False  # Drawn large
    shown: bool = True  # False for numbers that stand in a page's table, and for bulk features


@dataclass(frozen=True)
class Conclusion:
    name: str  # Its key in findings.json: `amyloid_status`
    label: str
    text: str
    code: Code | None = None  # Of the answer, such as SCT's "positive"
    headline: bool = False


@dataclass(frozen=True)
class Check:
    label: str
    passed: bool
    detail: str = ""  # The value and its limits; for a failure, also what follows from it


@dataclass(frozen=True)
class Prediction:
    """One bundle's answer."""

    model: str
    version: str
    outcome: str  # What `value` is the probability of
    value: float
    calibrated: bool  # If not, `value` is a score and the report does not call it a probability.
    group: str  # The risk group or class at the bundle's own threshold
    assumption: str = ""
    demonstration: bool = False  # The bundle was trained on synthetic data.
    warnings: tuple[str, ...] = ()  # Such as inputs outside the training range
    contributions: Mapping[str, float] = field(default_factory=dict)  # To the log-odds


@dataclass(frozen=True)
class Segment:
    """One segment of the SEG."""

    label: str
    role: Role
    mask: Volume  # On any grid; an empty one is left out.
    automatic: bool = True


@dataclass(frozen=True)
class Lesion:
    """One measurement group of the SR."""

    name: str
    point_lps: tuple[float, float, float]  # Inside the lesion
    measurements: tuple[Measurement, ...]


@dataclass(frozen=True)
class Findings:
    route: str
    title: str
    source: str = ""  # The key in `Case.volumes` of the series that the SEG and points refer to
    subject: str = ""  # The lesion's name, where each lesion has findings of its own
    reason: str | None = None  # Why there is no number; None when there is.
    measurements: tuple[Measurement, ...] = ()
    conclusions: tuple[Conclusion, ...] = ()
    predictions: tuple[Prediction, ...] = ()
    checks: tuple[Check, ...] = ()
    lesions: tuple[Lesion, ...] = ()
    segments: tuple[Segment, ...] = ()
    pages: tuple[Page, ...] = ()
    provenance: tuple[str, ...] = ()  # Method, SUV basis and the contours used, a line each
    contours_used: tuple[int, ...] = ()  # Places in `Case.contours`; these enter the job's key.
    tabulates_demonstration: bool = False  # A synthetic bundle gave a table, and no prediction.
    reason_code: str = UNSPECIFIED  # The `Decline.code` of `reason`

    @property
    def declined(self) -> bool:
        return self.reason is not None

    @property
    def demonstration(self) -> bool:
        return self.tabulates_demonstration or any(one.demonstration for one in self.predictions)
