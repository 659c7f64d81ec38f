"""What a rule of anatomy says of some uptake."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Claim:
    organ: str
    cells: np.ndarray  # A mask over `Uptake`'s cells
    doubtful: bool = False
    counted: bool = False  # Only doubtful uptake can be counted: disease is then the likelier.
