"""Lymphoma and other tumours: where they arise, and how they are painted.

A lesion keeps its place and shape, so that it can be painted again, smaller or fainter, on a map
of the same patient's next visit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from inference.physiology.labels import Organ, UptakeSource
from tests.support.painting.anatomy import SIDES, VOXEL_MM, Extent, MapLabel, RealTumour
from tests.support.painting.canvas import BodyCanvas, Matter, Shape, log_uniform, mottle, uneven
from tests.support.painting.frame import BodyFrame
from tests.support.painting.sites import SITES, Places

# A mass grows up to these and around them.
SPARED = (
    Matter.AIR,
    UptakeSource.BRAIN,
    UptakeSource.HEART,
    UptakeSource.KIDNEYS,
    UptakeSource.BLADDER,
)
HARD_SITES = ("by the bladder",) * 3 + (
    "kidney",
    "by a kidney",
    "heart",
    "by the heart",
    "arm",
    "perineum",
    "leg",
    "lower neck",
)
INVADED = {"kidney": UptakeSource.KIDNEYS, "heart": UptakeSource.HEART}


@dataclass(frozen=True)
class PaintedLesion:
    site: str
    side: int
    volume_ml: float
    suv: float
    seed: int  # Fixes its exact place and its shape
    tumour: RealTumour | None = None  # Gives it a real tumour's shape and texture


def draw_lesions(
    rng: np.random.Generator, tumours: Sequence[RealTumour] = ()
) -> list[PaintedLesion]:
    """Return a patient's disease: none, a lesion or two, or many of like avidity."""
    count = rng.choice((0, rng.integers(1, 4), rng.integers(4, 15)), p=(0.08, 0.4, 0.52))
    weights = np.array([site.weight for site in SITES.values()])
    avidity, lesions = log_uniform(rng, 4.8, 32), []
    for name in rng.choice(list(SITES), count, p=weights / weights.sum()):
        most_ml = SITES[name].most_ml
        volume_ml = log_uniform(rng, most_ml / 8 if rng.random() < 0.35 else 1.5, most_ml)
        is_real = len(tumours) > 0 and volume_ml > 15 and rng.random() < 0.3
        tumour = tumours[rng.integers(len(tumours))] if is_real else None
        suv = avidity * rng.lognormal(0, 0.25)
        lesions.append(
            PaintedLesion(
                str(name), int(rng.choice(SIDES)), volume_ml, suv, int(rng.integers(2**31)), tumour
            )
        )
    return lesions


def draw_hard_lesions(rng: np.random.Generator) -> list[PaintedLesion]:
    """Return a few lesions at the sites where disease is most easily taken for an organ."""
    return [
        PaintedLesion(
            site=str(name),
            side=int(rng.choice(SIDES)),
            volume_ml=log_uniform(rng, 5, SITES[name].most_ml),
            suv=log_uniform(rng, 6, 32),
            seed=int(rng.integers(2**31)),
        )
        for name in rng.choice(HARD_SITES, rng.integers(1, 4))
    ]


def paint_lesion(canvas: BodyCanvas, frame: BodyFrame, lesion: PaintedLesion) -> None:
    rng, site = np.random.default_rng(lesion.seed), SITES[lesion.site]
    centre = site.place(Places(canvas.anatomy, frame, lesion.side, rng)) + rng.normal(0, 6, 3)
    radii = (
        np.cbrt(lesion.volume_ml * 750 / np.pi)
        * np.array(site.proportions)
        * rng.lognormal(0, 0.15, 3)
    )
    spared = tuple(paint for paint in SPARED if paint is not INVADED.get(lesion.site))
    if lesion.site == "whole spleen":
        shapes = _spleen(canvas, lesion.volume_ml)
    elif lesion.site == "skeleton":
        shapes = _skeleton(canvas, rng)
    elif lesion.tumour is not None:
        shapes = _real_tumour(canvas, lesion.tumour, centre, lesion.volume_ml, rng)
    elif site.is_nodal and rng.random() < 0.4:
        shapes = _chain(canvas, centre, radii, rng)
    else:
        shapes = _mass(canvas, centre, radii, rng)
    spread, grain_mm = rng.uniform(0.03, 0.36), rng.choice((4, 8, 12))
    for shape, share in shapes:
        suv = np.maximum(uneven(rng, shape, lesion.suv, spread, grain_mm) * share, 1)
        canvas.fill(canvas.without(shape, *spared), suv, UptakeSource.LESION)


