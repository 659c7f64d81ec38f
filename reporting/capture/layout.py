"""Decides where everything on a page goes.

A sheet is one image of the capture. It has three columns, of which the pictures take two or all.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from inference.figures import Gauge, Page, Trend
from inference.findings import Findings
from reporting.capture import notes
from reporting.capture.charts import Chart, chart_rows, fits_width, trend_rows
from reporting.capture.gallery import gallery_rows
from reporting.capture.rows import PageRow, side_by_side, split_at_height, total_height

GUTTER = 26  # These widths, and all other sizes on a page, are in pixels.
NARROW = 500
WIDE = 2 * NARROW + GUTTER
FULL = 3 * NARROW + 2 * GUTTER
HALF = (FULL - GUTTER) // 2

_TYPE_SIZES = (17, 15)  # The smaller one is used if it saves a sheet.
_NEARLY_AS_LARGE = 0.93  # Pictures may shrink to this share for the sake of larger type.
_PICTURES_SHARE = 0.58  # Charts always leave the pictures this share of the height.
_LONE_TREND_SHARE = 0.75  # Of the height, for a line chart that has a page to itself


@dataclass(frozen=True)
class Column:
    """A stack of rows, and how far from the sheet's left margin it stands."""

    x: int
    rows: Sequence[PageRow]


Sheet = list[Column]


@dataclass(frozen=True)
class _ChartRows:
    """A chart, laid out on demand for one column and for two."""

    chart: Chart

    @cached_property
    def narrow(self) -> list[PageRow] | None:
        """Return its rows for one column, or None if it needs more width."""
        return chart_rows(self.chart, NARROW) if fits_width(self.chart, NARROW) else None

    @cached_property
    def wide(self) -> list[PageRow]:
        """Return its rows for two columns."""
        return chart_rows(self.chart, WIDE)


