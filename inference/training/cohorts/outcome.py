"""A case's outcome: a label as the site spells it, or two-year progression from follow-up."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import multimode

from inference.cells import fold, is_blank, parse_flag, yes_or_no
from inference.errors import InputError
from inference.models.outcomes import OUTCOMES
from inference.tables import Row, Table

HORIZON_MONTHS = 24.0

_MONTHS_IN = {"months": 1.0, "days": 12 / 365.25, "weeks": 84 / 365.25, "years": 12.0}
_TIMES = {
    "progression": ("progression", "time to progression", "ttp"),
    "survival": ("survival", "overall survival", "os"),
    "follow_up": ("follow up", "fu"),
}
_PROGRESSED = ("progressed", "progression", "ttp event", "relapsed", "relapse")
_DIED = ("died", "death", "dead", "os event")

# Each route's positive class, then its negative one
_CLASS_WORDS: Mapping[str, tuple[set[str], set[str]]] = {
    "spine-mr": ({"myeloma", "multiplemyeloma", "mm"}, {"metastasis", "metastases", "met", "mets"}),
    "sinonasal-mr": ({"melanoma", "mucosalmelanoma", "snmm"}, {"lymphoma", "snl"}),
    "lymphoma": ({"progression", "progressed", "relapse"}, {"noprogression", "remission"}),
}


class NoOutcome(Exception):
    """The case has no outcome that can be used; the message says why."""


@dataclass(frozen=True)
class TimeToEvent:
    months: float  # From the scan to the event, or to the last follow-up
    happened: bool


@dataclass(frozen=True)
class Labels:
    """Turns a label, or a reader's call, into 1 or 0."""

    positive: frozenset[str]
    negative: frozenset[str]
    takes_yes_no: bool

    @classmethod
    def of(cls, table: Table, column: str | None, route: str, positive: str | None) -> Labels:
        """`positive` is the site's word for the class that the route's models predict."""
        yes, no = _CLASS_WORDS.get(route, (set(), set()))
        if positive is None:
            return cls(frozenset(yes), frozenset(no), takes_yes_no=True)
        if _word(positive) in no:
            raise InputError(
                f"A model of {route} gives the probability of {OUTCOMES[route].label}. "
                "Name that class with --positive."
            )
        words = [_word(row[column]) for row in table.rows if not is_blank(row[column])]
        if _word(positive) not in words:
            raise InputError(f'No row of {table.path.name} has the label "{positive}".')
        others = [word for word in words if word != _word(positive)]
        negative = frozenset(multimode(others)[:1])
        return cls(frozenset([_word(positive)]), negative, takes_yes_no=False)

    def get(self, text: str) -> int | None:
        word = _word(text)
        if word in self.positive | self.negative:
            return int(word in self.positive)
        flag = yes_or_no(text) if self.takes_yes_no else None
        return None if flag is None else int(flag)

    def parse(self, text: str) -> int:
        label = self.get(text)
        if label is not None:
            return label
        if self.takes_yes_no:
            raise ValueError(
                "is not a known label. Write 1 or 0, or name the positive class with --positive."
            )
        raise ValueError("is a third class. A model tells two classes apart.")


def _word(text: str) -> str:
    """With any sign, which is all that tells 1 from -1, or Aβ+ from Aβ-."""
    sign = "".join(re.findall(r"^[-+]|[-+](?=\)?$)", text.strip().replace("−", "-")))
    return sign + fold(text.removesuffix(".0"))


class FollowUp:
    """The follow-up columns of a table."""

    def __init__(self, table: Table) -> None:
        self.progressed = table.find(*_PROGRESSED)
        self.died = table.find(*_DIED)
        self.times: dict[str, tuple[str, float]] = {}
        for kind, stems in _TIMES.items():
            for unit, months in _MONTHS_IN.items():
                if column := table.find(*(f"{stem} {unit}" for stem in stems)):
                    self.times.setdefault(kind, (column, months))

    @property
    def columns(self) -> list[str]:
        flags = [column for column in (self.progressed, self.died) if column]
        return flags + [column for column, _ in self.times.values()]

    def progression(self, row: Row) -> TimeToEvent | None:
        if not self.times:
            return None
        progressed = row.parse(self.progressed, parse_flag)
        # The length of follow-up is not the time of a progression.
        kinds = ["progression"] if progressed else ["progression", "follow_up", "survival"]
        return self._event(row, progressed, kinds)

    def survival(self, row: Row) -> TimeToEvent | None:
        if not self.times:
            return None
        return self._event(row, row.parse(self.died, parse_flag), ["survival", "follow_up"])

    def _event(self, row: Row, happened: bool | None, kinds: list[str]) -> TimeToEvent | None:
        for column, months in (self.times[kind] for kind in kinds if kind in self.times):
            time = row.value(column)
            if time is not None and time < 0:
                raise InputError(f'{row.place(column)}: "{row[column]}" is before the scan.')
            if time is not None and happened is not None:
                return TimeToEvent(time * months, happened)
        return None

    def progressed_in_two_years(self, row: Row) -> int:
        """With the exclusions of Ferrández et al., doi 10.2967/jnumed.124.268191."""
        progression = self.progression(row)
        if progression is None:
            raise NoOutcome("no follow-up: whether or when it progressed is not given")
        if progression.happened:
            return int(progression.months <= HORIZON_MONTHS)
        # Two years are 730 or 731 days.
        if progression.months >= HORIZON_MONTHS - _MONTHS_IN["days"]:
            return 0
        death = self.survival(row) or TimeToEvent(0.0, bool(row.parse(self.died, parse_flag)))
        if death.happened and death.months < HORIZON_MONTHS:
            raise NoOutcome("died within two years without progression")
        raise NoOutcome("followed for less than two years without progression")
