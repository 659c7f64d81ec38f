"""Where everything goes. A sheet has three columns, of which pictures take two or all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from inference.figures import Gauge, Page
from inference.findings import Findings
from reporting.capture import notes
from reporting.capture.charts import Chart, chart_rows, fits
from reporting.capture.gallery import gallery
from reporting.capture.rows import PageRow, height, side_by_side, split

GUTTER = 26
NARROW = 500
WIDE = 2 * NARROW + GUTTER
FULL = 3 * NARROW + 2 * GUTTER

_TYPE_SIZES = (17, 15)
_PICTURES_SHARE = 0.58  # Of the height, which charts never take from them


@dataclass(frozen=True)
class Column:
    x: int
    rows: Sequence[PageRow]


Sheet = list[Column]


@dataclass(frozen=True)
class _Block:
    """A chart at each of the two widths."""

    chart: Chart

    @cached_property
    def narrow(self) -> list[PageRow] | None:
        return chart_rows(self.chart, NARROW) if fits(self.chart, NARROW) else None

    @cached_property
    def wide(self) -> list[PageRow]:
        return chart_rows(self.chart, WIDE)


def lay_out(page: Page, findings: Findings | None, room: int) -> list[Sheet]:
    """The page, with the numbers of `findings` if given, and as many more sheets as that takes."""
    if findings and findings.declined:
        return [[Column((FULL - WIDE) // 2, rows)] for rows in _decline(findings, room)]
    blocks = [_Block(chart) for chart in page.charts]
    if not page.pictures:
        results = notes.results(findings, NARROW, _TYPE_SIZES[0]) if findings else []
        method = notes.method(findings, NARROW, _TYPE_SIZES[0]) if findings else []
        return list(_flow([*results, *method], blocks, room)) or [[]]
    if not findings:
        return _arrange(page, blocks, [], [], [], room)[0]

    options = []
    for size in _TYPE_SIZES:
        results = notes.results(findings, NARROW, size)
        options.append(
            _arrange(page, blocks, results, notes.method(findings, NARROW, size), [], room)
        )
        footnote = notes.method(findings, WIDE, size)
        if height(footnote) <= room * (1 - _PICTURES_SHARE):
            options.append(_arrange(page, blocks, results, [], footnote, room))
    # The fewest sheets; then the first option, unless another has clearly larger pictures.
    fewest = min(len(sheets) for sheets, _ in options)
    options = [option for option in options if len(option[0]) == fewest]
    largest = max(pictures for _, pictures in options)
    return next(sheets for sheets, pictures in options if pictures >= 0.93 * largest)


def _arrange(
    page: Page,
    blocks: Sequence[_Block],
    results: Sequence[PageRow],
    method: Sequence[PageRow],
    footnote: Sequence[PageRow],
    room: int,
) -> tuple[list[Sheet], int]:
    """The sheets, and how high the pictures come out."""
    side, others = list(results), []
    # A gauge reads best at full width, unless other charts need that place.
    has_wide = any(block.narrow is None for block in blocks)
    for block in blocks:
        rows = None if isinstance(block.chart, Gauge) and not has_wide else block.narrow
        if rows and height([*side, *rows, *method]) <= room:
            side += rows
        else:
            others.append(block)
    side += method

    width = WIDE if side or footnote else FULL
    least = height(gallery(page, width, int(room * _PICTURES_SHARE)))
    beneath, others = _beneath(others, width, room - least - height(footnote))
    beneath += footnote
    pictures = gallery(page, width, room - height(beneath))
    first, *more = _columns([*pictures, *beneath], room)
    side, rest = split(side, room)
    sheets = [[Column(0, first), Column(WIDE + GUTTER, side)], *([Column(0, m)] for m in more)]
    return [*sheets, *_flow(rest, others, room)], height(pictures)


def _decline(findings: Findings, room: int) -> Iterator[list[PageRow]]:
    rows = notes.decline(findings, WIDE)
    return _columns([PageRow(max(room - height(rows), 0) // 3), *rows], room)


def _beneath(blocks: Sequence[_Block], width: int, room: int) -> tuple[list[PageRow], list[_Block]]:
    """The charts that fit whole under the pictures, narrow ones in pairs, and those that don't."""
    rows: list[PageRow] = []
    waiting, left_over = list(blocks), []
    while waiting:
        pair = [(NARROW, block.narrow) for block in waiting[:2] if block.narrow]
        if len(pair) == 2 and height([*rows, row := side_by_side(pair, width, GUTTER)]) <= room:
            rows.append(row)
            del waiting[:2]
            continue
        block = waiting.pop(0)
        narrow = None if isinstance(block.chart, Gauge) else block.narrow
        row = side_by_side([(NARROW, narrow) if narrow else (WIDE, block.wide)], width, 0)
        if height([*rows, row]) <= room:
            rows.append(row)
        else:
            left_over.append(block)
    return rows, left_over


def _columns(rows: Sequence[PageRow], room: int) -> Iterator[list[PageRow]]:
    while any(row.paint for row in rows):
        column, rows = split(rows, room)
        yield column


def _flow(text: Sequence[PageRow], blocks: Sequence[_Block], room: int) -> Iterator[Sheet]:
    """Sheets without pictures: wide charts on the left, and the rest in the other columns."""
    narrow = [*text, *(row for block in blocks for row in block.narrow or ())]
    wide = [row for block in blocks if block.narrow is None for row in block.wide]
    wides, narrows = list(_columns(wide, room)), list(_columns(narrow, room))
    while wides or narrows:
        sheet = [Column(0, wides.pop(0))] if wides else []
        for place in range(2 * len(sheet), 3):
            if narrows:
                sheet.append(Column(place * (NARROW + GUTTER), narrows.pop(0)))
        yield sheet
