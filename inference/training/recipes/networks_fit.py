"""Gradient descent on one network."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from inference.errors import InputError
from inference.models.networks.graph import Network
from inference.models.networks.module import NetworkModule, batch
from inference.training.cohorts.cohort import Member
from inference.training.cohorts.splits import labels_of
from inference.training.recipes.networks_options import NetworkRecipe

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Stage:
    """A number of epochs on one kind of image."""

    epochs: int
    read: Callable[[Member], Arrays]  # A batch at a time: a cohort need not fit in memory.


@dataclass(frozen=True)
class Trainer:
    """Trains one network from the same start, on any set of cases."""

    network: Network
    start: Arrays | None  # The weights to fine-tune
    stages: Sequence[Stage]
    recipe: NetworkRecipe
    device: torch.device
    after_epoch: Callable[[], object]
    case_weights: Mapping[str, float]  # For censoring, by case ID

    def fit(self, members: Sequence[Member], seed: int) -> dict[str, np.ndarray]:
        """Train, and return the last epoch's weights. No validation case decides when to stop."""
        repeatable = torch.backends.cudnn.flags(enabled=True, deterministic=True)
        with torch.random.fork_rng(), repeatable:
            torch.manual_seed(seed)
            module = NetworkModule(self.network, self.start)
            if self.start is None:
                module.apply(_initialise)
            module.channels_last().to(self.device).train()
            for stage in self.stages:
                self._descend(module, members, stage)
        return module.weights()

    def _descend(self, module: NetworkModule, members: Sequence[Member], stage: Stage) -> None:
        """Run one stage's epochs of Adam on `module`."""
        # Batches of nearly one size, since batch normalisation cannot learn from a last lone case.
        batches = max(min(-(-len(members) // self.recipe.batch_size), len(members) // 2), 1)
        optimiser = torch.optim.Adam(module.parameters(), self.recipe.learning_rate, fused=True)
        steps = stage.epochs * batches
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step / steps))
        for _ in range(stage.epochs):
            _restart_statistics(module)
            for places in _stratified_order(labels_of(members), batches):
                chosen = [members[place] for place in places]
                log_odds = module(*batch(self.network, [*map(stage.read, chosen)], self.device))
                labels = torch.from_numpy(labels_of(chosen)).to(log_odds)
                weights = torch.tensor([self.case_weights[m.id] for m in chosen]).to(log_odds)
                loss = nn.functional.binary_cross_entropy_with_logits(log_odds, labels, weights)
                if not loss.isfinite():
                    raise InputError("Training diverged. Try a lower --learning-rate.")
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
            self.after_epoch()


def check_device(name: str) -> None:
    """Raise `InputError` if this machine has no device of the name that the user gave."""
    known = ["auto", "cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    known += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in known:
        raise InputError(f'This machine has no device "{name}". It has: {", ".join(known)}.')


def _rate(progress: float) -> float:
    """Return the share of the learning rate, which falls to zero over the last third."""
    return min(1.0, 3 * (1 - progress))


def _stratified_order(labels: np.ndarray, batches: int) -> list[np.ndarray]:
    """Deal the cases into shuffled batches, each with the cohort's mix of classes.

    Batch normalisation would make a batch of a single class look mixed.
    """
    shuffled = torch.randperm(len(labels)).numpy()
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return [by_class[first::batches] for first in torch.randperm(batches).tolist()]


def _initialise(layer: nn.Module) -> None:
    """Initialise a convolution as He et al. 2015 do. With torch's default the signal fades."""
    if isinstance(layer, nn.Conv2d | nn.Conv3d):
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def _restart_statistics(module: nn.Module) -> None:
    """Make batch normalisation keep the plain mean of the coming epoch's batches."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
            layer.momentum = None
            layer.reset_running_stats()
