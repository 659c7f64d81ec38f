"""Gauges, bars and tables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise, zip_longest
from math import isfinite

from inference.figures import Bars, Gauge, Role, Table
from reporting.capture.canvas import BACKGROUND, MUTED, PANEL, TEXT, WHITE, Canvas, Font
from reporting.capture.rows import Cell, PageRow, beside, cells, heading, rule, section, together
from reporting.colours import ROLE_COLOURS
from reporting.strings import number

Chart = Gauge | Bars | Table

_FONT = Font(15)
_GAP = 16
_BAND = 18
_MOST_COLUMNS = 11
_NUMERIC = re.compile(r"[<>≤≥±+−–-]? ?(\d|$)")
_LOW, _HIGH = ROLE_COLOURS[Role.SET_ASIDE], ROLE_COLOURS[Role.LESION]
_MIDDLE = (150, 156, 166)


def chart_rows(chart: Chart, width: int) -> list[PageRow]:
    if isinstance(chart, Gauge):
        return _gauge(chart, width)
    return _bars(chart, width) if isinstance(chart, Bars) else _table(chart, width)


def fits(chart: Chart, width: int) -> bool:
    """Whether it reads well at that width."""
    if isinstance(chart, Table):
        return sum(_natural_widths(_columns(chart))) - _GAP <= width
    return isinstance(chart, Gauge) or _names_width(chart) <= width // 2


def _gauge(gauge: Gauge, width: int) -> list[PageRow]:
    if not isfinite(gauge.value):
        return []

    def at(value: float) -> int:
        share = (value - gauge.low) / (gauge.high - gauge.low)
        return round(min(max(share, 0), 1) * (width - 1))

    def centred(text: str, centre: int, font: Font) -> Cell:
        needed = min(font.width(text), width)
        return Cell(text, min(max(centre - needed // 2, 0), width - needed), needed, font)

    marks = (gauge.low, *gauge.cutoffs, gauge.high)
    zones = list(pairwise(map(at, marks)))
    colours = [_LOW, *[_MIDDLE] * (len(zones) - 2), _HIGH]

    def paint(canvas: Canvas, x: int, y: int) -> None:
        for (left, right), colour in zip(zones, colours, strict=False):
            canvas.box(x + left + 1, y + 12, right - left - 1, _BAND, colour)
        point = x + at(gauge.value)
        left, right = x + at(gauge.value - gauge.margin), x + at(gauge.value + gauge.margin)
        canvas.box(left - 2, y + 16, right - left + 5, 10, BACKGROUND)
        canvas.box(left, y + 18, right - left + 1, 6, WHITE)
        canvas.box(point - 3, y + 10, 7, _BAND + 4, BACKGROUND)
        canvas.box(point - 1, y + 8, 3, _BAND + 6, WHITE)
        canvas.draw.polygon([(point - 8, y), (point + 8, y), (point, y + 12)], WHITE)

    reading = number(gauge.value, 0 if gauge.high - gauge.low >= 50 else 2)
    reading += f" ± {gauge.margin:.3g}" if gauge.margin else ""
    ticks = [centred(f"{mark:g}", at(mark), _FONT) for mark in marks]
    names = [
        centred(name, (left + right) // 2, _FONT)
        for name, (left, right) in zip(gauge.zones, zones, strict=False)
    ]
    body = [
        *cells(centred(reading, at(gauge.value), Font(19, bold=True))),
        PageRow(_BAND + 16, paint),
        *_staggered(ticks),
        *_staggered(names),
    ]
    return section(heading(gauge.label, width), together(body))


def _staggered(labels: Sequence[Cell]) -> list[PageRow]:
    """Labels along a line; one that would touch its neighbour drops to a further line."""
    lines: list[list[Cell]] = []
    for label in labels:
        free = (line for line in lines if line[-1].x + line[-1].width + 6 <= label.x)
        if line := next(free, None):
            line.append(label)
        else:
            lines.append([label])
    return [row for line in lines for row in cells(*line)]


def _names_width(bars: Bars) -> int:
    return max(map(_FONT.width, bars.values), default=0)


def _bars(bars: Bars, width: int) -> list[PageRow]:
    values = {name: value for name, value in bars.values.items() if isfinite(value)}
    texts = {name: f"{value:+z.2f}" for name, value in values.items()}
    names_width = min(_names_width(bars), width // 2)
    values_width = min(max(map(_FONT.width, texts.values()), default=0), width // 4)
    start = names_width + values_width + 2 * _GAP
    half = (width - start) // 2
    per_unit = half / (max(map(abs, values.values()), default=0) or 1)

    def paint(value: float, canvas: Canvas, x: int, y: int) -> None:
        zero, length = x + start + half, abs(value) * per_unit
        left, colour = (zero, _HIGH) if value > 0 else (zero - length, _LOW)
        canvas.box(left, y + 3, length, _FONT.line_height - 5, colour)
        canvas.box(zero, y - 1, 1, _FONT.line_height + 3, TEXT)

    body = []
    for name, value in values.items():
        text = cells(
            Cell(name, 0, names_width, _FONT),
            Cell(texts[name], names_width + _GAP, values_width, _FONT, align=1),
        )
        body += [*beside(partial(paint, value), text), PageRow(3)]
    head = heading(bars.title, width)
    if any(bars.ends):
        head += cells(
            Cell(f"◀ {bars.ends[0]}", 0, start + half - 6, _FONT, _LOW, align=1),
            Cell(f"{bars.ends[1]} ▶", start + half + 6, half - 6, _FONT, _HIGH),
        )
    return section(head, body)


def _columns(table: Table) -> list[tuple[str, ...]]:
    return list(zip_longest(table.header, *table.rows, fillvalue=""))


def _natural_widths(columns: Sequence[Sequence[str]]) -> list[int]:
    """Headers may wrap between words; the cells under them should not have to."""
    return [
        max(map(_FONT.width, (*column[0].split(), *column[1:])), default=0) + _GAP
        for column in columns
    ]


def _widths(columns: Sequence[Sequence[str]], width: int) -> list[int]:
    """Widths with their gaps. The widest columns give way first, and headers get what is spare."""
    widths, room = _natural_widths(columns), width + _GAP
    cap = max(widths)
    while sum(min(each, cap) for each in widths) > room:
        cap -= max(1, cap // 50)
    widths = [min(each, cap) for each in widths]
    for place, column in enumerate(columns):
        wanted = _FONT.width(column[0]) + _GAP - widths[place]
        if 0 < wanted <= room - sum(widths):
            widths[place] += wanted
    spare = (room - sum(widths)) // len(widths)
    return [each + spare for each in widths]


def _table(table: Table, width: int) -> list[PageRow]:
    columns = _columns(table)
    # A table with too many columns is set in parts, each with the first column.
    starts = range(1, max(len(columns), 2), _MOST_COLUMNS) if columns else ()
    parts = ([columns[0], *columns[start : start + _MOST_COLUMNS]] for start in starts)
    return [row for part in parts for row in _table_part(table.title, part, width)]


def _table_part(title: str, columns: Sequence[Sequence[str]], width: int) -> list[PageRow]:
    widths = _widths(columns, width)
    lefts = [0, *accumulate(widths)]
    aligns = [0, *(all(map(_NUMERIC.match, column[1:])) for column in columns[1:])]

    def line(texts: Sequence[str], is_header: bool = False) -> list[PageRow]:
        places = zip(texts, lefts, widths, aligns, strict=False)
        colour = MUTED if is_header else TEXT
        return cells(*(Cell(t, x, w - _GAP, _FONT, colour, align) for t, x, w, align in places))

    header, *rows = zip(*columns, strict=True)
    divider = PageRow(3, lambda canvas, x, y: canvas.box(x, y + 1, width, 1, PANEL))
    head = heading(title, width)
    if any(header):
        head += [*line(header, is_header=True), rule(width)]
    return section(head, [row for texts in rows for row in together([*line(texts), divider])])
