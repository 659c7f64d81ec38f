"""One slice or projection: pixels, outlines, letters, scale bar and tags."""

from __future__ import annotations

from functools import cache

import numpy as np
from PIL import Image

from inference.figures import Outline, Palette, Picture, Scale
from inference.imaging.volume import bounding_box
from reporting.capture.canvas import BLACK, WHITE, Canvas, Font
from reporting.capture.tags import Rectangle, draw_tags
from reporting.colours import ROLE_COLOURS

Size = tuple[int, int]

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
    draw_tags(canvas, picture, taken)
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
    if not outline.mask.any():
        return
    corner, inside = _enlarged(np.asarray(outline.mask, bool), image.size)
    ring = _grown(_grown(inside)) - inside
    casing = _grown(ring) // 8 * (2 if is_light else 7)
    image.paste(BLACK, corner, Image.fromarray(casing))
    image.paste(ROLE_COLOURS[outline.role], corner, Image.fromarray(ring))


def _enlarged(mask: np.ndarray, size: Size) -> tuple[tuple[int, int], np.ndarray]:
    """The region's corner on the screen, and its coverage of each pixel from there, to 255."""
    zoom = np.divide(size, mask.shape[::-1])
    rows, columns = bounding_box(mask, np.ceil(5 / zoom[::-1]) + 1)
    start = np.floor((columns.start, rows.start) * zoom).astype(int)
    stop = np.minimum(np.ceil((columns.stop, rows.stop) * zoom), size).astype(int)
    box = (*(start / zoom), *np.minimum(stop / zoom, mask.shape[::-1]))
    image = Image.fromarray(mask.astype(np.uint8) * 255)
    smooth = image.resize((stop - start).tolist(), Image.Resampling.BILINEAR, box)
    # The half-way level is the region's edge. Unless enlarged, any trace counts, or specks vanish.
    levels = np.arange(256)
    edge = (levels - 120) * zoom.mean() + 128 if zoom.min() > 1.5 else levels * 255
    coverage = smooth.point(edge.clip(0, 255).astype(int).tolist())
    return (int(start[0]), int(start[1])), np.asarray(coverage)


def _grown(alpha: np.ndarray) -> np.ndarray:
    padded = np.pad(alpha, 1)
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return np.maximum.reduce((alpha, *neighbours))


def _inscribe(canvas: Canvas, x: float, y: float, text: str, is_light: bool) -> Rectangle:
    ink, shadow = (BLACK, WHITE) if is_light else (WHITE, BLACK)
    canvas.box(x - 2, y + 1, _SMALL.width(text) + 4, _SMALL.line_height - 2, shadow, radius=3)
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
