"""Small scans with known contents."""

from dataclasses import replace
from functools import cache

import numpy as np

from dicom_node.demo import body
from dicom_node.demo.nodes import ellipsoid
from inference.case import LESION_LABEL, PET, Case, Clinical, PetFacts
from inference.imaging.volume import Grid, Volume
from inference.lymphoma.pipeline import run
from inference.lymphoma.route import LymphomaSettings
from tests.support.lymphoma_simulation import real_host

host_in = cache(real_host)


def blob(grid, centre_mm, radii_mm):
    """An ellipsoid whose centre is measured from the grid's first corner, along its axes."""
    mask = np.zeros(grid.shape, bool)
    box, inside = ellipsoid(grid, centre_mm / grid.spacing_mm - 0.5, np.ones(3) * radii_mm)
    mask[box] = inside
    return mask


def ball(grid, centre_lps, radius_mm):
    return blob(grid, (grid.to_index(centre_lps) + 0.5) * grid.spacing_mm, radius_mm)


def spheres(*balls, spacing=(4, 4, 4), size_mm=(200, 120, 120)):
    """A block of SUV 1 with balls of (centre, radius, SUV) in it."""
    grid = Grid.axial(tuple(np.ceil(np.divide(size_mm, spacing)).astype(int)), spacing)
    suv = np.ones(grid.shape, np.float32)
    for centre, radius_mm, value in balls:
        suv[ball(grid, centre, radius_mm)] = value
    return Volume(suv, grid)


@cache
def healthy(seed):
    return body.healthy(np.random.default_rng(seed))


@cache
def patient(seed=3, site=(135, -25, 128), radii_mm=(30, 24, 20), suv=12):
    """The phantom with one mass, and that mass."""
    phantom = healthy(seed)
    mass = np.zeros(body.GRID.shape, bool)
    box, inside = ellipsoid(body.GRID, phantom.place(site), np.array(radii_mm, float))
    mass[box] = inside & (phantom.organs[box] == 0)
    array = body.scan(
        np.where(mass, np.float32(suv), phantom.suv), body.GRID, np.random.default_rng(0)
    )
    weight_kg = array.sum() * body.GRID.voxel_ml / 1000 / 0.65
    facts = PetFacts(weight_kg=float(weight_kg), uptake_min=60)
    volumes = {PET: Volume(array, body.GRID)}
    return Case("lymphoma", volumes, pet=facts, clinical=Clinical(age_years=70)), mass


def with_pet(case, pet):
    return replace(case, volumes={PET: pet})


def report(case, bundles=(), **settings):
    if isinstance(case, Volume):
        case = Case("fdg", {PET: case})
    (findings,) = run(case, LymphomaSettings(**settings), bundles)
    return findings


def numbers(findings):
    return {one.name: one.value for one in findings.measurements}


def words(findings):
    return {one.name: one.text for one in findings.conclusions}


def failed(findings):
    return {check.label for check in findings.checks if not check.passed}


def segment_of(findings, label, grid):
    """Return one segment on a grid. `LESION_LABEL` stands for all the lesions together."""
    start = "Lesion" if label == LESION_LABEL else label
    masks = [one.mask.on(grid).array for one in findings.segments if one.label.startswith(start)]
    return Volume(np.any(masks, axis=0), grid)
