"""A case's outcome: a label as the site spells it, or two-year progression from follow-up."""

from __future__ import annotations

import re
from dataclasses import dataclass
from statistics import multimode

from inference.errors import InputError
from inference.models.bundle import Outcome
from inference.pipeline import RouteOutcome
from inference.tabular.cells import is_blank, parse_flag, yes_or_no
from inference.tabular.tables import Sheet, SheetRow
from inference.text.words import compact, split_words

HORIZON_MONTHS = 24.0

_MONTHS_IN = {"months": 1.0, "days": 12 / 365.25, "weeks": 84 / 365.25, "years": 12.0}
_TIMES = {
    "progression": ("progression", "time to progression", "ttp"),
    "survival": ("survival", "overall survival", "os"),
    "follow_up": ("follow up", "fu"),
}
_PROGRESSED = ("progressed", "progression", "ttp event", "relapsed", "relapse")
_DIED = ("died", "death", "dead", "os event")

# A yes under a heading with one of these may well be the negative class.
_OPPOSITE = {"free", "no", "non", "not", "without", "neg", "negative", "normal", "alive"}
_OPPOSITE |= {"pfs", "efs", "cr", "responder", "response", "censored"}


class NoOutcome(Exception):
    """The case has no outcome that can be used; the message says why."""


@dataclass(frozen=True)
class TimeToEvent:
    """How long a case was followed, and whether the event ended that time."""

    months: float  # From the scan to the event, or to the last follow-up
    happened: bool


@dataclass(frozen=True)
class Labels:
    """Turns a label, or a reader's call, into 1 or 0."""

    positive: frozenset[str]
    negative: frozenset[str]
    takes_yes_no: bool

    @classmethod
    def of(
        cls,
        table: Sheet,
        column: str | None,
        route: RouteOutcome | None,
        outcome: Outcome | None,
        positive: str | None,
    ) -> Labels:
        """Work out which of a table's words stand for each class.

        `positive` is the site's word for the class whose probability the model gives.
        """
        yes, no = _class_words(route, outcome)
        if positive is None:
            return cls(yes, no, not _is_yes_in_doubt(column or "", route, yes, no))
        if outcome and _word(positive) in no:
            raise InputError(
                f"The model gives the probability of {outcome.label}. "
                "Name that class with --positive."
            )
        given = [_word(row[column]) for row in table.rows if not is_blank(row[column])]
        if _word(positive) not in given:
            raise InputError(f'No row of {table.path.name} has the label "{positive}".')
        negative = frozenset(multimode(word for word in given if word != _word(positive))[:1])
        return cls((yes | {_word(positive)}) - negative, no | negative, takes_yes_no=False)

    def get(self, text: str) -> int | None:
        """Return 1 or 0 for a word that names a class, and None for any other."""
        word = _word(text)
        if word in self.positive | self.negative:
            return int(word in self.positive)
        flag = yes_or_no(text) if self.takes_yes_no else None
        return None if flag is None else int(flag)


def _declared_words(route: RouteOutcome | None) -> tuple[frozenset[str], frozenset[str]]:
    """Return the words for the positive and the negative class of a route's own outcome."""
    yes, no = (route.positive_words, route.negative_words) if route else ((), ())
    return frozenset(map(_word, yes)), frozenset(map(_word, no))


def _class_words(
    route: RouteOutcome | None, outcome: Outcome | None
) -> tuple[frozenset[str], frozenset[str]]:
    """Return the words for a model's positive and negative class, which may be its own."""
    yes, no = _declared_words(route)
    if outcome is None or (route and not route.is_differential) or _word(outcome.positive) in yes:
        return yes, no
    if _word(outcome.positive) in no:
        return no, yes
    return frozenset([_word(outcome.positive)]), frozenset([_word(outcome.negative)])


def _is_yes_in_doubt(
    heading: str, route: RouteOutcome | None, yes: frozenset[str], no: frozenset[str]
) -> bool:
    """Return whether a yes could mean the negative class, as under the heading "metastasis"."""
    named = set(split_words(heading))
    if named & {"yes", "pos", "positive"}:  # "Progression (yes/no)"
        named -= {"no", "neg", "negative"}
    if named & (_OPPOSITE | no) or re.search(r"0(yes|pos)", compact(heading)):
        return True
    usual = _declared_words(route)[0]
    return bool(usual) and yes != usual and not named & yes


def _word(text: str) -> str:
    """Return a label without case or punctuation, but with the sign that tells Aβ+ from Aβ-."""
    sign = "".join(re.findall(r"^[-+]|[-+](?=\)?$)", text.strip().replace("−", "-")))
    return sign + compact(text.removesuffix(".0"))


class FollowUp:
    """The follow-up columns of a table."""

    def __init__(self, table: Sheet) -> None:
        self.progressed = table.find(*_PROGRESSED)
        self.died = table.find(*_DIED)
        self.times: dict[str, tuple[str, float]] = {}
        for kind, stems in _TIMES.items():
            for unit, months in _MONTHS_IN.items():
                if column := table.find(*(f"{stem} {unit}" for stem in stems)):
                    self.times.setdefault(kind, (column, months))

    def progression(self, row: SheetRow) -> TimeToEvent | None:
        """Return a row's time to progression, or None if it is not known."""
        if not self.times:
            return None
        progressed = row.parse(self.progressed, parse_flag)
        # The length of follow-up is not the time of a progression.
        kinds = ["progression"] if progressed else ["progression", "follow_up", "survival"]
        return self._event(row, progressed, kinds)

    def survival(self, row: SheetRow) -> TimeToEvent | None:
        """Return a row's time to death, or None if it is not known."""
        if not self.times:
            return None
        return self._event(row, row.parse(self.died, parse_flag), ["survival", "follow_up"])

    def _event(self, row: SheetRow, happened: bool | None, kinds: list[str]) -> TimeToEvent | None:
        """Return the time in the first filled column of these kinds, in months."""
        for column, months in (self.times[kind] for kind in kinds if kind in self.times):
            time = row.value(column)
            if time is not None and time < 0:
                raise InputError(f'{row.place(column)}: "{row[column]}" is before the scan.')
            if time is not None and happened is not None:
                return TimeToEvent(time * months, happened)
        return None

    def progressed_in_two_years(self, row: SheetRow) -> int:
        """Return the label, with the exclusions of doi 10.2967/jnumed.124.268191."""
        progression = self.progression(row)
        if progression is None:
            raise NoOutcome('no follow-up: it needs "progressed" and "progression_months"')
        if progression.happened:
            return int(progression.months <= HORIZON_MONTHS)
        # Two years are 730 or 731 days.
        if progression.months >= HORIZON_MONTHS - _MONTHS_IN["days"]:
            return 0
        death = self.survival(row) or TimeToEvent(0.0, bool(row.parse(self.died, parse_flag)))
        if death.happened and death.months < HORIZON_MONTHS:
            raise NoOutcome("died within two years without progression")
        raise NoOutcome("followed for less than two years without progression")
