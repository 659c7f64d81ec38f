"""One late image from a static or dynamic PET."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inference.amyloid.centiloid import AmyloidTracer
from inference.brain.head import Head, find_head
from inference.brain.numerics import exponential
from inference.brain.sampling import sample, smoothed
from inference.case import PET, Case, TimeFrame
from inference.errors import Decline
from inference.imaging.volume import Volume

USUAL_FRAME_MIN = 5
"""Only for choosing among frames that don't state their duration."""


@dataclass(frozen=True)
class LateImage:
    head: Head
    start_min: float | None  # After injection
    frames: int
    motion_mm: float  # The most that any frame's head lay from the middle frame's


def late_image(case: Case, tracer: AmyloidTracer) -> LateImage:
    if len(case.frames) < 2:
        return LateImage(find_head(case.volumes[PET]), case.pet.uptake_min, 1, 0)
    frames = late_frames(case.frames, tracer)
    if not all(frame.volume.array.max() > 0 for frame in frames):
        raise Decline("A late frame holds no activity. Reconstruct the others as one image.")
    middle = frames[len(frames) // 2]
    head = find_head(middle.volume)
    grid = head.volume.grid
    voxels = np.indices(grid.shape, np.float32).reshape(3, -1)
    total, minutes = np.zeros((2, voxels.shape[1]), np.float32)
    motion_mm = 0.0
    for frame in frames:
        motion, moved_mm = (np.eye(4), 0.0) if frame is middle else _align(frame.volume, head)
        values = sample(frame.volume, voxels, motion @ grid.affine)
        total += np.nan_to_num(values) * _minutes(frame)
        minutes += ~np.isnan(values) * _minutes(frame)
        motion_mm = max(motion_mm, moved_mm)
    mean = Volume((total / minutes).reshape(grid.shape), grid)
    return LateImage(find_head(mean), frames[0].start_min, len(frames), motion_mm)


def late_frames(frames: Sequence[TimeFrame], tracer: AmyloidTracer) -> list[TimeFrame]:
    """The frames nearest the tracer's window, enough to fill it; without times, the last ones."""
    opens, closes = tracer.window_min
    starts = [frame.start_min for frame in frames if frame.start_min is not None]
    durations = np.array([_minutes(frame) for frame in frames])
    if len(starts) == len(frames):
        away_min = np.abs(starts + durations / 2 - (opens + closes) / 2)
    else:
        away_min = durations.sum() - durations.cumsum()
    nearest = np.argsort(away_min, kind="stable")
    needed = durations[nearest].cumsum() - durations[nearest] / 2 <= closes - opens
    needed[0] = True
    # The early phase of a two-phase study must never make up for a short late phase.
    needed &= away_min[nearest] <= away_min.min() + closes - opens
    return [frames[index] for index in sorted(nearest[needed])]


def _minutes(frame: TimeFrame) -> np.float32:
    return np.float32(frame.duration_min or USUAL_FRAME_MIN)


def _align(frame: Volume, head: Head) -> tuple[np.ndarray, float]:
    """The rigid motion from `head` to `frame`, and how far it moves the head on average."""
    fixed, moving = smoothed(head.volume, 12, 6), smoothed(frame, 12, 4)
    grid = fixed.grid
    points = grid.to_patient(np.indices(grid.shape).reshape(3, -1).T) - head.centre_lps
    # The neck does not move with the skull.
    used = (np.linalg.norm(points, axis=1) < 110) & (points[:, 2] > -60)
    points, target = points[used], fixed.array.ravel()[used]
    gradients = np.reshape(np.gradient(fixed.array), (3, -1)).T[used]
    gradients = gradients @ np.linalg.inv(grid.affine[:3, :3])
    jacobian = np.c_[gradients, np.cross(points, gradients)]

    centre = np.eye(4)
    centre[:3, 3] = head.centre_lps
    motion = np.eye(4)
    for _ in range(20):
        values = sample(moving, points.T, centre @ motion)
        seen = ~np.isnan(values)
        # The frame's brightness is one more unknown.
        values = values[seen] / max(values[seen].mean(), 1e-12)
        step = np.linalg.lstsq(np.c_[jacobian[seen], values], target[seen])[0]
        twist = np.zeros((4, 4))
        twist[:3] = np.c_[np.cross(np.eye(3), step[3:6]), step[:3]]
        motion = motion @ exponential(twist)
        if np.abs(step[:6] * (1, 1, 1, 70, 70, 70)).max() < 0.05:
            break
    moved_mm = np.linalg.norm(points @ motion[:3, :3].T + motion[:3, 3] - points, axis=1).mean()
    return centre @ motion @ np.linalg.inv(centre), float(moved_mm)