def lay_out(page: Page, findings: Findings | None, room: int) -> list[Sheet]:
    """Return the sheets, each `room` high, that hold a page and the numbers of any `findings`."""
    if findings and findings.declined:
        return [[Column((FULL - WIDE) // 2, rows)] for rows in _decline_columns(findings, room)]
    match page.charts:
        case [Trend() as trend] if not (page.pictures or findings):
            return [[Column(0, trend_rows(trend, FULL, int(room * _LONE_TREND_SHARE)))]]
    blocks = [_ChartRows(chart) for chart in page.charts]
    if not page.pictures:
        results = notes.result_rows(findings, NARROW, _TYPE_SIZES[0]) if findings else []
        method = notes.method_rows(findings, NARROW, _TYPE_SIZES[0]) if findings else []
        return list(_sheets_without_pictures([*results, *method], blocks, room)) or [[]]
    if not findings:
        sheets, _ = _arrange_with_pictures(page, blocks, [], [], [], room)
        halves = _in_halves(page, room) if len(sheets) > 1 else None
        return [halves] if halves else sheets

    options = []
    for size in _TYPE_SIZES:
        results = notes.result_rows(findings, NARROW, size)
        options.append(
            _arrange_with_pictures(
                page, blocks, results, notes.method_rows(findings, NARROW, size), [], room
            )
        )
        footnote = notes.method_rows(findings, WIDE, size)
        if total_height(footnote) <= room * (1 - _PICTURES_SHARE):
            options.append(_arrange_with_pictures(page, blocks, results, [], footnote, room))
    # Of the options with the fewest sheets, take the first whose pictures are nearly the largest.
    fewest = min(len(sheets) for sheets, _ in options)
    options = [option for option in options if len(option[0]) == fewest]
    largest = max(pictures for _, pictures in options)
    return next(sheets for sheets, pictures in options if pictures >= _NEARLY_AS_LARGE * largest)


def _arrange_with_pictures(
    page: Page,
    blocks: Sequence[_ChartRows],
    results: Sequence[PageRow],
    method: Sequence[PageRow],
    footnote: Sequence[PageRow],
    room: int,
) -> tuple[list[Sheet], int]:
    """Return the sheets of a page that has pictures, and the height that the pictures get.

    `results` and `method` go into the right column, and `footnote` under the pictures. Each chart
    goes into the first of these two places that has room, or else onto a further sheet.
    """
    side, others = list(results), []
    # A gauge reads best at full width, unless other charts need that place.
    has_wide = any(block.narrow is None for block in blocks)
    for block in blocks:
        rows = None if isinstance(block.chart, Gauge) and not has_wide else block.narrow
        if rows and total_height([*side, *rows, *method]) <= room:
            side += rows
        else:
            others.append(block)
    side += method

    width = WIDE if side or footnote else FULL
    least = total_height(gallery_rows(page, width, int(room * _PICTURES_SHARE)))
    beneath, others = _charts_beneath(others, width, room - least - total_height(footnote))
    beneath += footnote
    pictures = gallery_rows(page, width, room - total_height(beneath))
    first, *more = _into_columns([*pictures, *beneath], room)
    side, rest = split_at_height(side, room)
    sheets = [[Column(0, first), Column(WIDE + GUTTER, side)], *([Column(0, m)] for m in more)]
    return [*sheets, *_sheets_without_pictures(rest, others, room)], total_height(pictures)


def _in_halves(page: Page, room: int) -> Sheet | None:
    """Return a sheet with the pictures in one half and the charts in the other, if they fit."""
    if not all(fits_width(chart, HALF) for chart in page.charts):
        return None
    charts = [row for chart in page.charts for row in chart_rows(chart, HALF)]
    sheet = [Column(0, gallery_rows(page, HALF, room)), Column(HALF + GUTTER, charts)]
    return sheet if all(total_height(column.rows) <= room for column in sheet) else None


def _decline_columns(findings: Findings, room: int) -> Iterator[list[PageRow]]:
    """Yield the reason for a decline, placed a little above the middle of the sheet."""
    rows = notes.decline_rows(findings, WIDE)
    return _into_columns([PageRow(max(room - total_height(rows), 0) // 3), *rows], room)


def _charts_beneath(
    blocks: Sequence[_ChartRows], width: int, room: int
) -> tuple[list[PageRow], list[_ChartRows]]:
    """Return the rows of the charts that fit under the pictures, and the charts that don't."""
    rows: list[PageRow] = []
    waiting, left_over = list(blocks), []
    while waiting:
        pair = [(NARROW, block.narrow) for block in waiting[:2] if block.narrow]
        if (
            len(pair) == 2
            and total_height([*rows, row := side_by_side(pair, width, GUTTER)]) <= room
        ):
            rows.append(row)
            del waiting[:2]
            continue
        block = waiting.pop(0)
        narrow = None if isinstance(block.chart, Gauge) else block.narrow
        row = side_by_side([(NARROW, narrow) if narrow else (WIDE, block.wide)], width, 0)
        if total_height([*rows, row]) <= room:
            rows.append(row)
        else:
            left_over.append(block)
    return rows, left_over


def _into_columns(rows: Sequence[PageRow], room: int) -> Iterator[list[PageRow]]:
    """Yield rows in runs that are at most `room` high."""
    while any(row.paint for row in rows):
        column, rows = split_at_height(rows, room)
        yield column


def _sheets_without_pictures(
    text: Sequence[PageRow], blocks: Sequence[_ChartRows], room: int
) -> Iterator[Sheet]:
    """Yield sheets with the wide charts on the left, and text and narrow charts beside them."""
    narrow = [*text, *(row for block in blocks for row in block.narrow or ())]
    wide = [row for block in blocks if block.narrow is None for row in block.wide]
    wides, narrows = list(_into_columns(wide, room)), list(_into_columns(narrow, room))
    while wides or narrows:
        sheet = [Column(0, wides.pop(0))] if wides else []
        for place in range(2 * len(sheet), 3):
            if narrows:
                sheet.append(Column(place * (NARROW + GUTTER), narrows.pop(0)))
        yield sheet
