"""What age, disease and a poor scan do to a head in MNI space. Any of them can be off, as 0."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from dicom_node.demo.brain import ventricles
from inference.brain.atlas import MNI, atlas, mni_axes, ramp
from inference.brain.regions import built_in_regions
from inference.brain.sampling import axes_lps, smoothed
from inference.brain.template import below_tentorium, brainstem
from inference.imaging.volume import Volume

FAINT_PARTS = ("cerebellum", "posterior fossa", "lowest slices")


@dataclass(frozen=True)
class Ailments:
    white: float = 0  # How much more all white matter binds, or less, as a share
    ventricles_mm: float = 0  # How far they have grown, at the cost of the tissue around them
    lesions: float = 0  # The share of its uptake that deep white matter has lost
    atrophy: float = 0  # The share of its uptake that the cerebrum's outer 8 mm have lost
    blur_mm: float = 0  # On top of the image's own

    def of(self, head: Volume) -> Volume:
        from_ventricles_mm, depth_mm = _distances_mm()
        cerebrum = _cerebrum()
        deep_white = atlas().white * ramp(depth_mm - 14, 12) * ramp(24 - from_ventricles_mm, 12)
        kept = (
            (1 + self.white * atlas().white)
            * (
                1
                - 0.85 * ramp(self.ventricles_mm - from_ventricles_mm, 2) * (from_ventricles_mm > 0)
            )
            * (1 - self.lesions * deep_white * cerebrum)
            * (1 - self.atrophy * ramp(8 - depth_mm, 6) * atlas().brain * cerebrum)
        )
        # The changes are seen through a scanner too.
        return smoothed(head.with_array(head.array * _blurred(kept, 6)), self.blur_mm)


def with_pushing_ventricles(head: Volume, growth_mm: float) -> Volume:
    """They press the cerebrum towards its surface, which a right normalisation would undo."""
    from_ventricles_mm, depth_mm = _distances_mm()
    outwards = np.array(np.gradient(_blurred(from_ventricles_mm, 10)))
    outwards /= np.maximum(np.linalg.norm(outwards, axis=0), 1)
    share = depth_mm / np.maximum(from_ventricles_mm + depth_mm - growth_mm, 1)
    moved_mm = _blurred(np.minimum(growth_mm * share, from_ventricles_mm) * _cerebrum(), 5)
    index = np.indices(MNI.shape) - outwards * moved_mm / MNI.spacing_mm[0]
    return head.with_array(ndimage.map_coordinates(head.array, index, order=1))


def unevenly(head: Volume, rng: np.random.Generator) -> Volume:
    """No two brains are alike: the uptake wanders by 4% over a few centimetres."""
    field = _blurred(rng.standard_normal(MNI.shape, np.float32), 25)
    return head.with_array(head.array * (1 + 0.04 * field / field[atlas().brain].std()))


def with_faint(head: Volume, part: str, loss: float) -> Volume:
    """Below the tentorium, as from a shifted attenuation map, or at the end of the axial field."""
    cerebellum = ndimage.binary_dilation(built_in_regions().cerebellum, iterations=3)
    where = {
        "cerebellum": cerebellum,
        "posterior fossa": np.maximum(cerebellum, np.maximum(below_tentorium(MNI), brainstem(MNI))),
        "lowest slices": np.broadcast_to(ramp(-12 - mni_axes(MNI)[2], 24), MNI.shape),
    }[part]
    return head.with_array(head.array * (1 - np.float32(loss) * _blurred(where, 6)))


def with_perfusion(head: Volume, fdg: Volume, share: float) -> Volume:
    """An early start, in which the cerebellum has this much more. FDG stands for perfusion."""
    reference = built_in_regions().cerebellum
    scale = share * head.array[reference].mean() / fdg.array[reference].mean()
    return head.with_array(head.array + np.float32(scale) * fdg.array)


def random_lobe(rng: np.random.Generator) -> tuple[str, np.ndarray]:
    """Return the name and soft mask of one whole lobe on one side."""
    (x, y, z), left = mni_axes(MNI), axes_lps(MNI)[0]
    lobes = {
        "frontal": y > 5,
        "precuneus": (x < 20) & (y < -25) & (y > -78) & (z > 12),
        "parietal": (x > 20) & (y < -25) & (y > -78) & (z > 22),
        "temporal": (x > 40) & (y < 5) & (y > -70) & (z < 18),
        "occipital": y < -72,
    }
    name, side = rng.choice(list(lobes)), rng.choice(["right", "left"])
    where = lobes[name] & (left > 0 if side == "left" else left < 0)
    return f"{side} {name}", _blurred(np.broadcast_to(where, MNI.shape), 6)


@cache
def _cerebrum() -> np.ndarray:
    return (1 - below_tentorium(MNI)) * (1 - brainstem(MNI))


def _blurred(image: np.ndarray, fwhm_mm: float) -> np.ndarray:
    return smoothed(Volume(image, MNI), fwhm_mm).array


@cache
def _distances_mm() -> tuple[np.ndarray, np.ndarray]:
    """From the lateral ventricles, and from the brain's surface inwards."""
    depth_mm = ndimage.distance_transform_edt(atlas().brain, 2)
    lateral = ventricles(depth_mm) & (mni_axes(MNI)[0] > 2)
    return ndimage.distance_transform_edt(~lateral, 2), depth_mm
