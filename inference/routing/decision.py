"""Defines what routing is told about time, and the decisions with which it answers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from inference.errors import UNSPECIFIED
from inference.routing.manifest import Manifest


@dataclass(frozen=True)
class ArrivalTiming:
    """Says how long ago the parts of a study arrived, so that routing needs no clock."""

    idle_s: Mapping[str, float] = field(default_factory=dict)  # By series, since its last instance
    corrected: frozenset[str] = frozenset()  # The series in which instances were replaced
    request_age_s: float | None = None  # Since the newest request
    study_age_days: float | None = None  # From the study's date to its arrival


class Action(StrEnum):
    """Says what is to be done with some series. Only RUN and DECLINE send anything to the PACS."""

    RUN = auto()
    WAIT = auto()
    DECLINE = auto()
    IGNORE = auto()


@dataclass(frozen=True)
class Decision:
    """Says what one route, or none, does with some series of a study, and why."""

    action: Action
    route: str | None
    reason: str
    series_uids: tuple[str, ...]
    slot: str = ""  # Results in one slot supersede each other. Empty where there is no route.
    manifest: Manifest | None = None  # Only RUN and DECLINE have one.
    wait_s: float | None = None  # After this long, the decision may change with no new instance.
    is_incomplete: bool = False  # It declines a series that is not whole.
    code: str = UNSPECIFIED  # The reason code of a decline, as in `Decline.code`
