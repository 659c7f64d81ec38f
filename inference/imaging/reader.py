"""Reads a series' pixels into a volume: PET in SUVbw, CT in HU, MR as it is rescaled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from inference.case import PetFacts, TimeFrame
from inference.dicom.elements import Buffer, Elements
from inference.dicom.frames import frame_views
from inference.dicom.header import Header, header_of
from inference.dicom.instance import Instance, open_instance, read_dataset
from inference.dicom.pet import Acquisition, PetParameters, units_of
from inference.dicom.pixels import stored_frames
from inference.dicom.series import Series, SeriesKind, describe
from inference.dicom.stacks import Slice
from inference.errors import Decline
from inference.imaging.pet.decay import acquisition_starts_s, read_timing
from inference.imaging.pet.suv import plausible_height_cm, proportional_factors, suv_factors
from inference.imaging.source import Source, SourceFrame
from inference.imaging.volume import Grid, Volume

Read = Callable[[str], Buffer]
"""Gives an instance's bytes by its SOP Instance UID."""

MOST_VOXELS = 450_000_000  # They take 1.8 GB as float32.


@dataclass(frozen=True)
class Image:
    """Holds a volume that was read from DICOM, with the facts on where it came from."""

    volume: Volume  # Never sheared. Of a dynamic PET, the last frame.
    series: Series
    source: Source
    pet: PetFacts = field(default_factory=PetFacts)
    frames: tuple[TimeFrame, ...] = ()
    notes: tuple[str, ...] = ()


def read_image(sop_uids: Iterable[str], read: Read, needs_suv: bool = False) -> Image:
    """Read the instances of one series into a volume. Raises `Decline`.

    Unless it `needs_suv`, a PET with no SUV is read in its own units, and `pet.is_suv` is False.
    """
    instances = {uid: open_instance(read(uid)) for uid in sop_uids}
    series = _only_series([header_of(instance) for instance in instances.values()])
    if not all(uid in instances for uid in series.sop_uids):
        raise Decline(
            "An instance is not the one that was received. Send the series again.",
            "instance_changed",
        )
    assert series.grid is not None
    slices = [one for stack in series.used for one in stack.slices]
    views = _views(slices, instances)
    factors: Sequence[float] = [1.0] * len(slices)
    facts = PetFacts()
    spans: list[tuple[float | None, float | None]] = []
    if pet := series.header.pet:
        factors, facts, spans = _calibrate(views, pet, len(series.used), needs_suv)
    scales = [_scale(view, f, pet is not None) for view, f in zip(views, factors, strict=True)]
    del views  # So that each file's bytes are freed once its pixels are copied
    arrays = _fill(series, slices, scales, instances)
    if series.acquisition is not Acquisition.DYNAMIC and len(arrays) > 1:
        arrays = _geometric_mean(arrays)[None]
    volumes = [_upright(Volume(array, series.grid)) for array in arrays]
    frames = [TimeFrame(v, *span) for v, span in zip(volumes, spans, strict=False)]
    tilt = () if volumes[0].grid is series.grid else ("Resampled to undo the gantry's tilt.",)
    return Image(
        volumes[-1],
        series,
        _source(series.grid, series.used[-1].slices, read),
        facts,
        tuple(frames) if len(frames) > 1 else (),
        series.notes + tilt,
    )


def _only_series(headers: Sequence[Header]) -> Series:
    """Return the one image series among the headers. Raises `Decline` unless it can be read."""
    found = describe(headers)
    images = [series for series in found if series.kind is SeriesKind.IMAGE]
    if len(images) != 1:
        why = found[0].reason if found and not images else ""
        raise Decline(
            f"The instances are not one series of images. {why}".strip(), "not_one_series"
        )
    series = images[0]
    if series.reason:
        raise Decline(series.reason, series.code)
    if (voxels := series.voxel_count * len(series.used)) > MOST_VOXELS:
        raise Decline(
            f"The series has {voxels // 10**6} million voxels, and the limit is "
            f"{MOST_VOXELS // 10**6} million. Send a coarser reconstruction or fewer frames.",
            "too_many_voxels",
        )
    return series


def _views(slices: Sequence[Slice], instances: Mapping[str, Instance]) -> list[Elements]:
    """Return the attributes of each slice."""
    used = {one.header.sop_uid for one in slices}
    views = {uid: list(frame_views(instances[uid].elements)) for uid in used}
    return [views[one.header.sop_uid][one.number] for one in slices]


