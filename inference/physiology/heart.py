"""The left ventricle: a hollow shell that rests on the diaphragm, in front and to the left."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from inference.physiology.claim import Claim
from inference.physiology.shapes import Shell, Spheroid, best_fit, unit
from inference.physiology.uptake import DIRECTIONS, SOLID_MM, Uptake

PLACE = (22.0, 0.34, 40.0)
SPREAD_MM = np.array((18.0, 15.0, 13.0))
TOWARDS_APEX = unit(-0.3, -0.75, 0.58)
TO_RIGHT_HEART_MM = np.array((5, 0, -35))
WALL_CAVITY_SURROUND = (Shell(-14, 0, 1.0), Shell(None, -18, -0.4), Shell(6, 15, -0.6))


def heart(uptake: Uptake) -> Iterator[Claim]:
    marks = uptake.marks
    expected = marks.point(*PLACE)
    if not (np.linalg.norm(uptake.point - expected, axis=1) < 80).any():
        return
    sizes = np.array((32.0, 38.0, 45.0)) * max(marks.stature, 0.75)
    shapes = [Spheroid(expected, TOWARDS_APEX, 1.35 * radius, radius) for radius in sizes]
    ventricle, match = best_fit(
        uptake.survey, _evidence, shapes, WALL_CAVITY_SURROUND, SPREAD_MM, pull=0.035
    )
    # The match holds on to the closed apex, so the open base can lie well behind it.
    whole = Spheroid(
        ventricle.centre - 8 * TOWARDS_APEX,
        TOWARDS_APEX,
        max(ventricle.half_length_mm + 20, 70),
        max(ventricle.radius_mm + 13, 50),
    )
    near = whole.reach(uptake.point) <= 1
    within = uptake.mean(near) > 0.7
    wall = ventricle.reach(uptake.point, 5) <= 1
    if match > 0.25 and (muscle_suv := _muscle_suv(uptake, ventricle)):
        wall_suv = np.median(uptake.peak[wall])
        # A mass can merge with the wall, and then only the shape divides them.
        is_bright = uptake.suv > min(0.6 * muscle_suv, 6)
        merged = uptake.total(is_bright & (whole.reach(uptake.point, 10) > 1)) > 10
        hotter = uptake.peak > 1.5 * wall_suv
        is_wall = uptake.mean(wall) > 0.5
        # A necrotic mass is hollow too, and only its place tells it from a ventricle.
        displaced = bool(np.linalg.norm((ventricle.centre - expected) / SPREAD_MM) > 2.3)
        yield from _masses_in_wall(uptake, within | wall, muscle_suv)
        yield Claim("heart", is_wall & ~merged, doubtful=displaced)
        yield Claim("heart", within & hotter, doubtful=True, counted=True)
        yield Claim("heart", (within & ~merged) | (wall & ~hotter), doubtful=displaced)
        in_mass = uptake.grown(uptake.is_solid & ~wall, 3)
        yield Claim("heart", near & (uptake.total(wall) > 40) & ~in_mass, doubtful=True)
        yield _other_chambers(uptake, ventricle, muscle_suv)
        return
    astray = np.linalg.norm((uptake.centre - expected) / SPREAD_MM, axis=1)
    # A small or thick-walled heart shows no cavity; nothing else fills its very place.
    filled = (astray < 1.8) & (uptake.part_ml > 60) & (uptake.part_ml < 450)
    yield Claim("heart", filled & uptake.is_bulky, doubtful=True)
    up, _, left = uptake.place
    patch = within & ~uptake.is_bulky & (up < PLACE[0] + 45) & (left > 0)
    # Most patches of wall are sheets. A round one may be a node, and beyond the wall's reach it is.
    node = patch & uptake.is_round
    is_beyond = np.linalg.norm(uptake.centre - expected, axis=1) > 60
    yield Claim("heart", node & is_beyond & (uptake.part_ml > 10), doubtful=True, counted=True)
    yield Claim("heart", node | (patch & (uptake.peak > 10)), doubtful=True)
    yield Claim("heart", filled | patch)
    yield Claim("heart", within, doubtful=True, counted=True)


def _masses_in_wall(uptake: Uptake, cells: np.ndarray, muscle_suv: float) -> Iterator[Claim]:
    """Muscle is thick in places and bright in others, but a mass is more so, or both at once."""

    def lumps(radius_mm: float, contrast: float) -> np.ndarray:
        return uptake.lumps(cells, radius_mm, contrast * muscle_suv, muscle_suv)

    yield Claim("heart", lumps(SOLID_MM, 1.5) | lumps(12, 2), doubtful=True, counted=True)
    yield Claim("heart", lumps(17, 0.9) | lumps(9, 1.55), doubtful=True)


def _other_chambers(uptake: Uptake, ventricle: Spheroid, muscle_suv: float) -> Claim:
    """Beside a bright left ventricle, the thin walls of the right one and of the atria show too."""
    near = np.linalg.norm(uptake.point - ventricle.centre - TO_RIGHT_HEART_MM, axis=1) < 80
    is_sheet = near & (uptake.suv < muscle_suv) & ~uptake.is_round
    thick = uptake.balls(near & (uptake.suv > 5), 9)
    return Claim("heart", is_sheet & ~uptake.around(thick, 24, is_sheet), doubtful=True)


def _evidence(suv: np.ndarray) -> np.ndarray:
    return np.log(suv.clip(1.2, 25))


def _muscle_suv(uptake: Uptake, ventricle: Spheroid) -> float | None:
    """Of the wall, if it is hollow: most ways out of the centre must cross an avid wall."""
    rays = ventricle.surface(DIRECTIONS)
    profiles = uptake.survey.at(ventricle.centre + np.linspace(0, 1, 11)[:, None, None] * rays)
    cavity, wall = np.median(profiles[:4]), profiles[5:].max(axis=0)
    is_wall = wall > max(1.35 * cavity, 3.5)
    return float(np.median(wall[is_wall])) if is_wall.mean() > 0.55 else None
