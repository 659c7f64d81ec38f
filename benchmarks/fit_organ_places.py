"""Fits the usual places of organs to painted scans of the fitting patients, and writes them.

python -m benchmarks.fit_organ_places TESTDATA WORK_FOLDER
"""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import typer

from benchmarks.fit_organ_network import painted
from inference.imaging.volume import Grid, Volume
from inference.physiology.coarse_grid import COARSE_MM, CoarseScan
from inference.physiology.labels import Organ, UptakeSource
from inference.physiology.landmarks import OrganMap, find_landmarks, width_mm
from inference.physiology.places import PLACES_FILE
from tests.support.painting.anatomy import Split
from tests.support.painting.patients import PaintedPatients

PAIRED = ("kidney", "ureter")
MAD_TO_DEVIATION = 1.4826


def true_points(
    organs: OrganMap, sources: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return the points that stand for each place in one painted scan."""
    found = {}
    ends = {
        "brain base": (Organ.BRAIN, min),
        "lung apex": (Organ.LUNGS, max),
        "bladder floor": (Organ.BLADDER, min),
    }
    for name, (organ, end) in ends.items():
        if (
            len(points := organs.points(organ))
            and 0 < (height := end(points[:, 0])) < organs.scan.top - 1
        ):
            found[name] = np.array([(height, *points.mean(axis=0)[1:])])
    if len(points := organs.points(Organ.KIDNEYS)):
        is_left = points[:, 2] > points[:, 2].mean()
        found["kidney"] = np.array(
            [points[side].mean(axis=0) for side in (is_left, ~is_left) if side.any()]
        )
    is_avid = organs.scan.suv >= 4
    if len(points := np.argwhere(is_avid & (sources == UptakeSource.HEART)) * COARSE_MM):
        found["myocardium"] = points.mean(axis=0, keepdims=True)
    if len(points := np.argwhere(is_avid & (sources == UptakeSource.URETERS)) * COARSE_MM):
        found["ureter"] = rng.choice(points, 3)
    return found


def main(testdata: Path, work: Path, scans: int = 600, seed: int = 1) -> None:
    patients, rng = PaintedPatients(testdata, Split.FITTING, seed), np.random.default_rng(seed)
    places, widths = defaultdict(list), []
    for number in range(scans):
        suv, sources, labels = painted(patients, number, work)
        grid = Grid.axial(suv.shape, np.full(3, COARSE_MM))
        organs = OrganMap(Volume(labels, grid), CoarseScan(suv.astype(np.float32), grid))
        if (width := width_mm(organs)) is None or (labels[-4:] == Organ.LIVER).any():
            continue
        widths.append(width)
        marks = find_landmarks(organs)
        for name, points in true_points(organs, sources, rng).items():
            up_mm, depth, left_mm = marks.place(points)
            places[name] += zip(
                up_mm, depth, np.abs(left_mm) if name in PAIRED else left_mm, strict=True
            )
    fitted = {}
    for name, values in sorted(places.items()):  # Medians, since a few kidneys are grafts
        mean = np.median(values, axis=0)
        deviation = MAD_TO_DEVIATION * np.median(np.abs(values - mean), axis=0)
        fitted[name] = {
            "mean": mean.round(2).tolist(),
            "deviation": deviation.round(2).tolist(),
            "is_paired": name in PAIRED,
        }
    rows = ",\n".join(f'  "{name}": {json.dumps(place)}' for name, place in fitted.items())
    PLACES_FILE.write_text(f"{{\n{rows}\n}}\n")
    print(f"The median width across lungs, liver and spleen is {np.median(widths):.0f} mm.")


if __name__ == "__main__":
    typer.run(main)
