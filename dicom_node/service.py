"""The running node: puts its parts together, starts them and stops them."""

import gc
import time
from contextlib import ExitStack
from datetime import UTC

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from dicom_node import __version__
from dicom_node.config.model import Config
from dicom_node.deliver.courier import Courier
from dicom_node.jobs.process import Executor, WorkerProcess
from dicom_node.jobs.remote import DaskExecutor
from dicom_node.jobs.runner import Runner
from dicom_node.ledger import jobs, revisions
from dicom_node.ledger.database import Ledger
from dicom_node.network.scp import Receiver
from dicom_node.runtime import lock, logs, memory
from dicom_node.runtime.disk import free_gb, make_folder
from dicom_node.runtime.loop import Loop
from dicom_node.scheduling import index, retention
from dicom_node.scheduling.planner import Planner
from dicom_node.spool.segments import Spool

# How often the node looks for passed deadlines, frees memory, and applies retention
_DEADLINE_SWEEP_S = 0.25
_MEMORY_SWEEP_S = 2
_RETENTION_SWEEP_S = 5
_LAST_ANSWER_S = 1  # A destination that answers this soon is not sent its object a second time.
_STOP_S = 5  # How long a stopping node waits for its threads


class Service:
    """The whole node. `with Service(config):` serves until the block ends."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._swept_at = 0.0

    def __enter__(self) -> "Service":
        with ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        logs.info("stopped")

    def _start(self, stack: ExitStack) -> None:
        """Recover from any crash, start each part, and put the step that stops it on `stack`."""
        config, data_dir = self._config, self._config.node.data_dir
        memory.share_one_heap()
        self._ledger = ledger = Ledger(data_dir, create=True)
        stack.enter_context(lock.claim(data_dir))
        spool = Spool(data_dir)
        make_folder(data_dir / revisions.FOLDER)
        index.recover(ledger, config, spool)
        jobs.requeue_interrupted(ledger)
        retention.remove_unpublished_results(ledger)

        self._couriers = [Courier(ledger, config, name) for name in config.destinations]
        couriers = [courier.loop for courier in self._couriers]
        self._runners = [
            Runner(ledger, config, self._new_executor(), lambda: _wake(couriers))
            for _ in range(config.work.workers)
        ]
        runners = [runner.loop for runner in self._runners]
        planner = Planner(ledger, config, lambda: _wake(runners))
        receiver = Receiver(config, spool, planner.notify)
        self._loops = [planner.loop, *runners, *couriers]

        stack.callback(self._stop_loops)
        for loop in self._loops:
            loop.thread.start()
        if config.console:
            from dicom_node.console.server import serving

            stack.enter_context(serving(config, ledger, self.problems, self.wake))
        # In a shared pool, each thread that ever swept would keep a connection to the ledger.
        sweeps = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(1), "retention": ThreadPoolExecutor(1)},
            job_defaults={"misfire_grace_time": None},
            timezone=UTC,
        )
        sweeps.add_job(self.wake, "interval", seconds=_DEADLINE_SWEEP_S)
        sweeps.add_job(
            self._sweep_retention, "interval", seconds=_RETENTION_SWEEP_S, executor="retention"
        )
        sweeps.add_job(memory.give_back, "interval", seconds=_MEMORY_SWEEP_S)
        sweeps.start()
        stack.callback(sweeps.shutdown, wait=False)
        gc.freeze()  # What is loaded by now stays, so the collector need not search it.
        receiver.start()
        stack.callback(receiver.stop)
        if not config.destinations:  # As when it is started in a folder without config.toml
            logs.warning("no destination is configured, so results stay on the node")
        node = config.node
        logs.info(
            "listening", ae_title=node.ae_title, host=node.host, port=node.port, version=__version__
        )

    def _new_executor(self) -> Executor:
        """Return an executor for one runner: Dask if that is configured, else a local process."""
        return DaskExecutor(self._config) if self._config.work.dask_scheduler else WorkerProcess()

    def wake(self) -> None:
        """Have the planner, the runners and the couriers look for work now."""
        _wake(self._loops)

    def problems(self) -> list[str]:
        """Return the reasons why the node cannot take a study and answer it now; none if it can."""
        found = [
            f"the {loop.thread.name} has ended"
            for loop in self._loops
            if not loop.thread.is_alive()
        ]
        if not any(runner.is_ready for runner in self._runners):
            found.append("no worker is ready")
        if free_gb(self._ledger.data_dir) < self._config.retention.refuse_below_gb:
            found.append("the disk is full")
        return found

    def _sweep_retention(self) -> None:
        started = time.time()
        retention.sweep(self._ledger, self._config.retention, self._swept_at)
        self._swept_at = started

    def _stop_loops(self) -> None:
        """Stop all threads and workers. The next start takes up whatever this cuts short."""
        for loop in self._loops:
            loop.stop()
        for runner in self._runners:
            runner.executor.close()
        _join([courier.loop for courier in self._couriers], _LAST_ANSWER_S)
        for courier in self._couriers:
            courier.interrupt()
        _join(self._loops, _STOP_S)


def _join(loops: list[Loop], timeout_s: float) -> None:
    """Wait for the loops' threads to end, for at most this time in all."""
    deadline = time.monotonic() + timeout_s
    for loop in loops:
        loop.thread.join(max(deadline - time.monotonic(), 0))


def _wake(loops: list[Loop]) -> None:
    for loop in loops:
        loop.wake()