Piece = tuple[Shape, np.ndarray | float]  # A shape, and its uptake as a share of the lesion's


def _mass(
    canvas: BodyCanvas, centre: np.ndarray, radii: np.ndarray, rng: np.random.Generator
) -> list[Piece]:
    """Return a smooth or lobed mass, which may have a necrotic core if it is large."""
    box = canvas.box(centre - 1.4 * radii.max(), centre + 1.4 * radii.max())
    axes = Rotation.from_rotvec(rng.normal(0, 0.3, 3)).as_matrix()
    lobes = rng.choice((0, 3, 7))
    cover = canvas.ellipsoid_in(box, centre, radii * (0.87 if lobes else 1), axes)
    for way in Rotation.random(7, rng).apply((0.75, 0, 0))[:lobes]:
        lobe_radii = np.full(3, radii.mean() * rng.uniform(0.3, 0.6))
        cover = np.maximum(cover, canvas.ellipsoid_in(box, centre + way * radii, lobe_radii, axes))
    share = 1.0
    if rng.random() < 0.25 and radii.mean() > 20:
        core = canvas.ellipsoid_in(
            box, centre + rng.normal(0, 0.12, 3) * radii, radii * rng.uniform(0.3, 0.72), axes
        )
        share = 1 - core * rng.uniform(0.6, 0.95)
    return [(Shape(box, cover), share)]


def _chain(
    canvas: BodyCanvas, centre: np.ndarray, radii: np.ndarray, rng: np.random.Generator
) -> list[Piece]:
    """Return separate and matted nodes along the vessels."""
    count = rng.integers(3, 12)
    size = radii.mean() / np.cbrt(count)
    places = centre + rng.uniform(-1, 1, (count, 3)) * (radii * (1.5, 0.8, 0.8) + (18, 4, 4))
    return [
        (
            canvas.ellipsoid(
                place, size * rng.uniform(0.6, 1.3) * rng.uniform((1, 0.8, 0.8), (1.5, 1.1, 1.1))
            ),
            rng.uniform(0.65, 1.2),
        )
        for place in places
    ]


def _real_tumour(
    canvas: BodyCanvas,
    tumour: RealTumour,
    centre: np.ndarray,
    volume_ml: float,
    rng: np.random.Generator,
) -> list[Piece]:
    own_ml = np.count_nonzero(tumour.uptake) * tumour.spacing_mm.prod() / 1000
    spacing = tumour.spacing_mm * np.cbrt(volume_ml / own_ml)
    reach = (spacing * tumour.uptake.shape).max() / 2
    box = canvas.box(centre - reach, centre + reach)
    shape = canvas.suv[box].shape
    if 0 in shape:
        return []
    to_index = Rotation.random(rng=rng).as_matrix() / spacing[:, None]
    first = np.array([x.flat[0] for x in canvas.offsets(box, centre)])
    start = to_index @ first + np.divide(tumour.uptake.shape, 2)
    share = ndimage.affine_transform(tumour.uptake, to_index * VOXEL_MM, start, shape, order=1)
    return [(Shape(box, (share > 0.08).astype(np.float32)), share)]


def _spleen(canvas: BodyCanvas, volume_ml: float) -> list[Piece]:
    """Return the whole spleen, swollen downwards and forwards if it is to be larger."""
    spleen = canvas.anatomy[MapLabel.SPLEEN]
    if spleen.volume_ml < 20:
        return []
    growth = np.clip(np.cbrt(volume_ml / spleen.volume_ml), 1, 1.7)
    anchor = spleen.high - (0, 10, 10)
    shape = canvas.region(Extent(anchor + (spleen.points - anchor) * growth))
    cover = (ndimage.uniform_filter(shape.cover, 3) > 0.4 / growth**3).astype(np.float32)
    canvas.organs[shape.box][(cover > 0) & (canvas.organs[shape.box] == Organ.NONE)] = Organ.SPLEEN
    return [(Shape(shape.box, cover), 0.75)]


def _skeleton(canvas: BodyCanvas, rng: np.random.Generator) -> list[Piece]:
    """Return patches throughout the marrow below the skull."""
    box = canvas.box((-1e4, -1e4, -1e4), (canvas.anatomy.brain_base - 20, 1e4, 1e4))
    is_bone = canvas.paints[box] == Matter.BONE
    patches = mottle(rng, is_bone.shape, 12) > rng.uniform(-0.3, 1.2)
    return [(Shape(box, (is_bone & patches).astype(np.float32)), 1.0)]
