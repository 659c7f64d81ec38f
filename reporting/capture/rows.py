"""Builds text and charts from rows, so that a column of a page can end after any row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from reporting.capture.canvas import MUTED, RULE, TEXT, Canvas, Font
from reporting.colours import Colour

Paint = Callable[[Canvas, int, int], None]


@dataclass(frozen=True)
class PageRow:
    """A horizontal strip of a page that knows its height and how to draw itself."""

    height: int
    paint: Paint | None = None  # It is called with the row's top left corner. None leaves a gap.
    keep_with_next: bool = False  # A column ends after this row only if it must.
    heading: tuple[PageRow, ...] = ()  # These are repeated if the row starts a new column.


@dataclass(frozen=True)
class TextBox:
    """A text, with its place within a row and its style."""

    text: str
    x: int
    width: int
    font: Font
    colour: Colour = TEXT
    align: float = 0  # 0 is left, 0.5 centred and 1 right.


def text_rows(*parts: TextBox) -> list[PageRow]:
    """Return texts side by side on common baselines, each wrapped to the width of its box."""
    largest = max(part.font for part in parts)

    def row(lines: Sequence[str]) -> PageRow:
        def paint(canvas: Canvas, x: int, y: int) -> None:
            for part, line in zip(parts, lines, strict=True):
                left = x + part.x + part.align * (part.width - part.font.width(line))
                canvas.text(left, y + largest.size - part.font.size, line, part.font, part.colour)

        return PageRow(largest.line_height, paint)

    wrapped = (part.font.wrap(part.text, part.width) for part in parts)
    return kept_together([row(lines) for lines in zip_longest(*wrapped, fillvalue="")])


def paragraph(text: str, width: int, font: Font, colour: Colour = TEXT) -> list[PageRow]:
    """Return one text, wrapped to a width."""
    return text_rows(TextBox(text, 0, width, font, colour))


def horizontal_rule(width: int) -> PageRow:
    """Return a row with a thin line across it."""
    return PageRow(7, lambda canvas, x, y: canvas.box(x, y + 2, width, 1, RULE))


def heading(text: str, width: int, colour: Colour = MUTED) -> list[PageRow]:
    """Return a bold title over a line, or nothing if there is no title."""
    return (
        [*paragraph(text, width, Font(15, bold=True), colour), horizontal_rule(width)]
        if text
        else []
    )


def section(head: Sequence[PageRow], body: Sequence[PageRow]) -> list[PageRow]:
    """Return a heading and its body, or nothing if the body is empty."""
    if not body:
        return []
    repeated = tuple(replace(row, keep_with_next=True) for row in head)
    return [*repeated, *(replace(row, heading=repeated) for row in body), PageRow(14)]


def kept_together(rows: Sequence[PageRow]) -> list[PageRow]:
    """Return the rows, marked so that a column does not end between them."""
    return [*(replace(row, keep_with_next=True) for row in rows[:-1]), *rows[-1:]]


def with_mark(mark: Paint, rows: Sequence[PageRow]) -> list[PageRow]:
    """Return the rows, with `mark` drawn as well from the top left corner of the first."""
    return [PageRow(0, mark, keep_with_next=True), *rows]


def total_height(rows: Sequence[PageRow]) -> int:
    """Return the height of a stack of rows."""
    return sum(row.height for row in rows)


def split_at_height(rows: Sequence[PageRow], room: int) -> tuple[list[PageRow], list[PageRow]]:
    """Return the rows that fit into a column `room` high, and the rest under their heading."""
    used = fitting = best = 0
    for row in rows:
        used += row.height
        if used > room and row.paint:
            break
        fitting += 1
        if not row.keep_with_next:
            best = fitting
    end = best or fitting or 1
    rest = list(rows[end:])
    repeated = rest[0].heading if rest and total_height(rest[0].heading) < room / 4 else ()
    return list(rows[:end]), [*repeated, *rest]


def paint_rows(canvas: Canvas, rows: Sequence[PageRow], x: int, y: int) -> None:
    """Draw rows one under the other, starting at x, y."""
    for row in rows:
        if row.paint:
            row.paint(canvas, x, y)
        y += row.height


def side_by_side(stacks: Sequence[tuple[int, Sequence[PageRow]]], width: int, gap: int) -> PageRow:
    """Return one row in which stacks of rows, each given with its width, stand centred."""

    def paint(canvas: Canvas, x: int, y: int) -> None:
        x += (width + gap - sum(used + gap for used, _ in stacks)) // 2
        for used, rows in stacks:
            paint_rows(canvas, rows, x, y)
            x += used + gap

    return PageRow(max(total_height(rows) for _, rows in stacks), paint)
