"""Times our work and a peer's in turn, so that both meet the same machine."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    """One measured figure: ours, a peer's for the same work if there is one, and the target."""

    work: str
    ours: float
    peer_name: str = ""
    peer: float | None = None
    target: float | None = None  # With a peer, the least peer / ours; without, the most `ours`.
    unit: str = "s"


def seconds(work: Callable[[], object]) -> float:
    """Return the wall-clock time that one call of `work` takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(*works: Callable[[], object], repeats: int = 5) -> list[float]:
    """Run the works in turn, and return each one's median time. The first round is not counted."""
    rounds = [[seconds(work) for work in works] for _ in range(repeats + 1)]
    return [median(times) for times in zip(*rounds[1:], strict=True)]
