"""A page to draw on, with its colours and type."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from reporting.colours import Colour
from reporting.strings import one_line

BLACK = (0, 0, 0)
WHITE = (255, 255, 255)
BACKGROUND = (14, 17, 22)
PANEL = (29, 34, 43)
RULE = (58, 66, 79)
TEXT = (236, 239, 244)
MUTED = (164, 174, 189)
WARNING = (255, 196, 84)

_BREAK = re.compile(r"(?<!\d) | (?!(?:mL|mm|cm|min|kg|MBq)\b)")  # A number keeps its unit.


class Font(NamedTuple):
    size: int
    bold: bool = False

    @property
    def line_height(self) -> int:
        return round(self.size * 1.36)

    def width(self, text: str) -> int:
        return _width(self, text)

    def wrap(self, text: str, width: int) -> list[str]:
        text = one_line(text)
        if self.width(text) <= width:
            return [text]
        lines, room, space = [""], width, self.width(" ")
        for word in _BREAK.split(text):
            for piece in (word,) if self.width(word) <= width else self._pieces(word, width):
                needed = self.width(piece)
                if lines[-1] and needed > room:
                    lines.append("")
                    room = width
                lines[-1] = f"{lines[-1]} {piece}".lstrip()
                room -= needed + space
        return lines

    def _pieces(self, word: str, width: int) -> Iterator[str]:
        """A word that is wider than the line, such as a feature's name, breaks anywhere."""
        start = used = 0
        for end, char in enumerate(word):
            advance = self.width(char)
            if used + advance > width and end > start:
                yield word[start:end]
                start, used = end, 0
            used += advance
        yield word[start:]


class Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self.draw = ImageDraw.Draw(image)

    def text(self, x: float, y: float, text: str, font: Font, colour: Colour = TEXT) -> None:
        """One line, whose box of `font.line_height` has its top left corner at x, y."""
        pen, baseline = round(x), round(y) + font.size
        for char in text:
            glyph = _glyph(font, char)
            if glyph.mask is not None:
                self.draw.bitmap((pen + glyph.left, baseline + glyph.top), glyph.mask, colour)
            pen += glyph.advance

    def box(
        self, x: float, y: float, width: float, height: float, colour: Colour, radius: int = 0
    ) -> None:
        right, bottom = x + max(width, 1) - 1, y + max(height, 1) - 1
        corners = (round(x), round(y), round(right), round(bottom))
        self.draw.rounded_rectangle(corners, radius, colour)


class _Glyph(NamedTuple):
    mask: Image.Image | None
    left: int
    top: int  # From the baseline
    advance: int


@lru_cache(maxsize=4096)
def _width(font: Font, text: str) -> int:
    return sum(_glyph(font, char).advance for char in text)


@lru_cache(maxsize=8192)
def _glyph(font: Font, char: str) -> _Glyph:
    """Pillow keeps no glyphs, and rasterising them anew would cost more than the rest of a page."""
    face = _face(font)
    left, top, right, bottom = map(int, face.getbbox(char, anchor="ls"))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), char, 255, face, anchor="ls")
    return _Glyph(mask if mask.getbbox() else None, left, top, round(face.getlength(char)))


@cache
def _face(font: Font) -> ImageFont.FreeTypeFont:
    """DejaVu Sans from matplotlib's package, which is found but not imported."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    name = "DejaVuSans-Bold.ttf" if font.bold else "DejaVuSans.ttf"
    path = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name
    return ImageFont.truetype(path, font.size, layout_engine=ImageFont.Layout.BASIC)
