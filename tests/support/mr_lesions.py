"""Real sarcomas on T1, and what a reader would draw of them."""

import numpy as np

from inference.imaging.nifti import read_nifti
from inference.imaging.volume import bounding_box


def held_out(folder):
    """Return the images and masks of the nine lesions that played no part in tuning."""
    lesions = []
    for path in sorted(folder.glob("*_MR_T1.nii"))[1::2]:
        mask = read_nifti(path.with_stem(f"{path.stem}_mask"))
        lesions.append((read_nifti(path), mask.with_array(mask.array > 0)))
    return lesions


def outlined_on(mask, step=None, count=None):
    """Return a mask's first and last slice, with every `step`th or with `count` in all."""
    slices = bounding_box(mask.array)[0]
    first, last = slices.start, slices.stop - 1
    kept = np.r_[first:last:step, last] if step else np.linspace(first, last, count).round()
    return mask.with_array(mask.array & np.isin(np.arange(len(mask.array)), kept)[:, None, None])


def dragged_box(mask, rng):
    """Return a box around a mask, each side of which is from 3% too tight to 15% too loose."""
    box = []
    for part in bounding_box(mask.array):
        before, after = np.round(rng.uniform(-0.03, 0.15, 2) * (part.stop - part.start)).astype(int)
        box.append(slice(max(part.start - before, 0), part.stop + after))
    return tuple(box)


def ellipsoid(shape, box, scale=1.0):
    """Return the mask of the ellipsoid that fills a box, shrunk about its middle by `scale`."""
    mask = np.zeros(shape, bool)
    axes = np.ix_(*((2 * np.arange(n) + 1) / n - 1 for n in mask[box].shape))
    mask[box] = sum(along**2 for along in axes) < scale**2
    return mask
