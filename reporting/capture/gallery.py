"""A page's pictures in rows, with their captions, scales and legend."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from PIL import Image

from inference.figures import Page, Picture, Role, Scale
from reporting.capture.canvas import MUTED, RULE, Canvas, Font
from reporting.capture.picture import colourise, extent_mm, render
from reporting.capture.rows import Cell, PageRow, beside, cells, height, side_by_side, together
from reporting.colours import ROLE_COLOURS

_FONT = Font(15)
_GAP = 8
_SWATCH = 22
_RAMP = 150
_KEY_GAP = 28
_SIMILAR_HEIGHTS = 1.5
_WORTH_WRAPPING = 1.15
_LEAST_HEIGHT = 140


def gallery(page: Page, width: int, room: int) -> list[PageRow]:
    """As large as `width` and `room` allow. Too many for one sheet come out higher than `room`."""
    key = _key(page, width)
    count = len(page.pictures)
    across = min(page.columns or count, count)
    zoom, rows = _fitted(page.pictures, across, width, room - height(key))
    # A grid has a meaning and stays as it is; a single row wraps if that is clearly larger.
    for fewer in range(count - 1, 1, -1) if across == count else ():
        larger, wrapped = _fitted(page.pictures, fewer, width, room - height(key))
        is_even = count % fewer == 0 or count % fewer >= fewer - 1
        if is_even and larger >= _WORTH_WRAPPING * zoom and height([*wrapped, *key]) <= room:
            zoom, rows = larger, wrapped
    return [*rows, *key]


def _fitted(
    pictures: Sequence[Picture], across: int, width: int, room: int
) -> tuple[float, list[PageRow]]:
    """The magnification, and the rows."""
    extents = [extent_mm(picture) for picture in pictures]
    # Pictures of much the same size share one magnification; others share one height.
    if max(h for _, h in extents) > _SIMILAR_HEIGHTS * min(h for _, h in extents):
        extents = [(w / h, 1) for w, h in extents]
    lines = [slice(start, start + across) for start in range(0, len(pictures), across)]
    tall = sum(max(h for _, h in extents[line]) for line in lines)
    gaps = _GAP * (across - 1)
    zoom = min((width - gaps) / sum(w for w, _ in extents[line]) for line in lines)
    least = _LEAST_HEIGHT * len(lines) / tall
    while True:  # Captions wrap as the pictures shrink, and then need more of the room.
        sizes = [(max(int(w * zoom), 1), max(int(h * zoom), 1)) for w, h in extents]
        rows = [row for line in lines for row in _line(pictures[line], sizes[line], width)]
        excess = height(rows) - room
        if excess <= 0 or zoom <= least:
            return zoom, rows
        zoom = max(zoom - (excess + len(lines)) / tall, least)


def _line(
    pictures: Sequence[Picture], sizes: Sequence[tuple[int, int]], width: int
) -> list[PageRow]:
    left = (width - sum(w + _GAP for w, _ in sizes) + _GAP) // 2
    lefts = [left + sum(w + _GAP for w, _ in sizes[:place]) for place in range(len(sizes))]
    tallest = max(h for _, h in sizes)

    def paint(canvas: Canvas, x: int, y: int) -> None:
        for picture, size, offset in zip(pictures, sizes, lefts, strict=True):
            corner = (x + offset, y + (tallest - size[1]) // 2)
            canvas.box(corner[0] - 1, corner[1] - 1, size[0] + 2, size[1] + 2, RULE)
            canvas.image.paste(render(picture, size), corner)

    captions = [
        Cell(picture.caption, offset, size[0], _FONT, MUTED, align=0.5)
        for picture, size, offset in zip(pictures, sizes, lefts, strict=True)
        if picture.caption
    ]
    rows = [PageRow(tallest + 3, paint), *(cells(*captions) if captions else ())]
    return [*together(rows), PageRow(_GAP - 3)]


def _key(page: Page, width: int) -> list[PageRow]:
    scales = dict.fromkeys(picture.scale for picture in page.pictures if picture.scale.label)
    entries = [_ramp(scale, width) for scale in scales]
    entries += [_swatch(role, text, width) for role, text in page.legend.items()]
    lines: list[list[tuple[int, list[PageRow]]]] = []
    for entry in entries:
        if not lines or sum(w + _KEY_GAP for w, _ in lines[-1]) + entry[0] > width:
            lines.append([])
        lines[-1].append(entry)
    rows = [side_by_side(line, width, _KEY_GAP) for line in lines]
    return [row for line in rows for row in (PageRow(4), line)] + [PageRow(_GAP)] * bool(rows)


def _swatch(role: Role, text: str, width: int) -> tuple[int, list[PageRow]]:
    def paint(canvas: Canvas, x: int, y: int) -> None:
        corners = (x, y + 3, x + _SWATCH, y + 17)
        canvas.draw.rounded_rectangle(corners, 4, outline=ROLE_COLOURS[role], width=3)

    indent = _SWATCH + _GAP
    needed = min(_FONT.width(text), width - indent)
    return indent + needed, beside(paint, cells(Cell(text, indent, needed, _FONT)))


def _ramp(scale: Scale, width: int) -> tuple[int, list[PageRow]]:
    before, after = f"{scale.label} {scale.low:.4g}", f"{scale.high:.4g}"
    start = min(_FONT.width(before), width // 2) + _GAP
    end = start + _RAMP + _GAP
    text = cells(Cell(before, 0, start - _GAP, _FONT), Cell(after, end, width - end, _FONT))
    return end + _FONT.width(after), beside(partial(_paint_ramp, scale, start), text)


def _paint_ramp(scale: Scale, offset: int, canvas: Canvas, x: int, y: int) -> None:
    levels = Image.frombytes("L", (256, 1), bytes(range(256))).resize((_RAMP, 14))
    canvas.box(x + offset - 1, y + 2, _RAMP + 2, 16, MUTED)
    canvas.image.paste(colourise(levels, scale.palette), (x + offset, y + 3))
