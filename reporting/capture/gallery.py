"""Lays out a page's pictures, with their captions, colour scales and legend."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from inference.figures import Page, Picture, Role, Scale
from reporting.capture.canvas import MUTED, RULE, Canvas, Font
from reporting.capture.picture import colour_bar, extent_mm, render_picture
from reporting.capture.rows import (
    PageRow,
    TextBox,
    kept_together,
    side_by_side,
    text_rows,
    total_height,
    with_mark,
)
from reporting.colours import ROLE_COLOURS
from reporting.handout import PlacedPicture

_FONT = Font(15)
_GAP = 8
_SWATCH_WIDTH = 22
_RAMP_WIDTH = 150
_LEGEND_GAP = 28
_SIMILAR_HEIGHTS = 1.5  # Pictures whose heights differ by less than this ratio share one zoom.
_WORTH_WRAPPING = 1.15  # A row is wrapped if that enlarges its pictures by this ratio.
_LEAST_HEIGHT = 140


def gallery_rows(page: Page, width: int, room: int) -> list[PageRow]:
    """Return a page's pictures and legend, as large as `width` and the height `room` allow.

    Pictures have a least size, so the rows are higher than `room` if there are too many.
    """
    key = _legend_rows(page, width)
    count = len(page.pictures)
    across = min(page.columns or count, count)
    zoom, rows = _fit_pictures(page.pictures, across, width, room - total_height(key))
    # A grid that the page asks for is kept. A single row wraps if its pictures clearly gain by it.
    for fewer in range(count - 1, 1, -1) if across == count else ():
        larger, wrapped = _fit_pictures(page.pictures, fewer, width, room - total_height(key))
        is_even = count % fewer == 0 or count % fewer >= fewer - 1
        if is_even and larger >= _WORTH_WRAPPING * zoom and total_height([*wrapped, *key]) <= room:
            zoom, rows = larger, wrapped
    return [*rows, *key]


def _fit_pictures(
    pictures: Sequence[Picture], across: int, width: int, room: int
) -> tuple[float, list[PageRow]]:
    """Return the largest zoom at which pictures fit, `across` in each line, and their rows."""
    extents = [extent_mm(picture) for picture in pictures]
    # Pictures of very different sizes are drawn equally high, so that none becomes tiny.
    if max(h for _, h in extents) > _SIMILAR_HEIGHTS * min(h for _, h in extents):
        extents = [(w / h, 1) for w, h in extents]
    lines = [slice(start, start + across) for start in range(0, len(pictures), across)]
    tall = sum(max(h for _, h in extents[line]) for line in lines)
    gaps = _GAP * (across - 1)
    zoom = min((width - gaps) / sum(w for w, _ in extents[line]) for line in lines)
    least = _LEAST_HEIGHT * len(lines) / tall
    while True:  # Captions wrap as the pictures shrink, and then need more of the room.
        sizes = [(max(int(w * zoom), 1), max(int(h * zoom), 1)) for w, h in extents]
        rows = [row for line in lines for row in _picture_line(pictures[line], sizes[line], width)]
        excess = total_height(rows) - room
        if excess <= 0 or zoom <= least:
            return zoom, rows
        zoom = max(zoom - (excess + len(lines)) / tall, least)


def _picture_line(
    pictures: Sequence[Picture], sizes: Sequence[tuple[int, int]], width: int
) -> list[PageRow]:
    """Return one centred line of pictures in the given sizes, with their captions."""
    left = (width - sum(w + _GAP for w, _ in sizes) + _GAP) // 2
    lefts = [left + sum(w + _GAP for w, _ in sizes[:place]) for place in range(len(sizes))]
    tallest = max(h for _, h in sizes)

    def paint(canvas: Canvas, x: int, y: int) -> None:
        for picture, size, offset in zip(pictures, sizes, lefts, strict=True):
            corner = (x + offset, y + (tallest - size[1]) // 2)
            canvas.box(corner[0] - 1, corner[1] - 1, size[0] + 2, size[1] + 2, RULE)
            canvas.image.paste(render_picture(picture, size), corner)
            box = (*corner, corner[0] + size[0], corner[1] + size[1])
            canvas.pictures.append(PlacedPicture(box, picture.caption))

    captions = [
        TextBox(picture.caption, offset, size[0], _FONT, MUTED, align=0.5)
        for picture, size, offset in zip(pictures, sizes, lefts, strict=True)
        if picture.caption
    ]
    rows = [PageRow(tallest + 3, paint), *(text_rows(*captions) if captions else ())]
    return [*kept_together(rows), PageRow(_GAP - 3)]


def _legend_rows(page: Page, width: int) -> list[PageRow]:
    """Return the page's colour scales and the meanings of its outlines, wrapped into lines."""
    scales = dict.fromkeys(picture.scale for picture in page.pictures if picture.scale.label)
    entries = [_scale_entry(scale, width) for scale in scales]
    entries += [_role_entry(role, text, width) for role, text in page.legend.items()]
    lines: list[list[tuple[int, list[PageRow]]]] = []
    for entry in entries:
        if not lines or sum(w + _LEGEND_GAP for w, _ in lines[-1]) + entry[0] > width:
            lines.append([])
        lines[-1].append(entry)
    rows = [side_by_side(line, width, _LEGEND_GAP) for line in lines]
    return [row for line in rows for row in (PageRow(4), line)] + [PageRow(_GAP)] * bool(rows)


def _role_entry(role: Role, text: str, width: int) -> tuple[int, list[PageRow]]:
    """Return the width and rows of a legend entry that explains the colour of an outline."""

    def paint(canvas: Canvas, x: int, y: int) -> None:
        corners = (x, y + 3, x + _SWATCH_WIDTH, y + 17)
        canvas.draw.rounded_rectangle(corners, 4, outline=ROLE_COLOURS[role], width=3)

    indent = _SWATCH_WIDTH + _GAP
    needed = min(_FONT.width(text), width - indent)
    return indent + needed, with_mark(paint, text_rows(TextBox(text, indent, needed, _FONT)))


def _scale_entry(scale: Scale, width: int) -> tuple[int, list[PageRow]]:
    """Return the width and rows of a legend entry that shows a colour scale and its limits."""
    before, after = f"{scale.label} {scale.low:.4g}", f"{scale.high:.4g}"
    start = min(_FONT.width(before), width // 2) + _GAP
    end = start + _RAMP_WIDTH + _GAP
    text = text_rows(
        TextBox(before, 0, start - _GAP, _FONT), TextBox(after, end, width - end, _FONT)
    )
    return end + _FONT.width(after), with_mark(partial(_paint_ramp, scale, start), text)


def _paint_ramp(scale: Scale, offset: int, canvas: Canvas, x: int, y: int) -> None:
    """Draw a scale's colours as a bar in a thin frame."""
    canvas.box(x + offset - 1, y + 2, _RAMP_WIDTH + 2, 16, MUTED)
    canvas.image.paste(colour_bar(scale.palette, (_RAMP_WIDTH, 14)), (x + offset, y + 3))
