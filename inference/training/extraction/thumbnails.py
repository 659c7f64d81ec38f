"""Draws each case with the mask that was measured, so that a cohort is checked at a glance."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from inference.case import PET
from inference.imaging.volume import Volume

SIDE = 200  # Of a thumbnail, in pixels
COLUMNS, ROWS = 8, 6  # Of a sheet
BLACK_SUV = 8.0  # The top of a PET projection's grey scale

_MASK, _REFERENCE = (230, 40, 40), (0, 150, 255)
_TEXT, _WARNING, _BLANK = (28, 36, 48), (176, 92, 0), (240, 240, 240)
_GAP, _LINE, _CAPTION_LINES, _LINE_LETTERS = 8, 15, 4, 31


@dataclass(frozen=True)
class Tile:
    """One case on a sheet."""

    title: str
    picture: Path | None  # None for a case that could not be measured
    warning: str = ""


def thumbnail(
    image: Volume, key: str, mask: Volume | None, reference: Volume | None
) -> Image.Image:
    """Draw the image `key` with its mask in red, and any reference mask in blue.

    A PET with a mask is projected from the front. Any other image shows the slice with the most of
    its mask, or else the one at its centre of mass.
    """
    image = image.reoriented()
    outlined = [(one, colour) for one, colour in ((reference, _REFERENCE), (mask, _MASK)) if one]
    arrays = [image.array, *(one.on(image.grid).array for one, _ in outlined)]
    is_projection = key == PET and mask is not None
    axis = 1 if is_projection else int(np.argmax(image.grid.spacing_mm.round(1)))
    if is_projection:
        planes = [array.max(axis) for array in arrays]
        grey = 1 - planes[0] / BLACK_SUV
    else:
        planes = [array.take(_best_slice(image.array, arrays[1:], axis), axis) for array in arrays]
        low, high = np.percentile(planes[0], (0.5, 99.5))
        grey = (planes[0] - low) / max(high - low, 1e-9)
    extent_mm = np.delete(image.grid.spacing_mm * image.grid.shape, axis)
    height, width = np.maximum(np.round(SIDE * extent_mm / extent_mm.max()), 1).astype(int)

    def fitted(plane: np.ndarray) -> np.ndarray:
        upright = plane[::-1] if axis else plane  # The head goes to the top.
        picture = Image.fromarray(np.ascontiguousarray(upright, np.float32))
        return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))

    pixels = np.repeat(255 * fitted(grey).clip(0, 1)[..., None], 3, axis=2).astype(np.uint8)
    for plane, (_, colour) in zip(planes[1:], outlined, strict=True):
        share = fitted(plane)
        inside = (share > 0) & (share >= share.max() / 2)
        pixels[ndimage.binary_dilation(inside) & ~inside] = colour
    return Image.fromarray(pixels)


def contact_sheet(tiles: Sequence[Tile]) -> Image.Image:
    """Lay up to `COLUMNS` × `ROWS` cases out on one picture, each with its title and warning."""
    step_x, step_y = SIDE + _GAP, SIDE + _CAPTION_LINES * _LINE + 2 * _GAP
    size = (_GAP + step_x * min(len(tiles), COLUMNS), _GAP + step_y * -(-len(tiles) // COLUMNS))
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), _font()
    for place, tile in enumerate(tiles):
        left, top = _GAP + step_x * (place % COLUMNS), _GAP + step_y * (place // COLUMNS)
        draw.rectangle((left, top, left + SIDE - 1, top + SIDE - 1), _BLANK)
        if tile.picture:
            with Image.open(tile.picture) as picture:
                sheet.paste(
                    picture,
                    (left + (SIDE - picture.width) // 2, top + (SIDE - picture.height) // 2),
                )
            warning_top, room = top + SIDE + 2 + _LINE, _CAPTION_LINES - 1
        else:
            warning_top, room = top + _GAP, SIDE // _LINE - 1
        draw.text((left, top + SIDE + 2), tile.title[:_LINE_LETTERS], _TEXT, font)
        lines = textwrap.wrap(tile.warning, _LINE_LETTERS, max_lines=room, placeholder="…")
        for number, line in enumerate(lines):
            draw.text((left + 2, warning_top + number * _LINE), line, _WARNING, font)
    return sheet


def _best_slice(image: np.ndarray, masks: Sequence[np.ndarray], axis: int) -> int:
    """Return the slice with the most of the last mask, or else the image's centre of mass."""
    others = tuple(other for other in range(3) if other != axis)
    if masks and masks[-1].any():
        return int(masks[-1].sum(others).argmax())
    mass = (image - image.min()).sum(others, dtype=float) + 1e-9
    return round(float(np.average(np.arange(len(mass)), weights=mass)))


def _font() -> ImageFont.FreeTypeFont:
    """Return matplotlib's DejaVu Sans, which has the letters of most case IDs."""
    package = find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 11)
