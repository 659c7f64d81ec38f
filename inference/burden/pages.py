"""The captures: projections of the whole body, and slices through the largest lesions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from inference.burden.analysis import LIVER_SPHERE_MM, BurdenAnalysis
from inference.figures import Outline, Page, Palette, Picture, Role, Scale, Table, Tag
from inference.imaging.volume import Grid, Volume, bounding_box
from inference.imaging.voxels import Voxels, box_around

MOST_TAGGED = 6
CT_WINDOW_HU = (-160.0, 240.0)
FUSED_PIXEL_MM = 1.5
LEGEND = {
    Role.LESION: "Counted",
    Role.SET_ASIDE: "Set aside",
    Role.DOUBTFUL: "Doubtful",
    Role.OTHER: "Other contour",
    Role.REFERENCE: "Liver reference",
}

Layers = Sequence[tuple[Role, Voxels]]


def overview(analysis: BurdenAnalysis, layers: Layers) -> Page:
    views = (("Coronal MIP", 1, "RLHF"), ("Sagittal MIP", 2, "APHF"))
    pictures = tuple(_projection(analysis, layers, *view) for view in views)
    return Page("Tumour burden", pictures, legend=_legend(pictures))


def largest_lesions(
    analysis: BurdenAnalysis, layers: Layers, ct: Volume | None, table: Table
) -> Page:
    count = min(len(analysis.burden.lesions), MOST_TAGGED)
    pictures = tuple(_slice(analysis, layers, ct, number) for number in range(count))
    columns = count if count < 3 else (count + 1) // 2
    return Page("Largest lesions", pictures, columns, _legend(pictures), (table,))


def _legend(pictures: Sequence[Picture]) -> dict[Role, str]:
    drawn = {outline.role for picture in pictures for outline in picture.outlines}
    return {role: text for role, text in LEGEND.items() if role in drawn}


def _projection(
    analysis: BurdenAnalysis, layers: Layers, caption: str, axis: int, letters: str
) -> Picture:
    pet, across = analysis.pet, 3 - axis
    mip = pet.array.max(axis=axis)
    spacing = pet.grid.spacing_mm[[0, across]]
    masks = [(role, voxels.shadow(axis)) for role, voxels in layers if len(voxels)]
    if (liver_lps := analysis.segmentation.anatomy.liver_lps) is not None:
        offsets = (
            np.moveaxis(np.indices(mip.shape), 0, -1) - pet.grid.to_index(liver_lps)[[0, across]]
        )
        masks.insert(
            0, (Role.REFERENCE, np.linalg.norm(offsets * spacing, axis=2) <= LIVER_SPHERE_MM / 2)
        )
    body = (mip > 0.6 * analysis.segmentation.anatomy.tissue_suv).mean(axis=0) > 0.04
    columns = _margin(np.any([body, *(mask.any(axis=0) for _, mask in masks)], axis=0), spacing[1])
    tags = []
    for number, lesion in enumerate(analysis.burden.lesions[:MOST_TAGGED], 1):
        row, column = pet.grid.to_index(lesion.centroid_lps)[[0, across]]
        tags.append(Tag(len(mip) - 1 - row, column - columns.start, str(number)))
    return Picture(
        mip[::-1, columns],
        (float(spacing[0]), float(spacing[1])),
        Scale(0, 8, Palette.INVERTED, "SUV"),
        caption,
        letters,
        tuple(Outline(mask[::-1, columns], role) for role, mask in masks),
        tuple(tags),
    )


def _margin(used: np.ndarray, spacing_mm: float) -> slice:
    return bounding_box(used, round(15 / spacing_mm))[0] if used.any() else slice(0, None)


def _slice(analysis: BurdenAnalysis, layers: Layers, ct: Volume | None, number: int) -> Picture:
    pet, lesions = analysis.pet, analysis.burden.lesions[:MOST_TAGGED]
    level, *spot = lesions[number].hottest
    # One frame for all the slices, so that they are drawn to one scale
    body = pet.array[[lesion.hottest[0] for lesion in lesions]].max(axis=0)
    body = body > 0.6 * analysis.segmentation.anatomy.tissue_suv
    frame = []
    for axis in (0, 1):
        used = body.mean(axis=1 - axis) > 0.06
        used[[lesion.hottest[axis + 1] for lesion in lesions]] = True
        frame.append(_margin(used, pet.grid.spacing_mm[axis + 1]))
    plane = pet.crop((slice(level, level + 1), *frame))
    masks = [(role, voxels[voxels.index[0] == level].shadow(0)) for role, voxels in layers]
    outlines = [Outline(mask[tuple(frame)], role) for role, mask in masks if mask.any()]

    zoom = max(round(plane.grid.spacing_mm[1:].min() / FUSED_PIXEL_MM), 1)
    fine = _subdivided(plane.grid, zoom)
    backdrop = None if ct is None else _window(ct, fine)
    if backdrop is None:
        zoom = 1
    else:
        plane = plane.on(fine)
        outlines = [Outline(o.mask.repeat(zoom, 0).repeat(zoom, 1), o.role) for o in outlines]
    row, column = (np.subtract(spot, [part.start for part in frame]) + 0.5) * zoom - 0.5
    top = float(np.clip(np.ceil(max(lesion.suv_peak for lesion in lesions)), 8, 20))
    return Picture(
        plane.array[0],
        (float(plane.grid.spacing_mm[1]), float(plane.grid.spacing_mm[2])),
        Scale(0, top, Palette.INVERTED if backdrop is None else Palette.HOT, "SUV"),
        f"Lesion {number + 1}: {lesions[number].volume_ml:.1f} mL, "
        f"SUVmax {lesions[number].suv_max:.1f}",
        "RLAP",
        tuple(outlines),
        (Tag(row, column, str(number + 1)),),
        backdrop,
    )


def _subdivided(plane: Grid, zoom: int) -> Grid:
    step = np.diag([1, 1 / zoom, 1 / zoom, 1])
    step[1:3, 3] = (1 / zoom - 1) / 2
    return Grid((1, plane.shape[1] * zoom, plane.shape[2] * zoom), plane.affine @ step)


def _window(ct: Volume, plane: Grid) -> np.ndarray | None:
    """None where the CT does not reach the slice."""
    box = box_around(plane, ct.grid)
    if box is None:
        return None
    hu = ct.crop(box).on(plane, fill=-1000).array[0]
    return np.interp(hu, CT_WINDOW_HU, (0, 1)) if hu.max() > CT_WINDOW_HU[0] else None