def _calibrate(
    views: Sequence[Elements], pet: PetParameters, frame_count: int, needs_suv: bool
) -> tuple[Sequence[float], PetFacts, list[tuple[float | None, float | None]]]:
    """Return each slice's factor, the facts, and each time frame's start and duration in min."""
    timings = [read_timing(view) for view in views]
    try:
        calibration = suv_factors(views, timings, pet)
        factors, basis, is_suv = calibration.factors, calibration.basis, True
    except Decline as why:
        if needs_suv:
            raise
        factors, basis, is_suv = proportional_factors(timings, pet), f"No SUV: {why}", False
    starts_s = acquisition_starts_s(timings, pet)
    starts = np.array(starts_s or [0.0] * len(views)).reshape(frame_count, -1) / 60
    durations = np.array([timing.duration_s or np.nan for timing in timings]) / 60
    ends = starts + durations.reshape(starts.shape)

    def span(frames: slice | int) -> tuple[float | None, float | None]:
        start = float(starts[frames].min())
        duration = float(ends[frames].max()) - start
        return start if starts_s else None, None if np.isnan(duration) else duration

    dose_mbq = pet.dose_bq / 1e6 if pet.dose_bq else None
    weight_kg, height_cm = pet.weight_kg or None, plausible_height_cm(views[0])
    facts = PetFacts(is_suv, weight_kg, dose_mbq, *span(slice(None)), basis, height_cm)
    return factors, facts, [span(frame) for frame in range(frame_count)]


def _scale(view: Elements, factor: float, is_pet: bool) -> tuple[float, float]:
    """Return the slope and the intercept that take a frame's stored values to the volume's."""
    mapping = units_of(view)[2] if is_pet and "Units" not in view else None
    holder, prefix = (mapping, "RealWorldValue") if mapping else (view, "Rescale")
    slope, intercept = holder.number(f"{prefix}Slope"), holder.number(f"{prefix}Intercept")
    if slope is None and not is_pet and not view.text("RescaleSlope"):
        slope = 1.0
    if intercept is None and not holder.text(f"{prefix}Intercept"):
        intercept = 0.0
    if slope is None or not 0 <= slope * factor < 1e15:
        raise _bad_scale(f"{prefix}Slope")
    if intercept is None or abs(intercept * factor) > 1e15:
        raise _bad_scale(f"{prefix}Intercept")
    return slope * factor, intercept * factor


def _bad_scale(keyword: str) -> Decline:
    return Decline(
        f"An image's {keyword} is missing or invalid. Send the series as the scanner wrote it.",
        "invalid_rescale",
    )


def _fill(
    series: Series,
    slices: Sequence[Slice],
    scales: Sequence[tuple[float, float]],
    instances: dict[str, Instance],
) -> np.ndarray:
    """Return the scaled voxels of all stacks that are used. Empties `instances` to free memory."""
    plane = slices[0].frame.plane
    array = np.empty((len(slices), plane.rows, plane.columns), np.float32)
    places: dict[str, list[int]] = defaultdict(list)
    for place, one in enumerate(slices):
        places[one.header.sop_uid].append(place)
    for uid, own in places.items():
        frames = stored_frames(instances.pop(uid), [slices[place].number for place in own])
        for place, stored in zip(own, frames, strict=True):
            slope, intercept = scales[place]
            if slope < 1e-30 and stored.any():  # Scanners give empty slices a slope of zero.
                raise _bad_scale("RescaleSlope")
            target = array[place]
            target[...] = stored
            target *= slope
            if intercept:
                target += intercept
    return array.reshape(len(series.used), -1, plane.rows, plane.columns)


def _geometric_mean(directions: np.ndarray) -> np.ndarray:
    """Return the trace image of a DWI's directions. Overwrites its argument."""
    with np.errstate(divide="ignore"):
        np.log(np.maximum(directions, 0, out=directions), out=directions)
    return np.exp(directions.mean(axis=0))


def _upright(volume: Volume) -> Volume:
    """Undo a gantry's tilt by shifting each slice in its plane, so that the axes are square."""
    grid = volume.grid
    in_plane = grid.affine[:3, 1:3]
    shift = np.linalg.lstsq(in_plane, grid.affine[:3, 0])[0]  # Pixels for each slice
    drift = shift * (grid.shape[0] - 1)
    if np.abs(drift).max() < 0.01:
        return volume
    if np.linalg.norm(in_plane @ shift) > 0.8 * grid.spacing_mm[0]:
        raise Decline(
            "ImagePositionPatient and ImageOrientationPatient imply a tilt of over 50°. Send the "
            "series as the scanner wrote it.",
            "implausible_tilt",
        )
    drift = np.round(drift).astype(int)
    affine = grid.affine.copy()
    affine[:3, 0] -= in_plane @ shift
    affine[:3, 3] += in_plane @ np.minimum(drift, 0)
    shape = (grid.shape[0], *(np.abs(drift) + grid.shape[1:]).tolist())
    return volume.on(Grid(shape, affine), fill=float(volume.array.min()))


def _source(grid: Grid, slices: Sequence[Slice], read: Read) -> Source:
    """Return the record of which instance and frame each slice came from."""
    frames = [
        SourceFrame(
            header.sop_class_uid, header.sop_uid, number + 1 if header.is_enhanced else None
        )
        for header, number, _ in slices
    ]
    return Source(grid, tuple(frames), lambda uid: read_dataset(read(uid)))
