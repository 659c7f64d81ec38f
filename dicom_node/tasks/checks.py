"""What `dicom-node check` looks at. Each failure names its cure."""

import os
import socket
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path

from dicom_node.config.model import Config
from dicom_node.config.paths import map_paths
from dicom_node.config.tables import Console, Node
from dicom_node.deliver.courier import connector
from dicom_node.jobs.process import Unavailable
from dicom_node.jobs.remote import DaskExecutor
from dicom_node.ledger import outbox, users
from dicom_node.ledger.database import FILE, Ledger
from dicom_node.network import tls
from dicom_node.network.answer import Unreachable
from dicom_node.runtime import lock
from dicom_node.runtime.disk import free_gb
from inference.errors import InputError
from inference.models.bundle import bundle_folders, load_bundle
from inference.tabular.clinical import read_clinical


class Severity(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAIL = "FAIL"


Finding = tuple[Severity, str]


def run_checks(config: Config) -> Iterator[tuple[Severity, str, str]]:
    checks: dict[str, Callable[[Config], Iterator[Finding]]] = {
        "configuration": _configuration,
        "disk": _disk,
        "receiver": _receiver,
        "console": _console,
        "models": _models,
        "clinical file": _clinical,
        "workers": _workers,
        "destinations": _outbox,
    }
    checks |= {f"destination {name}": partial(_destination, name) for name in config.destinations}
    for subject, check in checks.items():
        try:
            for level, text in check(config):
                yield level, subject, text
        except (InputError, Unreachable, Unavailable) as error:
            yield Severity.FAIL, subject, str(error)
        except PermissionError as error:
            yield (
                Severity.FAIL,
                subject,
                f"{error.filename} is closed to you. Run as the node's user.",
            )


def _ledger(config: Config) -> Ledger | None:
    return Ledger(config.node.data_dir) if (config.node.data_dir / FILE).exists() else None


def _configuration(config: Config) -> Iterator[Finding]:
    def require(path: Path) -> Path:
        if not path.exists():
            raise InputError(f"[pipelines] names {path}, which does not exist. Correct the path.")
        return path

    map_paths(config.pipelines, require)
    yield Severity.OK, "valid"


def _disk(config: Config) -> Iterator[Finding]:
    data_dir, retention = config.node.data_dir, config.retention
    folder = next(path for path in (data_dir, *data_dir.parents) if path.exists())
    free = free_gb(folder)
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        yield (
            Severity.FAIL,
            f"{folder} cannot be written. Give it to this user, or change data_dir.",
        )
    elif free < retention.refuse_below_gb:
        yield (
            Severity.FAIL,
            f"only {free:.1f} GB are free, so studies are refused. Free some space.",
        )
    elif free < retention.keep_free_gb:
        yield Severity.NOTE, f"only {free:.1f} GB are free, so finished studies are removed early."
    else:
        yield Severity.OK, f"{free:.0f} GB free for {data_dir}"


def _port(config: Config, table: Node | Console, key: str) -> Finding:
    place = f"{table.host}:{table.port}"
    if config.node.data_dir.is_dir() and lock.is_claimed(config.node.data_dir):
        return Severity.OK, f"the node is running; the configuration says {place}"
    family = socket.AF_INET if table.host.version == 4 else socket.AF_INET6
    try:
        socket.create_server((str(table.host), table.port), family=family).close()
    except OSError as error:
        return (
            Severity.FAIL,
            f"{place}: {os.strerror(error.errno or 0)}. Change {key}.host or port.",
        )
    return Severity.OK, f"{place} is free"


def _receiver(config: Config) -> Iterator[Finding]:
    yield _port(config, config.node, "node")
    if config.tls:
        tls.server_context(config.tls)
        yield Severity.OK, "the certificates load"
    if config.node.host.is_loopback:
        yield Severity.NOTE, "only this machine can send. For others, set node.host and [senders]."


def _console(config: Config) -> Iterator[Finding]:
    if config.console:
        yield _port(config, config.console, "console")
        if not (ledger := _ledger(config)) or not users.names(ledger):
            yield Severity.NOTE, "nobody can sign in. `dicom-node init` sets a password."
        if not config.console.host.is_loopback and not config.console.behind_https:
            yield (
                Severity.NOTE,
                "passwords cross the network as they are. Put an HTTPS proxy before it.",
            )


def _models(config: Config) -> Iterator[Finding]:
    folders = bundle_folders(config.models_dir)
    if not folders:
        yield Severity.OK, "none installed, so reports give measurements only"
    for folder in folders:
        try:
            bundle = load_bundle(folder)
            yield Severity.OK, f"{bundle.name} {bundle.version} for {bundle.route}"
        except InputError as error:
            yield Severity.FAIL, str(error)


def _clinical(config: Config) -> Iterator[Finding]:
    if path := config.node.clinical_file:
        known = read_clinical(path)
        yield from ((Severity.FAIL, problem) for problem in known.problems)
        yield Severity.OK, f"{len(known)} accession numbers and study UIDs"


def _workers(config: Config) -> Iterator[Finding]:
    if config.work.dask_scheduler:
        executor = DaskExecutor(config)
        try:
            executor.prepare(())
            count = executor.worker_count()
        finally:
            executor.close()
        yield Severity.OK, f"{count} on Dask"


def _outbox(config: Config) -> Iterator[Finding]:
    if not config.destinations:
        yield Severity.NOTE, "none, so results stay on the node. Add a [destinations.NAME] table."
    for row in outbox.unsettled(ledger) if (ledger := _ledger(config)) else ():
        if row["state"] == "pending" and row["destination"] not in config.destinations:
            cure = "Name it in the configuration again, or withdraw them in the console."
            yield Severity.FAIL, f"{row['objects']} objects wait for {row['destination']}. {cure}"


def _destination(name: str, config: Config) -> Iterator[Finding]:
    connector(config, name).check()
    yield Severity.OK, "answers" if config.destinations[name].url else "answers C-ECHO"
