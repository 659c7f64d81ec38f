"""Lays out gauges, bar charts, line charts and tables as rows of a page."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise, zip_longest
from math import isfinite

from inference.figures import Bars, Gauge, Role, Table, Trend
from reporting.capture.canvas import BACKGROUND, MUTED, PANEL, RULE, TEXT, WHITE, Canvas, Font
from reporting.capture.rows import (
    PageRow,
    TextBox,
    heading,
    horizontal_rule,
    kept_together,
    section,
    text_rows,
    with_mark,
)
from reporting.colours import ROLE_COLOURS
from reporting.strings import number

Chart = Gauge | Bars | Trend | Table

_FONT = Font(15)
_GAP = 16
_BAND = 18
_MOST_COLUMNS = 11
_PLOT_HEIGHT, _PLOT_MARGIN = 110, 44  # Of a line chart. The margin leaves room for its labels.
_NUMERIC = re.compile(r"[<>≤≥±+−–-]? ?(\d|$)")
_LOW, _HIGH = ROLE_COLOURS[Role.SET_ASIDE], ROLE_COLOURS[Role.LESION]
_MIDDLE = (150, 156, 166)


def chart_rows(chart: Chart, width: int) -> list[PageRow]:
    """Return the rows that draw a chart at the given width."""
    if isinstance(chart, Gauge):
        return _gauge_rows(chart, width)
    if isinstance(chart, Trend):
        return trend_rows(chart, width)
    return _bar_rows(chart, width) if isinstance(chart, Bars) else _table_rows(chart, width)


def fits_width(chart: Chart, width: int) -> bool:
    """Return whether a chart can be drawn at this width without cramping its texts."""
    if isinstance(chart, Table):
        return sum(_natural_widths(_columns(chart))) - _GAP <= width
    return not isinstance(chart, Bars) or _names_width(chart) <= width // 2


def _gauge_rows(gauge: Gauge, width: int) -> list[PageRow]:
    """Return a bar of coloured zones, with a marker at the value and labels underneath."""
    if not isfinite(gauge.value):
        return []

    def at(value: float) -> int:
        share = (value - gauge.low) / (gauge.high - gauge.low)
        return round(min(max(share, 0), 1) * (width - 1))

    centred = partial(_centred, width)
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
        *text_rows(centred(reading, at(gauge.value), Font(19, bold=True))),
        PageRow(_BAND + 16, paint),
        *_staggered_labels(ticks),
        *_staggered_labels(names),
    ]
    return section(heading(gauge.label, width), kept_together(body))


def _centred(width: int, text: str, centre: int, font: Font) -> TextBox:
    """Return a text that is centred on a point, as far as it then stays within `width`."""
    needed = min(font.width(text), width)
    return TextBox(text, min(max(centre - needed // 2, 0), width - needed), needed, font)


def trend_rows(trend: Trend, width: int, height: int = _PLOT_HEIGHT) -> list[PageRow]:
    """Return a line through the values on an axis that includes zero, with the dates underneath."""
    points = [pair for pair in zip(trend.dates, trend.values, strict=True) if isfinite(pair[1])]
    if not points:
        return []
    first_day, days = trend.dates[0], (trend.dates[-1] - trend.dates[0]).days or 1
    levels = {f"{name} {level:g}": level for name, level in trend.levels.items()}
    start = max(map(_FONT.width, levels), default=0) + _PLOT_MARGIN  # Clear of the levels' names
    length = width - start - _PLOT_MARGIN
    lefts = [start + length * (day - first_day).days // days for day, _ in points]
    heights = (0, *trend.levels.values(), *(value for _, value in points))
    low, span = min(heights), max(heights) - min(heights) or 1
    headroom = _FONT.line_height + 8

    def paint(canvas: Canvas, x: int, y: int) -> None:
        def down(value: float) -> float:
            return y + height - 6 - (value - low) / span * (height - 6 - headroom)

        for name, level in {"": 0, **levels}.items():
            canvas.box(x, down(level), width, 1, RULE)
            canvas.text(x, down(level) - _FONT.line_height, name, _FONT, MUTED)
        dots = [(x + left, down(value)) for left, (_, value) in zip(lefts, points, strict=True)]
        canvas.draw.line(dots, _HIGH, 2)
        for (across, top), (_, value) in zip(dots, points, strict=True):
            canvas.box(across - 4, top - 4, 9, 9, WHITE, radius=4)
            text = number(value, trend.decimals)
            canvas.text(across - _FONT.width(text) / 2, top - headroom, text, _FONT)

    dates = [
        _centred(width, f"{day}", at, _FONT) for at, (day, _) in zip(lefts, points, strict=True)
    ]
    body = [PageRow(height, paint), *_staggered_labels(dates)]
    return section(heading(trend.title, width), kept_together(body))


def _staggered_labels(labels: Sequence[TextBox]) -> list[PageRow]:
    """Return labels along a line. One that would touch its neighbour moves to a lower line."""
    lines: list[list[TextBox]] = []
    for label in labels:
        free = (line for line in lines if line[-1].x + line[-1].width + 6 <= label.x)
        if line := next(free, None):
            line.append(label)
        else:
            lines.append([label])
    return [row for line in lines for row in text_rows(*line)]


def _names_width(bars: Bars) -> int:
    """Return the width of a bar chart's longest name."""
    return max(map(_FONT.width, bars.values), default=0)


