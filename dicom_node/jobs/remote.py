"""Runs jobs on a Dask cluster. A job carries all that it needs, so workers share no disk."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dicom_node import __version__
from dicom_node.config.model import Config
from dicom_node.config.paths import files_in, map_paths
from dicom_node.jobs.job import Job
from dicom_node.jobs.process import Allowance, JobFailed, Unavailable, WorkerProcess
from dicom_node.revisions.digests import content_digest
from dicom_node.revisions.publish import JobResult
from dicom_node.spool.location import Instances, SpoolDamaged, read
from inference.errors import InputError
from inference.models.bundle import Bundle

_PackedFiles = dict[Path, tuple[str, dict[str, bytes]]]
"""The digest and the files of each bundle, and of each path that the settings name."""


class DaskExecutor:
    """Runs jobs on the workers of the Dask scheduler that the configuration names."""

    def __init__(self, config: Config) -> None:
        if not find_spec("distributed"):
            raise InputError('work.dask_scheduler needs the extra: pip install ".[dask]"')
        self._config = config
        self._client: Any = None

    def prepare(self, bundles: Sequence[Bundle]) -> None:
        """Connect to the scheduler, and make sure that it has a worker. Raises `Unavailable`."""
        try:
            if not self._client or self._client.status != "running":
                self._connect()
            count = self.worker_count()
        except (OSError, RuntimeError):
            raise Unavailable(
                "the Dask scheduler does not answer; check work.dask_scheduler and work.dask_tls"
            ) from None
        if not count:
            raise Unavailable("Dask has no worker; start one with `dask worker`")

    def _connect(self) -> None:
        """Open a new connection to the scheduler, over TLS if its address asks for that."""
        from distributed import Client, Security

        self.close()
        address, security = str(self._config.work.dask_scheduler), None
        if (tls := self._config.work.dask_tls) and address.startswith("tls"):
            security = Security(
                require_encryption=True,
                tls_ca_file=str(tls.trusted),
                tls_client_cert=str(tls.certificate),
                tls_client_key=str(tls.private_key),
            )
        self._client = Client(address, security=security, set_as_default=False, timeout=5)

    def run(self, job: Job, instances: Instances, allowance: Allowance) -> JobResult:
        """Send a job with its instances and files to Dask, and wait for its result."""
        from distributed import KilledWorker

        files: _PackedFiles = {}

        def pack(path: Path) -> Path:
            content = {name: file.read_bytes() for name, file in files_in(path).items()}
            files[path] = content_digest(path), content
            return path

        try:
            _with_paths(job, pack)
            data = {uid: read(instance) for uid, instance in instances.items()}
        except (OSError, SpoolDamaged):
            raise JobFailed("a stored image or model cannot be read") from None
        try:
            parcel = _Parcel(job, data, files, allowance)
            return self._client.submit(_run_on_dask_worker, parcel, pure=False, retries=0).result()
        except KilledWorker:
            raise JobFailed("its Dask worker was killed") from None
        except (OSError, CancelledError):
            self.close()
            raise Unavailable("the Dask scheduler was lost") from None

    def worker_count(self) -> int:
        """Return how many workers the scheduler has."""
        return len(self._client.nthreads(callback_timeout=5))

    def close(self) -> None:
        """Close the connection to the scheduler."""
        if self._client:
            self._client.close(timeout=2)


class _Parcel:
    """A job with all its data, wrapped so that Dask neither searches it nor prints it in logs."""

    def __init__(
        self, job: Job, data: dict[str, bytes], files: _PackedFiles, allowance: Allowance
    ) -> None:
        self.job, self.data, self.files, self.allowance = job, data, files, allowance
        self.version = __version__


def _with_paths(job: Job, change: Callable[[Path], Path]) -> Job:
    """Return a job in which each path of its bundles and settings is changed."""
    bundles = tuple(b.model_copy(update={"path": change(b.path)}) for b in job.bundles)
    return replace(job, bundles=bundles, settings=map_paths(job.settings, change))


_thread = threading.local()


def _run_on_dask_worker(parcel: _Parcel) -> JobResult:
    """Unpack a job's files, and run it in a child process, since Dask cannot cancel a task."""
    if parcel.version != __version__:
        raise JobFailed(f"a Dask worker has dicom-node {__version__}, not {parcel.version}")
    if not hasattr(_thread, "process"):
        _thread.process, _thread.folder = WorkerProcess(), tempfile.TemporaryDirectory()

    def unpack(path: Path) -> Path:
        digest, content = parcel.files[path]
        place = Path(_thread.folder.name, digest, path.name)
        for name, data in content.items():
            if not (file := place / name).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
        return place

    job = _with_paths(parcel.job, unpack)
    _thread.process.prepare(job.bundles)
    return _thread.process.run(job, parcel.data, parcel.allowance)
