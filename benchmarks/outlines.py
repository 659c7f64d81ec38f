"""Prints how well MR lesions are rebuilt from a few outlines, and proposed from a box."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import typer

from inference.imaging.contours.interpolation import interpolate_slices
from inference.imaging.contours.proposal import propose_lesion
from inference.imaging.volume import bounding_box
from tests.support.mr_lesions import dragged_box, ellipsoid, held_out, outlined_on

BEST_ELLIPSOID_SCALE = 0.85  # For dragged boxes, on the lesions that were used for tuning


def main(testdata: Path, seed: int = 1, boxes: int = 5) -> None:
    """Print each method's Dice overlap with the true masks, and its share of their volumes."""
    rng, scores = np.random.default_rng(seed), defaultdict(list)
    for image, mask in held_out(testdata / "sarcoma-lesions"):
        shape, tight = mask.grid.shape, bounding_box(mask.array)
        found = [
            ("Every 2nd slice", interpolate_slices(outlined_on(mask, step=2)).array),
            ("Every 4th slice", interpolate_slices(outlined_on(mask, step=4)).array),
            ("Five slices", interpolate_slices(outlined_on(mask, count=5)).array),
            ("Three slices", interpolate_slices(outlined_on(mask, count=3)).array),
            ("Tight box: proposal", propose_lesion(image, tight).array),
            ("Tight box: ellipsoid", ellipsoid(shape, tight)),
        ]
        for box in (dragged_box(mask, rng) for _ in range(boxes)):
            found += [
                ("Dragged box: proposal", propose_lesion(image, box).array),
                ("Dragged box: ellipsoid", ellipsoid(shape, box)),
                ("Dragged box: shrunk ellipsoid", ellipsoid(shape, box, BEST_ELLIPSOID_SCALE)),
            ]
        for method, array in found:
            own, true = array.sum(), mask.array.sum()
            scores[method].append((2 * (array & mask.array).sum() / (own + true), own / true))
    for method, values in scores.items():
        dice, share = np.transpose(values)
        print(
            f"{method}: Dice median {np.median(dice):.2f}, lowest {dice.min():.2f}; "
            f"volume median {np.median(share):.0%}, from {share.min():.0%} to {share.max():.0%}"
        )


if __name__ == "__main__":
    typer.run(main)
