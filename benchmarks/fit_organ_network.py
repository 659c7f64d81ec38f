"""Fits the organ network to painted scans of the fitting patients, and writes its weights.

    python -m benchmarks.fit_organ_network TESTDATA WORK_FOLDER

The work folder keeps the painted scans and a checkpoint, from which an interrupted fit goes on.
"""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import torch
import typer
from safetensors.torch import load_file, save_file
from scipy import ndimage
from torch.nn import functional

from inference.physiology import network
from inference.physiology.coarse_grid import COARSE_MM
from inference.physiology.labels import Organ, UptakeSource
from tests.support.painting.anatomy import Split
from tests.support.painting.patients import PaintedPatients
from tests.support.torch_network import TorchNetwork

WIDTHS = (32, 48, 64, 64)  # Channels at each level
HIDDEN = 64
SCANS_A_STEP = 2
POINTS = 2500  # Voxels at which each of the two outputs is judged, in each scan
MOST_VOXELS = 420_000  # A scan is mostly shortened to this, which saves time.


def new_weights() -> dict[str, torch.Tensor]:
    """Return random weights. The layers that add to their input start small."""
    volume = network.KERNEL**3
    layers = {  # Outputs, inputs and gain
        "context": (HIDDEN, WIDTHS[0], 1),
        "detail": (HIDDEN, len(network.NEARBY) + 1, 1),
        "hidden": (HIDDEN, HIDDEN, 1.4),
        "sources": (len(UptakeSource), HIDDEN, 0.3),
        "organs": (len(Organ), WIDTHS[0], 0.3),
    }
    for level, width in enumerate(WIDTHS):
        inputs = WIDTHS[level - 1] * volume if level else 2 * network.FIRST_KERNEL**3
        layers[f"down{level}"] = (width, inputs, 1.4)
        for repeat in range(2 if level else 1):
            layers[f"encode{level}.{repeat}"] = (width, width * volume, 0.5)
        if level + 1 < len(WIDTHS):
            layers[f"up{level}"] = (width, WIDTHS[level + 1], 0.5)
            layers[f"decode{level}"] = (width, width * volume, 0.5)
    weights = {}
    for name, (outputs, inputs, gain) in layers.items():
        weights[name] = torch.randn(outputs, inputs) * gain / inputs**0.5
        weights[f"{name}.bias"] = torch.zeros(outputs)
    return weights


def painted(patients: PaintedPatients, number: int, work: Path) -> list[np.ndarray]:
    """Return a scan's SUV, sources and organs on the coarse grid. Each is painted only once."""
    path = work / f"{patients.seed}-{number}.npz"
    if not path.exists():
        scan = patients.scan(number, voxel_mm=COARSE_MM)
        box = network.body_box(scan.pet.array, scan.pet.array > 4)
        np.savez(path, scan.pet.array[box].astype(np.float16), scan.sources[box], scan.organs[box])
    with np.load(path) as arrays:
        return list(arrays.values())


