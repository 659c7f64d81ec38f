"""One slice or projection: pixels, outlines, letters, scale bar and tags."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from math import cos, sin, tau

import numpy as np
from PIL import Image

from inference.figures import Outline, Palette, Picture, Scale, Tag
from inference.imaging.volume import bounding_box
from reporting.capture.canvas import BLACK, WHITE, Canvas, Font
from reporting.colours import ROLE_COLOURS
from reporting.strings import one_line

Size = tuple[int, int]
Rectangle = tuple[float, float, float, float]  # Left, top, right, bottom

_SMALL = Font(13, bold=True)
_INSET = 5
_BAR_LENGTHS_MM = (1, 2, 5, 10, 20, 50, 100, 200)


def extent_mm(picture: Picture) -> tuple[float, float]:
    """Width and height."""
    rows, columns = picture.pixels.shape
    return columns * picture.spacing_mm[1], rows * picture.spacing_mm[0]


def render(picture: Picture, size: Size) -> Image.Image:
    canvas = Canvas(_pixels(picture, size))
    is_light = picture.scale.palette is Palette.INVERTED and picture.backdrop is None
    # Lesions are drawn last, so that nothing covers them.
    order = list(ROLE_COLOURS)
    for outline in sorted(picture.outlines, key=lambda each: -order.index(each.role)):
        _outline(canvas.image, outline, is_light)
    taken = [*_letters(canvas, picture.letters, is_light), _scale_bar(canvas, picture, is_light)]
    _tags(canvas, picture, taken)
    return canvas.image


def colourise(levels: Image.Image, palette: Palette) -> Image.Image:
    indexed = levels.copy()
    indexed.putpalette(_lookup_table(palette))
    return indexed.convert("RGB")


@cache
def _lookup_table(palette: Palette) -> bytes:
    ramp = np.linspace(0, 1, 256)[:, None].repeat(3, axis=1)
    colours = {Palette.GREY: ramp, Palette.INVERTED: 1 - ramp, Palette.HOT: 3 * ramp - (0, 1, 2)}
    return (colours[palette].clip(0, 1) * 255).round().astype(np.uint8).tobytes()


def _pixels(picture: Picture, size: Size) -> Image.Image:
    levels = _levels(picture.pixels, picture.scale, size)
    image = colourise(levels, picture.scale.palette)
    if picture.backdrop is None:
        return image
    # Where there is little uptake the anatomy shows undimmed; it never vanishes altogether.
    opacity = levels.point([min(2 * level, 190) for level in range(256)])
    anatomy = _levels(picture.backdrop, Scale(0, 1), size).convert("RGB")
    return Image.composite(image, anatomy, opacity)


def _levels(pixels: np.ndarray, scale: Scale, size: Size) -> Image.Image:
    share = (np.asarray(pixels, np.float32) - scale.low) / ((scale.high - scale.low) or 1)
    # Some headroom keeps the edge of a saturated region smooth; more would make the cubic ring.
    share = np.nan_to_num(share).clip(0, 1.25)
    image = Image.fromarray(np.ascontiguousarray(share * 255 + 0.5, np.float32))
    return image.resize(size, Image.Resampling.BICUBIC).convert("L")


def _outline(image: Image.Image, outline: Outline, is_light: bool) -> None:
    """A line just outside the region, in a dark casing that shows on any colour."""
    mask = np.asarray(outline.mask, bool)
    if not mask.any():
        return
    zoom = np.divide(image.size[::-1], mask.shape)
    rows, columns = bounding_box(mask, np.ceil(5 / zoom) + 1)
    top, bottom = (round(edge * zoom[0]) for edge in (rows.start, rows.stop))
    left, right = (round(edge * zoom[1]) for edge in (columns.start, columns.stop))
    smooth = Image.fromarray(mask.astype(np.uint8) * 255).resize(
        (right - left, bottom - top),
        Image.Resampling.BILINEAR,
        np.minimum((left, top, right, bottom) / np.tile(zoom[::-1], 2), mask.shape[::-1] * 2)
        .astype(float)
        .tolist(),
    )
    # The half-way level is the region's edge. When shrinking, any trace counts, or specks vanish.
    levels = np.arange(256)
    edge = (levels - 120) * zoom.mean() + 128 if zoom.min() > 1.5 else levels * 255
    inside = np.asarray(smooth.point(edge.clip(0, 255).astype(int).tolist()))
    line = _grown(inside)
    if min(image.size) >= 300:
        line = _grown(line)
    ring = line - inside
    casing = _grown(ring) // (4 if is_light else 1)
    image.paste(BLACK, (left, top), Image.fromarray(casing - casing // 4))
    image.paste(ROLE_COLOURS[outline.role], (left, top), Image.fromarray(ring))


def _grown(alpha: np.ndarray) -> np.ndarray:
    padded = np.pad(alpha, 1)
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return np.maximum.reduce((alpha, *neighbours))


def _inscribe(canvas: Canvas, x: float, y: float, text: str, is_light: bool) -> Rectangle:
    ink, shadow = (BLACK, WHITE) if is_light else (WHITE, BLACK)
    for dx, dy in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        canvas.text(x + dx, y + dy, text, _SMALL, shadow)
    canvas.text(x, y, text, _SMALL, ink)
    return x, y, x + _SMALL.width(text), y + _SMALL.line_height


def _letters(canvas: Canvas, letters: str, is_light: bool) -> list[Rectangle]:
    width, height = canvas.image.size
    return [
        _inscribe(
            canvas,
            _INSET + across * (width - 2 * _INSET - _SMALL.width(letter)),
            down * (height - _SMALL.line_height),
            letter,
            is_light,
        )
        for letter, (across, down) in zip(
            letters, ((0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)), strict=False
        )
    ]


def _scale_bar(canvas: Canvas, picture: Picture, is_light: bool) -> Rectangle:
    width, height = canvas.image.size
    width_mm = extent_mm(picture)[0]
    length_mm = max((mm for mm in _BAR_LENGTHS_MM if mm <= width_mm / 3.5), default=1)
    length = round(length_mm * width / width_mm)
    ink, shadow = (BLACK, WHITE) if is_light else (WHITE, BLACK)
    y = height - _INSET - 3
    canvas.box(_INSET - 1, y - 1, length + 2, 4, shadow)
    canvas.box(_INSET, y, length, 2, ink)
    text = f"{length_mm // 10} cm" if length_mm >= 10 else f"{length_mm} mm"
    left, top, right, _ = _inscribe(canvas, _INSET, y - _SMALL.line_height, text, is_light)
    return left, top, max(right, _INSET + length), height


def _tags(canvas: Canvas, picture: Picture, taken: list[Rectangle]) -> None:
    zoom = np.divide(canvas.image.size[::-1], picture.pixels.shape)
    points = [((tag.column + 0.5) * zoom[1], (tag.row + 0.5) * zoom[0]) for tag in picture.tags]
    places = place_tags(picture.tags, points, canvas.image.size, taken)
    for tag, point, (left, top, right, bottom) in zip(picture.tags, points, places, strict=True):
        leader = (point, ((left + right) / 2, (top + bottom) / 2))
        canvas.draw.line(leader, ROLE_COLOURS[tag.role], 1)
    for tag, (left, top, right, bottom) in zip(picture.tags, places, strict=True):
        text = one_line(tag.text)
        canvas.draw.rounded_rectangle((left, top, right, bottom), 5, ROLE_COLOURS[tag.role], BLACK)
        canvas.text((left + right + 1 - _SMALL.width(text)) / 2, top + 1, text, _SMALL, BLACK)


def place_tags(
    tags: Sequence[Tag],
    points: Sequence[tuple[float, float]],
    size: Size,
    taken: Sequence[Rectangle] = (),
) -> list[Rectangle]:
    """For each tag the nearest place that covers no other tag and no tagged point."""
    obstacles = [*taken, *((x - 9, y - 9, x + 9, y + 9) for x, y in points)]
    places = []
    for tag, point in zip(tags, points, strict=True):
        box = (max(_SMALL.width(one_line(tag.text)) + 10, 19), _SMALL.line_height)
        options = np.array(list(_around(point, box, size)))[:, None]
        others = np.array(obstacles)
        overlap = np.minimum(options[..., 2:], others[:, 2:]) + 2
        overlap -= np.maximum(options[..., :2], others[:, :2])
        left, top, right, bottom = options[overlap.clip(0).prod(axis=2).sum(axis=1).argmin(), 0]
        places.append((left, top, right, bottom))
        obstacles.append(places[-1])
    return places


def _around(point: tuple[float, float], box: Size, size: Size) -> Iterator[Rectangle]:
    """Places on widening rings, starting on the side that faces away from the middle."""
    outward = 1 if point[0] >= size[0] / 2 else -1
    for radius in (28, 46, 66, 90, 120, 160, 210):
        for step in (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6, 7, -7, 8):
            x = point[0] + outward * (radius + box[0] / 2) * cos(step * tau / 16) - box[0] / 2
            y = point[1] - (radius + box[1] / 2) * sin(step * tau / 16) - box[1] / 2
            left = round(max(min(x, size[0] - box[0] - 1), 0))
            top = round(max(min(y, size[1] - box[1] - 1), 0))
            yield left, top, left + box[0], top + box[1]
