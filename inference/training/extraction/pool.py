"""Runs calls in other processes, so that a crash costs one call and no other."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from inference.errors import Decline, InputError

CRASHED = "The process that measured it died, perhaps for lack of memory. Try fewer --workers."


def run_isolated(
    function: Callable[..., None], calls: Sequence[tuple[Any, ...]], workers: int
) -> Iterator[tuple[int, str | None]]:
    """Yield each call's place in `calls` as it ends, with the reason if it failed."""
    waiting = deque(range(len(calls)))
    # An executor for each worker: one that loses a process fails all the calls that it holds.
    idle = [_executor() for _ in range(min(workers, len(calls)))]
    running: dict[Future[str | None], tuple[int, ProcessPoolExecutor]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                place, executor = waiting.popleft(), idle.pop()
                running[executor.submit(_attempt, function, *calls[place])] = place, executor
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                place, executor = running.pop(future)
                try:
                    reason = future.result()
                except BrokenProcessPool:
                    executor.shutdown()
                    reason, executor = CRASHED, _executor()
                idle.append(executor)
                yield place, reason
    finally:
        for executor in [*idle, *(executor for _, executor in running.values())]:
            executor.shutdown(kill_workers=bool(running))


def _executor() -> ProcessPoolExecutor:
    """Start one worker. Unlike Python's own, loky's does not run the user's script again."""
    return ProcessPoolExecutor(1)


def _attempt(function: Callable[..., None], *arguments: Any) -> str | None:
    """Make one call, and return None or the reason why it failed."""
    try:
        function(*arguments)
    except (Decline, InputError) as error:
        return str(error)
    except Exception as error:
        return f"It could not be measured ({type(error).__name__}: {error})."
    return None
