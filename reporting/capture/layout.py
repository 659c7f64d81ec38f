"""Where everything goes. A sheet has three columns, of which pictures take two or all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inference.figures import Gauge, Page
from inference.findings import Findings
from reporting.capture import notes
from reporting.capture.charts import Chart, chart_rows, fits
from reporting.capture.gallery import gallery
from reporting.capture.rows import Row, height, side_by_side, split

GUTTER = 26
NARROW = 500
WIDE = 2 * NARROW + GUTTER
FULL = 3 * NARROW + 2 * GUTTER

_TYPE_SIZES = (17, 16, 15)
_PICTURES_SHARE = 0.58  # Of the height, which charts never take from them


@dataclass(frozen=True)
class Column:
    x: int
    rows: Sequence[Row]


Sheet = list[Column]


def lay_out(page: Page, findings: Findings | None, room: int) -> list[Sheet]:
    """The page, with the numbers of `findings` if given, and as many more sheets as that takes."""
    if findings and findings.declined:
        return [[Column((FULL - WIDE) // 2, rows)] for rows in _decline(findings, room)]
    results, method = _notes(findings, room) if findings else ([], [])
    if not page.pictures:
        narrow = [row for c in page.charts if fits(c, NARROW) for row in chart_rows(c, NARROW)]
        wide = [row for c in page.charts if not fits(c, NARROW) for row in chart_rows(c, WIDE)]
        return list(_flow(wide, [*results, *narrow, *method], room)) or [[]]

    side, charts = list(results), []
    for chart in page.charts:
        rows = chart_rows(chart, NARROW) if fits(chart, NARROW) else None
        if rows and not isinstance(chart, Gauge) and height([*side, *rows, *method]) <= room:
            side += rows
        else:
            charts.append(chart)
    side += method

    width = WIDE if side else FULL
    least = min(height(gallery(page, width, room)), int(room * _PICTURES_SHARE))
    beneath, charts = _beneath(charts, width, room - least)
    main, more = split([*gallery(page, width, room - height(beneath)), *beneath], room)
    side, narrow = split(side, room)
    wide = [row for c in charts if not fits(c, NARROW) for row in chart_rows(c, WIDE)]
    narrow += [row for c in charts if fits(c, NARROW) for row in chart_rows(c, NARROW)]
    sheets = [[Column(0, main), Column(WIDE + GUTTER, side)]]
    sheets += [[Column(0, rows)] for rows in _columns(more, room)]
    return [*sheets, *_flow(wide, narrow, room)]


def _notes(findings: Findings, room: int) -> tuple[list[Row], list[Row]]:
    """In the largest type that keeps them in one column."""
    for size in _TYPE_SIZES:
        results, method = (
            notes.results(findings, NARROW, size),
            notes.method(findings, NARROW, size),
        )
        if height(results) + height(method) <= room:
            break
    return results, method


def _decline(findings: Findings, room: int) -> Iterator[list[Row]]:
    rows = notes.decline(findings, WIDE)
    return _columns([Row(max(room - height(rows), 0) // 3), *rows], room)


def _beneath(charts: Sequence[Chart], width: int, room: int) -> tuple[list[Row], list[Chart]]:
    """The charts that fit whole under the pictures, narrow ones in pairs, and those that don't."""
    rows: list[Row] = []
    waiting, left_over = list(charts), []
    while waiting:
        pair = [(NARROW, chart_rows(c, NARROW)) for c in waiting[:2] if fits(c, NARROW)]
        if len(pair) == 2 and height([*rows, row := side_by_side(pair, width, GUTTER)]) <= room:
            rows.append(row)
            del waiting[:2]
            continue
        chart = waiting.pop(0)
        used = NARROW if fits(chart, NARROW) and not isinstance(chart, Gauge) else WIDE
        row = side_by_side([(used, chart_rows(chart, used))], width, 0)
        if height([*rows, row]) <= room:
            rows.append(row)
        else:
            left_over.append(chart)
    return rows, left_over


def _columns(rows: Sequence[Row], room: int) -> Iterator[list[Row]]:
    while any(row.paint for row in rows):
        column, rows = split(rows, room)
        yield column


def _flow(wide: Sequence[Row], narrow: Sequence[Row], room: int) -> Iterator[Sheet]:
    wides, narrows = list(_columns(wide, room)), list(_columns(narrow, room))
    while wides or narrows:
        sheet = [Column(0, wides.pop(0))] if wides else []
        for place in range(2 * len(sheet), 3):
            if narrows:
                sheet.append(Column(place * (NARROW + GUTTER), narrows.pop(0)))
        yield sheet
