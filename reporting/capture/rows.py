"""Text and charts are stacks of rows, so that a column can end after any of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from reporting.capture.canvas import MUTED, RULE, TEXT, Canvas, Font
from reporting.colours import Colour

Paint = Callable[[Canvas, int, int], None]


@dataclass(frozen=True)
class PageRow:
    height: int
    paint: Paint | None = None  # Given the top left corner; None is a gap.
    keeps_next: bool = False  # A column does not end here if that can be helped.
    heading: tuple[PageRow, ...] = ()  # Repeated above it when it starts a column


@dataclass(frozen=True)
class Cell:
    text: str
    x: int
    width: int
    font: Font
    colour: Colour = TEXT
    align: float = 0  # 0 is left, 0.5 centred and 1 right.


def cells(*parts: Cell) -> list[PageRow]:
    """Texts side by side, each wrapped to its own width, on common baselines."""
    largest = max(part.font for part in parts)

    def row(lines: Sequence[str]) -> PageRow:
        def paint(canvas: Canvas, x: int, y: int) -> None:
            for part, line in zip(parts, lines, strict=True):
                left = x + part.x + part.align * (part.width - part.font.width(line))
                canvas.text(left, y + largest.size - part.font.size, line, part.font, part.colour)

        return PageRow(largest.line_height, paint)

    wrapped = (part.font.wrap(part.text, part.width) for part in parts)
    return together([row(lines) for lines in zip_longest(*wrapped, fillvalue="")])


def paragraph(text: str, width: int, font: Font, colour: Colour = TEXT) -> list[PageRow]:
    return cells(Cell(text, 0, width, font, colour))


def rule(width: int) -> PageRow:
    return PageRow(7, lambda canvas, x, y: canvas.box(x, y + 2, width, 1, RULE))


def heading(text: str, width: int, colour: Colour = MUTED) -> list[PageRow]:
    return [*paragraph(text, width, Font(15, bold=True), colour), rule(width)] if text else []


def section(head: Sequence[PageRow], body: Sequence[PageRow]) -> list[PageRow]:
    """Nothing, if the body is empty."""
    if not body:
        return []
    repeated = tuple(replace(row, keeps_next=True) for row in head)
    return [*repeated, *(replace(row, heading=repeated) for row in body), PageRow(14)]


def together(rows: Sequence[PageRow]) -> list[PageRow]:
    return [*(replace(row, keeps_next=True) for row in rows[:-1]), *rows[-1:]]


def beside(mark: Paint, rows: Sequence[PageRow]) -> list[PageRow]:
    """The rows, with something more drawn from the corner of the first."""
    return [PageRow(0, mark, keeps_next=True), *rows]


def height(rows: Sequence[PageRow]) -> int:
    return sum(row.height for row in rows)


def split(rows: Sequence[PageRow], room: int) -> tuple[list[PageRow], list[PageRow]]:
    """What goes into a column of that height, and what is left."""
    used = fitting = best = 0
    for row in rows:
        used += row.height
        if used > room and row.paint:
            break
        fitting += 1
        if not row.keeps_next:
            best = fitting
    end = best or fitting or 1
    rest = list(rows[end:])
    repeated = rest[0].heading if rest and height(rest[0].heading) < room / 4 else ()
    return list(rows[:end]), [*repeated, *rest]


def paint_rows(canvas: Canvas, rows: Sequence[PageRow], x: int, y: int) -> None:
    for row in rows:
        if row.paint:
            row.paint(canvas, x, y)
        y += row.height


def side_by_side(stacks: Sequence[tuple[int, Sequence[PageRow]]], width: int, gap: int) -> PageRow:
    """Stacks of rows, each with its width, as one row in the middle of `width`."""

    def paint(canvas: Canvas, x: int, y: int) -> None:
        x += (width + gap - sum(used + gap for used, _ in stacks)) // 2
        for used, rows in stacks:
            paint_rows(canvas, rows, x, y)
            x += used + gap

    return PageRow(max(height(rows) for _, rows in stacks), paint)
