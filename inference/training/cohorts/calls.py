"""Reads what readers and imaging signs say of each case."""

from __future__ import annotations

import re
from collections.abc import Collection

from inference.tabular.cells import is_number, parse_flag, yes_or_no
from inference.tabular.tables import Sheet, SheetRow
from inference.training.cohorts.labels import Labels, is_minus

_CALL = re.compile(r"(reader|sign)(?![a-z])", re.IGNORECASE)


class Calls:
    """The columns of a table whose headings start with "reader" or "sign"."""

    def __init__(self, table: Sheet, labels: Labels, taken: Collection[str]) -> None:
        self.labels = labels
        self.columns = [
            column
            for column in table.columns
            if _CALL.match(column)
            and column not in taken
            and any(map(self._is_call, table.filled(column)))
        ]
        # Ratings of 1 to 5 are not the classes 1 and 2, and a sign's yes is never a code.
        self.coded_as_labels = {
            column
            for column in self.columns
            if not is_sign(column)
            and all(labels.get(cell) is not None for cell in table.filled(column))
        }

    def of(self, row: SheetRow) -> dict[str, float]:
        """Return each reader's and sign's call as 1 or 0, or as the rating that was given."""
        scores = {column: self._call(row, column) for column in self.columns}
        return {column: float(score) for column, score in scores.items() if score is not None}

    def _call(self, row: SheetRow, column: str) -> float | None:
        """Read one cell, which may be a label, a yes or no, or a rating."""
        text = row[column]
        if is_minus(row, column):
            return 0
        if column in self.coded_as_labels:
            return row.parse(column, self.labels.get)
        if re.search(r"\d", text):
            return row.value(column)
        named = self.labels.get(text) if yes_or_no(text) is None else None
        return row.parse(column, parse_flag) if named is None else named

    def _is_call(self, text: str) -> bool:
        """Return whether a cell could be a call or a rating, and not a reader's name."""
        return is_number(text) or yes_or_no(text) is not None or self.labels.get(text) is not None


def is_sign(heading: str) -> bool:
    """Return whether a column holds an imaging sign, and not a reader's call."""
    return heading.lower().startswith("sign")