def varied(arrays: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Return a painted scan shortened, shifted, at times bent, and with other contrast."""
    length = len(arrays[0])
    if rng.random() < 0.85:
        length = min(length, max(MOST_VOXELS // arrays[0][0].size, 64))
    if rng.random() < 0.2:
        length = rng.integers(min(length, 40), length + 1)
    length -= length % 8
    spare = len(arrays[0]) - length
    first = rng.choice((0, spare, rng.integers(spare + 1)), p=(0.36, 0.36, 0.28))
    extra = [-count % 8 for count in arrays[0].shape[1:]]
    margins = [(0, 0), *((before := rng.integers(n + 1), n - before) for n in extra)]
    suv, *labels = (np.pad(array[first : first + length], margins) for array in arrays)
    suv = suv.astype(np.float32)
    if rng.random() < 0.35:
        grid = _posture(suv.shape, rng)
        suv, *labels = (
            functional.grid_sample(
                torch.from_numpy(x)[:, None].float(), grid, mode, align_corners=False
            )[:, 0].numpy()
            for x, mode in zip((suv, *labels), ("bilinear", "nearest", "nearest"), strict=True)
        )
    if rng.random() < 0.08:
        suv = ndimage.gaussian_filter(suv, rng.uniform(0.4, 0.8))
    gain = rng.uniform(1.3, 1.7) if rng.random() < 0.05 else rng.lognormal(0, 0.1)
    return [np.float32(2.5 * gain) * (suv / 2.5) ** np.float32(rng.lognormal(0, 0.08)), *labels]


def _posture(shape: tuple[int, ...], rng: np.random.Generator) -> torch.Tensor:
    """Return where each voxel is taken from, if the patient lies rolled and bent."""
    slices, rows, columns = shape
    angle, (zoom_x, zoom_y) = rng.normal(0, 0.13), rng.uniform(0.95, 1.15, 2)
    cos, sin = np.cos(angle), np.sin(angle)
    affine = np.zeros((slices, 2, 3), np.float32)
    affine[:, :, :2] = (zoom_x * cos, -sin * rows / columns), (sin * columns / rows, zoom_y * cos)
    phase = np.arange(slices)[:, None] / rng.uniform(20, 60, 2) + rng.uniform(0, 2 * np.pi, 2)
    affine[:, :, 2] = rng.normal(0, 0.06, 2) * np.sin(phase)
    return functional.affine_grid(torch.from_numpy(affine), [slices, 1, rows, columns], False)


def draw_points(
    labels: np.ndarray, weight: np.ndarray, easy: int, rng: np.random.Generator
) -> tuple[np.ndarray, torch.Tensor]:
    """Return voxels and their labels, drawn so that a small organ counts beside a large one.

    The label `easy` is large and soon learnt, so it is drawn less.
    """
    flat = np.flatnonzero(weight)
    values, odds = labels.take(flat).astype(int), weight.take(flat).astype(float)
    odds *= np.where(values == easy, 0.2, 1) / (np.bincount(values, odds) + 50)[values] ** 0.3
    chosen = rng.choice(len(flat), POINTS, p=odds / odds.sum())
    return np.transpose(np.unravel_index(flat[chosen], labels.shape)), torch.from_numpy(
        values[chosen]
    )


def losses(model: TorchNetwork, arrays: list[np.ndarray], rng: np.random.Generator) -> torch.Tensor:
    """Return the cross entropy of disease and of the sources in avid voxels, and of organs."""
    suv, sources, organs = arrays
    nearly_avid = suv >= min(2.8, suv.max())
    avid, true_sources = draw_points(
        sources,
        nearly_avid * np.where(suv > 3.7, np.float32(1), np.float32(0.1)),
        UptakeSource.BRAIN,
        rng,
    )
    anywhere, true_organs = draw_points(
        organs, rng.random(suv.shape, np.float32) < 0.05, Organ.NONE, rng
    )
    with torch.autocast("cpu", torch.bfloat16):
        features = model.features(suv)
        source_scores = model.source_scores(features, suv, avid).float()
        organ_scores = model.organ_scores(model.at(features, anywhere)).float()
    # To take disease for an organ, or the reverse, matters more than to misname an organ.
    is_lesion = true_sources == UptakeSource.LESION
    healthy = source_scores[:, [x for x in UptakeSource if x != UptakeSource.LESION]]
    lesion_score = source_scores[:, UptakeSource.LESION] - healthy.logsumexp(1)
    return torch.stack(
        [
            functional.binary_cross_entropy_with_logits(lesion_score, is_lesion.float()),
            functional.cross_entropy(source_scores, true_sources),
            functional.cross_entropy(organ_scores, true_organs),
        ]
    )


def main(
    testdata: Path,
    work: Path,
    steps: int = 9000,
    scans: int = 6000,
    seed: int = 1,
    rate: float = 0.001,
    start_from: Path | None = None,
    out: Path = network.WEIGHTS_FILE,
) -> None:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    work.mkdir(parents=True, exist_ok=True)
    patients = PaintedPatients(testdata, Split.FITTING, seed)
    checkpoint = work / f"{seed}-checkpoint.safetensors"
    start_from = checkpoint if checkpoint.exists() else start_from
    weights = load_file(start_from) if start_from else new_weights()
    done = int(weights.pop("steps", 0))
    weights = {name: tensor.float().requires_grad_() for name, tensor in weights.items()}
    inner = [
        name for name in weights if weights[name].ndim == 2 and name not in ("sources", "organs")
    ]
    optimisers = [
        torch.optim.Muon(
            [weights[name] for name in inner], weight_decay=0.1, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.Adam([tensor for name, tensor in weights.items() if name not in inner]),
    ]
    model, recent = TorchNetwork(weights), []
    for step in range(done + 1, steps + 1):
        rng = np.random.default_rng((seed, step))
        for number in range(step * SCANS_A_STEP, (step + 1) * SCANS_A_STEP):
            loss = losses(model, varied(painted(patients, number % scans, work), rng), rng)
            (loss @ torch.tensor((1, 0.6, 0.5))).backward()
            recent.append(loss.detach())
        # The library's bfloat16 convolution gives a gradient that is no number, once in a while.
        is_sound = torch.nn.utils.clip_grad_norm_(weights.values(), 2).isfinite()
        if not is_sound:
            print(f"Step {step} is left out: its gradient is not finite.", flush=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step - done) / 50, 1.02 - step / steps)
            if is_sound:
                optimiser.step()
            optimiser.zero_grad()
        if step % 100 == 0 or step == steps:
            print(
                step,
                torch.stack(recent).mean(0).numpy().round(3),
                f"{time.process_time():.0f} s",
                flush=True,
            )
            recent = []
            fitted = {name: tensor.detach() for name, tensor in weights.items()}
            save_file({**fitted, "steps": torch.tensor(step)}, checkpoint)
            save_file({name: tensor.half() for name, tensor in fitted.items()}, out)


if __name__ == "__main__":
    typer.run(main)
