"""Runs the serving pipeline over a cohort: in parallel, resumably, and past cases that fail."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError

from inference.errors import InputError
from inference.training.extract_case import Extracted, Method, Scan, extract_scan
from inference.training.extract_pool import run_isolated

__all__ = ["Extracted", "Extraction", "Method", "Scan", "extract_scans"]

MAX_DEFAULT_WORKERS = 8  # A worker may take 2 GB.


@dataclass(frozen=True)
class Extraction:
    """A cohort's model inputs, with all that a bundle trained on them must pin."""

    route: str
    preprocessing: Mapping[str, Any]
    cases: Mapping[str, Extracted]  # By case ID, in the cohort's order
    failures: Mapping[str, str]  # The reason for each other case

    @property
    def synthetic(self) -> bool:
        """One synthetic case is enough to keep a model from real patients."""
        return any(case.synthetic for case in self.cases.values())

    @property
    def tracer(self) -> str | None:
        """Raises `InputError` if there are several, since a bundle takes one."""
        tracers = sorted({case.tracer for case in self.cases.values() if case.tracer})
        if len(tracers) > 1:
            raise InputError(f"The cohort mixes {' and '.join(tracers)}. A model takes one tracer.")
        return tracers[0] if tracers else None

    @property
    def masks(self) -> Literal["drawn", "automatic", "mixed"] | None:
        drawn = {case.mask_is_drawn for case in self.cases.values() if case.mask_ml is not None}
        if len(drawn) == 1:
            return "drawn" if True in drawn else "automatic"
        return "mixed" if drawn else None


def extract_scans(
    scans: Sequence[Scan],
    method: Method,
    cache_dir: Path,
    workers: int | None = None,
    advance: Callable[[], object] = lambda: None,
) -> Extraction:
    """Measure each scan that `cache_dir` does not hold yet. `advance` is called once for each."""
    try:
        cache_dir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The folder {cache_dir} cannot be made: {error.strerror}.") from error
    preprocessing = _preprocessing(method)
    method_key = _method_key(method, preprocessing)
    files, failures, pending = {}, {}, []
    for scan in scans:
        try:
            files[scan.id] = cache_dir / f"{_key(scan, method_key)}.safetensors"
        except OSError as error:
            failures[scan.id] = f"{error.filename} cannot be read: {error.strerror}."
        if scan.id in failures or _is_stored(files[scan.id]):
            advance()
        else:
            pending.append(scan)
    calls = [(scan, method, files[scan.id]) for scan in pending]
    workers = workers or min(os.cpu_count() or 1, MAX_DEFAULT_WORKERS)
    for place, reason in run_isolated(extract_scan, calls, workers):
        if reason is not None:
            failures[pending[place].id] = reason
        advance()
    return Extraction(
        method.route.name,
        preprocessing,
        cases={id: Extracted.read(file) for id, file in files.items() if id not in failures},
        failures={scan.id: failures[scan.id] for scan in scans if scan.id in failures},
    )


def _preprocessing(method: Method) -> dict[str, Any]:
    pinned = getattr(method.settings, "pinned", dict)()
    return pinned | dict(method.bundle.preprocessing if method.bundle else {})


def _method_key(method: Method, preprocessing: Mapping[str, Any]) -> list[Any]:
    return [
        version("dicom-node"),
        method.route.name,
        method.settings.model_dump(mode="json"),
        method.routing.model_dump(mode="json"),
        preprocessing,
        method.bundle and method.bundle.inputs,
    ]


def _key(scan: Scan, method_key: list[Any]) -> str:
    """Files count by size and time, as reading them all would take as long as measuring."""
    stats = [(str(file), file.stat()) for path in scan.paths for file in _files_under(path)]
    stamps = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    text = json.dumps([method_key, asdict(scan), stamps], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _files_under(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def _is_stored(file: Path) -> bool:
    try:
        Extracted.read(file)
    except (OSError, SafetensorError):
        return False
    return True
