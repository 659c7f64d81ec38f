"""Each row's label, and what readers and imaging signs say of it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from inference.errors import InputError
from inference.models.bundle import Outcome
from inference.pipeline import RouteOutcome
from inference.tabular.cells import is_blank, is_number, parse_flag, yes_or_no
from inference.tabular.tables import Sheet, SheetRow
from inference.text.words import compact
from inference.training.cohorts.outcome import FollowUp, Labels, NoOutcome

LABEL_HEADINGS = ("label", "outcome", "target", "class", "diagnosis")

_CALL = re.compile(r"(reader|sign)(?![a-z])", re.IGNORECASE)


class Answers:
    """Reads each row's outcome, and the calls of readers and imaging signs."""

    def __init__(
        self,
        table: Sheet,
        roles: Mapping[str, str],
        route: RouteOutcome | None,
        outcome: Outcome | None,
        positive: str | None,
        label_was_named: bool,
    ) -> None:
        self.table = table
        self.follow_up = FollowUp(table)
        self.column = self._label_column(roles.get("label"), route, label_was_named, positive)
        self.labels = Labels.of(table, self.column, route, outcome, positive)
        self.is_positive_named = positive is not None
        self.meaning = outcome.label if outcome else "the positive class"
        self.callers = [
            column
            for column in table.columns
            if _CALL.match(column)
            and column not in roles.values()
            # A column "reader" may hold names.
            and any(map(self._is_call, self._filled(column)))
        ]
        # Ratings of 1 to 5 are not the classes 1 and 2, and a sign's yes is never a code.
        self.coded_as_labels = {
            column
            for column in self.callers
            if not is_sign(column)
            and all(self.labels.get(cell) is not None for cell in self._filled(column))
        }
        self.with_plus = {c for c in (*self.callers, self.column) if "+" in self._filled(c)}

    def label(self, row: SheetRow) -> int:
        """Return 1 for the positive class and 0 for the negative. Raises `NoOutcome`."""
        if self.column is None:
            return self.follow_up.progressed_in_two_years(row)
        label = 0 if self._is_minus(row, self.column) else row.parse(self.column, self._class)
        if label is None:
            raise NoOutcome("no label")
        return label

    def calls(self, row: SheetRow) -> dict[str, float]:
        """Return each reader's and sign's call as 1 or 0, or as the rating that was given."""
        scores = {column: self._call(row, column) for column in self.callers}
        return {column: float(score) for column, score in scores.items() if score is not None}

    def _label_column(
        self, column: str | None, route: RouteOutcome | None, was_named: bool, positive: str | None
    ) -> str | None:
        """Return the column of labels, or None if the label comes from the follow-up."""
        is_stated = was_named or compact(column or "") == "label"
        progressed, name = self.follow_up.progressed, self.table.path.name
        if route and route.horizon_months and progressed and self.follow_up.times:
            # "Progressed" alone, beside its time, may have come after more than two years.
            if is_stated and column != progressed:
                return column
            if positive is not None and yes_or_no(positive) is not True:
                raise InputError(f'{name}: write yes or no under "{progressed}", not --positive.')
            return None
        if column is None:
            raise InputError(
                f"{name} has no outcome. Name its column with --label, or for a prognosis give the "
                'columns "progressed" and "progression_months".'
            )
        found = [] if is_stated else [*filter(None, map(self.table.find, LABEL_HEADINGS))]
        if len(found) > 1:
            raise InputError(f'{name} has "{found[0]}" and "{found[1]}". Name one with --label.')
        return column

    def _class(self, text: str) -> int:
        """Read a label as 1 or 0, and refuse one that names neither class."""
        if (label := self.labels.get(text)) is not None:
            return label
        if self.is_positive_named:
            raise ValueError("is a third class. A model tells two classes apart.")
        raise ValueError(f"may be either class. Name the label of {self.meaning} with --positive.")

    def _call(self, row: SheetRow, column: str) -> float | None:
        """Read one reader's or sign's cell, which may be a label, a yes or no, or a rating."""
        text = row[column]
        if self._is_minus(row, column):
            return 0
        if column in self.coded_as_labels:
            return row.parse(column, self._class)
        if re.search(r"\d", text):
            return row.value(column)
        named = self.labels.get(text) if yes_or_no(text) is None else None
        return row.parse(column, parse_flag) if named is None else named

    def _filled(self, column: str | None) -> list[str]:
        """Return the cells of a column that are not blank."""
        cells = (row[column] for row in self.table.rows if not row.fault)
        return [cell for cell in cells if not is_blank(cell)]

    def _is_call(self, text: str) -> bool:
        """Return whether a cell could be a call or a rating, and not a reader's name."""
        return is_number(text) or yes_or_no(text) is not None or self.labels.get(text) is not None

    def _is_minus(self, row: SheetRow, column: str) -> bool:
        """Return whether a cell is a minus in a column of plus signs. Elsewhere it is a blank."""
        return column in self.with_plus and row[column] in ("-", "–", "−")


def is_sign(heading: str) -> bool:
    """Return whether a column holds an imaging sign, and not a reader's call."""
    return heading.lower().startswith("sign")
