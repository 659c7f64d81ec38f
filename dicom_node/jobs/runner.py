"""Takes queued jobs from the ledger to an executor, one at a time, and counts their tries."""

import time
from collections.abc import Callable
from dataclasses import replace

from prometheus_client import Counter, Histogram

from dicom_node.config.model import Config
from dicom_node.jobs.job import Job, failure_reason, usable_bundles
from dicom_node.jobs.process import Executor, JobFailed, Unavailable
from dicom_node.ledger import events, instances, jobs
from dicom_node.ledger.database import Ledger, Row
from dicom_node.ledger.studies import State
from dicom_node.revisions import publish
from dicom_node.runtime import logs
from dicom_node.runtime.loop import Loop
from dicom_node.scheduling.plan import SPEC
from dicom_node.spool.location import Location

_IDLE_CHECK_S = 5

_jobs = Counter("dicom_node_jobs", "Tries of jobs, by how they ended", ["route", "outcome"])
_seconds = Histogram("dicom_node_job_seconds", "Time in the worker", ["route"])


class Runner:
    def __init__(
        self, ledger: Ledger, config: Config, executor: Executor, on_published: Callable[[], None]
    ) -> None:
        self._ledger, self._config, self._on_published = ledger, config, on_published
        self.executor = executor
        self.is_ready, self._problem, self._prepared_at = False, "", 0.0
        self._claimed: Row | None = None
        self.loop = Loop("runner", self._step)

    def _step(self) -> bool:
        self._hand_back()
        try:
            self._prepare()
            if not (claim := self._claim()):
                return False
            self._run(*claim)
        except Unavailable as error:
            if not self.loop.stopping.is_set() and str(error) != self._problem:
                logs.warning("no worker", cause=str(error))
            self.is_ready, self._problem = False, str(error)
            self.loop.stopping.wait(1)
        return True

    def _prepare(self) -> None:
        """An idle worker can be lost too, which `/healthz` must tell before a study comes."""
        if not self.is_ready or jobs.oldest_queued(self._ledger):
            self._bundles = usable_bundles(self._config.models_dir)[0]
        elif time.monotonic() - self._prepared_at < _IDLE_CHECK_S:
            return
        self.executor.prepare(self._bundles)
        self.is_ready, self._problem, self._prepared_at = True, "", time.monotonic()

    def _claim(self) -> tuple[Row, Job, dict[str, Location]] | None:
        ledger = self._ledger
        if not jobs.oldest_queued(ledger):
            return None
        with ledger.transaction():
            if not (row := jobs.oldest_queued(ledger)):
                return None
            jobs.set_state(ledger, row, State.RUNNING, tries=row["tries"] + 1)
            current = publish.current_revision(ledger, row["study_id"], row["slot"])
            device_uid = ledger.value("SELECT device_uid FROM node")
            stored = instances.locations(ledger, row["study_id"])
            try:
                spec = SPEC.validate_json(row["spec"])
                spec = replace(spec, decline=row["failure"] or spec.decline)
                job = Job.of(spec, self._config, device_uid, current)
                locations = {uid: stored[uid] for uid in spec.manifest.sop_uids}
            except Exception:  # As when its route was uninstalled. It must not block the queue.
                logs.fault("job cannot be set up", study=row["study_id"])
                jobs.set_state(ledger, row, State.FAILED, failure_reason("it could not be set up"))
                return None
        self._claimed = row
        return row, job, locations

    def _hand_back(self) -> None:
        """Queue again, with its try unspent, a job that the node itself failed to see through."""
        if row := self._claimed:
            with self._ledger.transaction():
                if jobs.get(self._ledger, row["id"]):
                    jobs.set_state(self._ledger, row, State.QUEUED, tries=row["tries"])
            self._claimed = None

    def _run(self, row: Row, job: Job, locations: dict[str, Location]) -> None:
        route, started = row["route"], time.monotonic()
        try:
            outcome = self.executor.run(job, locations, self._config.work.timeout_s)
        except JobFailed as failure:
            if self.loop.stopping.is_set():
                return
            logs.warning("job failed", study=row["study_id"], route=route, cause=str(failure))
            self._fail(row, str(failure))
            state = State.FAILED
        else:
            seconds = time.monotonic() - started
            state = publish.publish(self._ledger, self._config, row, job.manifest, outcome)
            self._on_published()
            _seconds.labels(route).observe(seconds)
            fields = {"state": state, "objects": len(outcome.results), "seconds": round(seconds, 3)}
            logs.info("job ended", study=row["study_id"], route=route, **fields)
        self._claimed = None
        _jobs.labels(route, state).inc()

    def _fail(self, row: Row, cause: str) -> None:
        """After its last try a job becomes a decline, so that nobody waits for its result."""
        ledger, tries = self._ledger, row["tries"] + 1
        with ledger.transaction():
            if not jobs.get(ledger, row["id"]):
                return
            events.record(ledger, row["study_id"], "failed", f"try {tries}: {cause}")
            if tries < self._config.work.tries:
                jobs.set_state(ledger, row, State.QUEUED)
            elif plainer := _without_backdrop(row):
                jobs.set_state(ledger, row, State.QUEUED, tries=0, spec=plainer)
            elif row["failure"]:
                jobs.set_state(ledger, row, State.FAILED, row["failure"])
            else:
                jobs.set_state(ledger, row, State.QUEUED, tries=0, failure=failure_reason(cause))


def _without_backdrop(row: Row) -> str | None:
    """A CT that is only drawn behind the PET must not cost the study its numbers."""
    spec = SPEC.validate_json(row["spec"])
    volumes = spec.manifest.measured
    if volumes == spec.manifest.volumes:
        return None
    return SPEC.dump_json(replace(spec, manifest=replace(spec.manifest, volumes=volumes))).decode()
