"""Draws short labels beside points of a picture, each where it hides the least."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from inference.figures import Picture
from reporting.capture.canvas import BLACK, Canvas, Font
from reporting.colours import ROLE_COLOURS
from reporting.strings import one_line

Rectangle = tuple[float, float, float, float]  # Left, top, right, bottom

_FONT = Font(13, bold=True)
_CLEARANCE = 9  # No tag comes closer than this many pixels to a tagged point.
_RADII = np.array([28, 46, 66, 90, 120, 160, 210, 280])
_ANGLES = np.radians(sorted(np.arange(-157.5, 181, 22.5), key=abs))
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_COST_OF_A_COLLISION = 1000  # Covering a pixel of a tag costs this; of a region, 1.


def draw_tags(canvas: Canvas, picture: Picture, taken: Sequence[Rectangle]) -> None:
    """Draw a picture's tags, each with a line to its point, avoiding the rectangles `taken`."""
    if not picture.tags:
        return
    zoom = np.divide(canvas.image.size, picture.pixels.shape[::-1])
    points = (np.array([(tag.column, tag.row) for tag in picture.tags]) + 0.5) * zoom
    texts = [one_line(tag.text) for tag in picture.tags]
    sizes = [(max(_FONT.width(text) + 10, 19), _FONT.line_height) for text in texts]
    regions = np.zeros(picture.pixels.shape, bool)
    for outline in picture.outlines:
        regions |= np.asarray(outline.mask, bool)
    places = place_tags(points, sizes, canvas.image.size, regions, taken)

    for tag, (x, y), (left, top, right, bottom) in zip(picture.tags, points, places, strict=True):
        canvas.draw.line((x, y, (left + right) / 2, (top + bottom) / 2), ROLE_COLOURS[tag.role])
    for tag, text, (left, top, right, bottom) in zip(picture.tags, texts, places, strict=True):
        canvas.draw.rounded_rectangle((left, top, right, bottom), 5, ROLE_COLOURS[tag.role], BLACK)
        canvas.text((left + right + 1 - _FONT.width(text)) / 2, top + 1, text, _FONT, BLACK)


def place_tags(
    points: np.ndarray,
    sizes: Sequence[tuple[int, int]],
    frame: tuple[int, int],
    regions: np.ndarray,
    taken: Sequence[Rectangle] = (),
) -> list[Rectangle]:
    """Return for each point (x, y) the nearest rectangle that covers no tag, point or region.

    Where every place covers something, regions are covered before other tags and points are.
    """
    obstacles = [*taken, *np.hstack([points - _CLEARANCE, points + _CLEARANCE]).tolist()]
    sums = np.pad(regions.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    to_regions = np.tile(np.divide(regions.shape[::-1], frame), 2)
    for point, size in zip(points, sizes, strict=True):
        options = _candidate_places(point, np.array(size), np.array(frame))
        others = np.array(obstacles)
        overlap = np.minimum(options[:, None, 2:], others[:, 2:]) + 2
        overlap = (overlap - np.maximum(options[:, None, :2], others[:, :2])).clip(0)
        collisions = (overlap[..., 0] * overlap[..., 1]).sum(axis=1)
        edges = (options * to_regions).round().clip(0, regions.shape[::-1] * 2).astype(int)
        left, top, right, bottom = edges.T
        hidden = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        cost = _COST_OF_A_COLLISION * collisions + hidden / to_regions[:2].prod()
        obstacles.append(tuple(options[(cost + np.arange(len(cost))).argmin()].tolist()))
    return obstacles[len(obstacles) - len(sizes) :]


def _candidate_places(point: np.ndarray, size: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Return rectangles on widening rings around a point, on each ring the outermost first."""
    outward = (1 if point[0] >= frame[0] / 2 else -1, -1)
    reach = (_RADII[:, None, None] + size / 2) * _DIRECTIONS * outward
    corners = np.minimum(point + reach.reshape(-1, 2) - size / 2, frame - size - 1).clip(0).round()
    return np.hstack([corners, corners + size])