def _bar_rows(bars: Bars, width: int) -> list[PageRow]:
    """Return a row for each value, with its name, its number and a bar from zero."""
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
        text = text_rows(
            TextBox(name, 0, names_width, _FONT),
            TextBox(texts[name], names_width + _GAP, values_width, _FONT, align=1),
        )
        body += [*with_mark(partial(paint, value), text), PageRow(3)]
    head = heading(bars.title, width)
    if any(bars.ends):
        head += text_rows(
            TextBox(f"◀ {bars.ends[0]}", 0, start + half - 6, _FONT, _LOW, align=1),
            TextBox(f"{bars.ends[1]} ▶", start + half + 6, half - 6, _FONT, _HIGH),
        )
    return section(head, body)


def _columns(table: Table) -> list[tuple[str, ...]]:
    """Return the texts of a table by column, each starting with its header."""
    return list(zip_longest(table.header, *table.rows, fillvalue=""))


def _natural_widths(columns: Sequence[Sequence[str]]) -> list[int]:
    """Return each column's width if only its header may wrap, with the gap that follows it."""
    return [
        max(map(_FONT.width, (*column[0].split(), *column[1:])), default=0) + _GAP
        for column in columns
    ]


def _column_widths(columns: Sequence[Sequence[str]], width: int) -> list[int]:
    """Share `width` among columns. The widest shrink first, and spare room goes to the headers."""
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


def _table_rows(table: Table, width: int) -> list[PageRow]:
    """Return a table's rows. One with many columns is split into parts that repeat the first."""
    columns = _columns(table)
    starts = range(1, max(len(columns), 2), _MOST_COLUMNS) if columns else ()
    parts = ([columns[0], *columns[start : start + _MOST_COLUMNS]] for start in starts)
    return [row for part in parts for row in _table_part_rows(table.title, part, width)]


def _table_part_rows(title: str, columns: Sequence[Sequence[str]], width: int) -> list[PageRow]:
    """Return the title, header and body of a table whose columns all fit side by side."""
    widths = _column_widths(columns, width)
    lefts = [0, *accumulate(widths)]
    aligns = [0, *(all(map(_NUMERIC.match, column[1:])) for column in columns[1:])]

    def line(texts: Sequence[str], is_header: bool = False) -> list[PageRow]:
        places = zip(texts, lefts, widths, aligns, strict=False)
        colour = MUTED if is_header else TEXT
        return text_rows(
            *(TextBox(t, x, w - _GAP, _FONT, colour, align) for t, x, w, align in places)
        )

    header, *rows = zip(*columns, strict=True)
    divider = PageRow(3, lambda canvas, x, y: canvas.box(x, y + 1, width, 1, PANEL))
    head = heading(title, width)
    if any(header):
        head += [*line(header, is_header=True), horizontal_rule(width)]
    return section(head, [row for texts in rows for row in kept_together([*line(texts), divider])])
