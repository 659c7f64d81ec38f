"""The left ventricle: a hollow shell that rests on the diaphragm, in front and to the left."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from inference.lymphoma.claim import Claim
from inference.lymphoma.shapes import Layer, Spheroid, best_fit, unit
from inference.lymphoma.uptake import DIRECTIONS, Uptake

PLACE = (22.0, 0.34, 40.0)
SPREAD_MM = np.array((18.0, 15.0, 13.0))
TOWARDS_APEX = unit(-0.35, -0.62, 0.7)
WALL_CAVITY_SURROUND = (Layer(-14, 0, 1.0), Layer(None, -19, -0.55), Layer(7, 16, -0.45))


def heart(uptake: Uptake) -> Iterator[Claim]:
    marks = uptake.marks
    expected = marks.point(*PLACE)
    if not (np.linalg.norm(uptake.point - expected, axis=1) < 80).any():
        return
    sizes = np.array((31.0, 37.0, 44.0)) * max(marks.stature, 0.75)
    shapes = [Spheroid(expected, TOWARDS_APEX, 1.3 * radius, radius) for radius in sizes]
    ventricle, match = best_fit(
        uptake.survey, _evidence, shapes, WALL_CAVITY_SURROUND, SPREAD_MM, pull=0.035
    )
    near = ventricle.reach(uptake.point, 12) <= 1
    within = uptake.mean(near) > 0.75
    if match > 0.25 and _is_hollow(uptake, ventricle):
        # A mass can merge with the wall, and then only the shape divides them.
        wall = ventricle.reach(uptake.point, 5) <= 1
        beyond = uptake.total(ventricle.reach(uptake.point, 18) > 1)
        mostly = (uptake.mean(near) > 0.6) & (beyond < 12)
        yield Claim("heart", mostly | wall | (near & (uptake.mean(wall) > 0.4)))
        return
    astray = np.linalg.norm((uptake.centre - expected) / SPREAD_MM, axis=1)
    # A small or thick-walled heart shows no cavity; nothing else fills its very place.
    filled = (astray < 1.8) & (uptake.part_ml > 60) & (uptake.part_ml < 450)
    yield Claim("heart", filled & uptake.is_bulky, doubtful=True)
    yield Claim("heart", filled | (within & ~uptake.is_bulky))
    yield Claim("heart", within, doubtful=True, counted=True)


def _evidence(suv: np.ndarray) -> np.ndarray:
    return np.log(suv.clip(1.2, 25))


def _is_hollow(uptake: Uptake, ventricle: Spheroid) -> bool:
    """Whether most ways out of the centre cross an avid wall."""
    rays = DIRECTIONS / ventricle.reach(ventricle.centre + DIRECTIONS)[:, None]
    profiles = uptake.survey.at(ventricle.centre + np.linspace(0, 1, 11)[:, None, None] * rays)
    cavity, wall = np.median(profiles[:4]), profiles[5:].max(axis=0)
    return bool(np.mean(wall > max(1.35 * cavity, 3.5)) > 0.55)
