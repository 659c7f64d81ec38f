"""The worker process: warms up, then runs the jobs that its supervisor sends, one at a time."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

import reporting
from dicom_node.jobs.job import run_job
from dicom_node.runtime import logs, memory
from dicom_node.spool.location import SpoolDamaged, read
from inference.models import predict
from inference.models.bundle import Bundle
from inference.pipeline import all_routes


def main(descriptor: int) -> None:
    logs.set_up()
    # Receiving comes first. SCHED_IDLE would serve it better, and let any busy program starve jobs.
    os.nice(10)
    if hasattr(os, "SCHED_BATCH"):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    connection = Connection(descriptor)
    with memory.loading():
        _warm_up(connection.recv())
    connection.send(None)
    with suppress(EOFError, BrokenPipeError):
        while True:
            _serve(connection)


def _warm_up(bundles: Sequence[Bundle]) -> None:
    steps = [reporting.warm_up, *(route.warm_up for route in all_routes().values())]
    steps += [partial(predict.warm_up, bundle) for bundle in bundles]
    for step in steps:
        try:
            step()
        except Exception:  # One broken pipeline or bundle must not stop the others.
            logs.fault("warm-up failed")
    memory.give_back()


def _serve(connection: Connection) -> None:
    """Answer with the job's `Outcome`, or with the cause of its failure."""
    job, instances = connection.recv()
    try:
        connection.send(run_job(job, lambda uid: read(instances[uid])))
    except SpoolDamaged:
        connection.send("a stored image is damaged, so send the study again")
    except Exception as error:
        logs.fault("job raised", route=job.manifest.route)
        connection.send(f"an internal error ({type(error).__name__})")


def _end_with_supervisor() -> None:
    """Nothing is ever written to standard input, which closes however the supervisor ends."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]))
