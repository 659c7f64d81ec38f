"""Draws the frames of a slice stack, through which a reader scrolls in their viewer."""

from __future__ import annotations

import numpy as np
from PIL import Image

from inference.figures import SliceStack
from reporting.capture.canvas import BLACK, MUTED, Canvas, Font
from reporting.capture.picture import colour_bar, extent_mm, render_picture
from reporting.capture.rows import TextBox, paint_rows, paragraph, text_rows, total_height

PIXEL_MM = 1.0

_FONT = Font(11)
_MARGIN = 4
_BAR_HEIGHT = 5
_NOTICE = "Automatic; research use"


def stack_frames(stack: SliceStack) -> np.ndarray:
    """Return each slice between the stack's title and its colour scale, as frame, row, column, RGB.

    All slices get the size and the colour scale of the first.
    """
    width, height = (round(mm / PIXEL_MM) for mm in extent_mm(stack.pictures[0]))
    scale, inner = stack.pictures[0].scale, width - 2 * _MARGIN
    above = paragraph(stack.title, inner, _FONT)
    below = [
        *text_rows(
            TextBox(f"{scale.low:.3g}", 0, inner, _FONT),
            TextBox(scale.label, inner // 6, inner - inner // 3, _FONT, align=0.5),
            TextBox(f"{scale.high:.3g}", 0, inner, _FONT, align=1),
        ),
        *paragraph(_NOTICE, inner, _FONT, MUTED),
    ]
    top = total_height(above)
    bar_top = top + height + _MARGIN
    size = (width, bar_top + _BAR_HEIGHT + total_height(below))
    border = Canvas(Image.new("RGB", size, BLACK))
    paint_rows(border, above, _MARGIN, 0)
    border.image.paste(colour_bar(scale.palette, (inner, _BAR_HEIGHT)), (_MARGIN, bar_top))
    paint_rows(border, below, _MARGIN, bar_top + _BAR_HEIGHT)

    frames = np.repeat(np.asarray(border.image)[None], len(stack.pictures), axis=0)
    for frame, picture in zip(frames, stack.pictures, strict=True):
        frame[top : top + height] = render_picture(picture, (width, height))
    return frames
