"""Opens the ledger. Each thread has its own connection, and every commit is durable."""

from __future__ import annotations

import json
import secrets
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import EnumType
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, get_origin, get_type_hints

from dicom_node.ledger.schema import TABLES, VERSION
from dicom_node.runtime.clock import ClockReading
from dicom_node.runtime.disk import make_folder
from inference.errors import InputError

FILE = "ledger.sqlite"
_FIRST_RELEASED_VERSION = 2

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_CURE = (
    "Stop the node, and restore a backup. Without one, move ledger.sqlite* out of that folder: "
    "the next start rebuilds the ledger from the images that are kept."
)

_Row = TypeVar("_Row")


class LedgerDamaged(InputError):
    """The ledger's file is damaged. The message names the cure."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"The ledger {path} is damaged. {_CURE}")


def is_ledger_fault(error: Exception) -> bool:
    """Tell whether an error is the whole ledger's, as on a full disk, and not one study's."""
    is_unavailable = isinstance(error, sqlite3.OperationalError)
    is_bad_query = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR
    return isinstance(error, LedgerDamaged) or (is_unavailable and not is_bad_query)


class Ledger:
    """The database in a data folder. Only the modules of this folder pass SQL to it."""

    def __init__(self, data_dir: Path, create: bool = False) -> None:
        """Open the ledger, and upgrade it if it is an earlier release's. Raises `InputError`."""
        self.data_dir = data_dir
        self._path = data_dir / FILE
        self._local = threading.local()
        # Threads queue here, since SQLite's own wait for a writer sleeps in steps of up to 100 ms.
        self._writing = threading.RLock()
        self.is_damaged = False  # Some statement has met a damaged page.
        try:
            if create:
                make_folder(data_dir)
                self._path.touch(mode=0o600)
            elif not self._path.exists():
                raise InputError(f"No node has run on {data_dir}. Name its file with --config.")
            with self._noticing_damage():
                self._bring_up_to_date()
            last = self.value("SELECT clock FROM node")
            self._clock = ClockReading.after(last and ClockReading(**json.loads(last)))
        except (OSError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"The ledger {self._path} cannot be opened: {cause}.") from None

    @cached_property
    def device_uid(self) -> str:
        """The UID by which this node names itself in its results."""
        return self.value("SELECT device_uid FROM node")

    @cached_property
    def salt(self) -> str:
        """This node's secret, from which patient keys and the console's cookie key derive."""
        return self.value("SELECT salt FROM node")

    def now(self) -> float:
        """Return the time by the node's steady clock. Every deadline and age must use it."""
        return self._clock.now()

    def save_clock(self) -> None:
        """Store a reading of the steady clock, for other processes and later starts to go on."""
        self.run("UPDATE node SET clock = ?", asdict(self._clock.renewed()))

    def verify(self) -> None:
        """Read every page, index and reference of the ledger. Raises `LedgerDamaged`."""
        if self.value("PRAGMA integrity_check") != "ok" or self.value("PRAGMA foreign_key_check"):
            raise LedgerDamaged(self._path)

    def close(self) -> None:
        """Close the calling thread's connection. The last to close empties the ledger's log."""
        self._connection.close()
        del self._local.connection

    def copy_to(self, path: Path) -> None:
        """Write the ledger as it is at one moment to a new file. Writers need not wait."""
        self._execute("VACUUM INTO ?", str(path))

    def scrub(self) -> str | None:
        """Leave nothing of deleted rows in the ledger's file or log, or return why that failed."""
        try:
            with self._writing:
                self._execute("VACUUM")
                is_busy = self.value("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.OperationalError as error:
            return str(error)
        return "another program is reading the ledger" if is_busy else None

    @contextmanager
    def _noticing_damage(self) -> Iterator[None]:
        """Turn SQLite's report of a damaged file into `LedgerDamaged`."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
                raise
            self.is_damaged = True
            raise LedgerDamaged(self._path) from error

    def _execute(self, sql: str, *values: object) -> tuple[sqlite3.Cursor, list[Any]]:
        """Run a statement, and return its cursor and all its rows."""
        with self._noticing_damage():
            cursor = self._connection.execute(sql, [*map(_stored, values)])
            return cursor, cursor.fetchall()

    @property
    def _connection(self) -> sqlite3.Connection:
        """The calling thread's connection, which is opened on first use."""
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self._path, timeout=30, isolation_level=None)
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
                connection.execute(f"PRAGMA {pragma}")
            self._local.connection = connection
        return self._local.connection

    def _bring_up_to_date(self) -> None:
        """Create the tables of an empty ledger, or upgrade those of an older one."""
        version = self.value("PRAGMA user_version")
        if version == 0:
            self._create_tables()
        elif version > VERSION:
            raise InputError(f"A later dicom-node wrote {self._path}. Upgrade to open it.")
        elif version < _FIRST_RELEASED_VERSION:
            raise InputError(f"No release wrote {self._path}. Remove it, and it is rebuilt.")
        elif version < VERSION:
            from dicom_node.ledger.upgrade import upgrade

            upgrade(self._path)

    def _create_tables(self) -> None:
        with self.transaction():
            if self.value("PRAGMA user_version") == 0:  # Unless another process was quicker.
                for statement in TABLES.split(";"):
                    self.run(statement)
                device_uid = f"2.25.{uuid.uuid4().int}"
                self.insert("node", device_uid=device_uid, salt=secrets.token_hex(32))
                self.run(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's writes together. A nested block joins the outer one.

        It takes the write lock at once, since a reader that turns writer fails without waiting.
        """
        connection = self._connection
        if connection.in_transaction:
            yield
            return
        with self._writing, self._noticing_damage():
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield

    def run(self, sql: str, *values: object) -> int:
        """Run a statement that writes, and return how many rows it changed."""
        with self.transaction():
            return self._execute(sql, *values)[0].rowcount

    def insert(self, table: str, **columns: object) -> int:
        """Add a row, and return its ID."""
        places = ", ".join("?" * len(columns))
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({places})"
        with self.transaction():
            return self._execute(sql, *columns.values())[0].lastrowid or 0

    def update(self, table: str, row_id: int, **columns: object) -> None:
        """Set columns of the row with this ID."""
        sql = f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?"
        self.run(sql, *columns.values(), row_id)

    def rows(self, row_type: type[_Row], sql: str, *values: object) -> list[_Row]:
        """Run a query, and return its rows as a dataclass whose fields are its columns."""
        cursor, rows = self._execute(sql, *values)
        names = [column[0] for column in cursor.description]
        converters = _converters(row_type).items()  # type: ignore[arg-type]
        found = []
        for row in rows:
            fields = dict(zip(names, row, strict=True))
            fields |= {name: convert(fields[name]) for name, convert in converters}
            found.append(row_type(**fields))
        return found

    def row(self, row_type: type[_Row], sql: str, *values: object) -> _Row | None:
        """Return the first row of a query, or None if it has none."""
        return next(iter(self.rows(row_type, sql, *values)), None)

    def column(self, sql: str, *values: object) -> list[Any]:
        """Return the first column of a query."""
        return [row[0] for row in self._execute(sql, *values)[1]]

    def pairs(self, sql: str, *values: object) -> dict[Any, Any]:
        """Return a query's second column by its first."""
        return dict(self._execute(sql, *values)[1])

    def value(self, sql: str, *values: object) -> Any:
        """Return the first value of a query, or None if it has no row."""
        return next(iter(self.column(sql, *values)), None)


def _stored(value: object) -> object:
    """Return a value as a column holds it: lists and tables become JSON, and text valid UTF-8."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    return json.dumps(value) if isinstance(value, list | dict) else value


@cache
def _converters(row_type: type) -> dict[str, Callable[[Any], object]]:
    """Return a converter for each field of a type that SQLite lacks: flags, enums and JSON."""
    converters: dict[str, Callable[[Any], object]] = {}
    for name, hint in get_type_hints(row_type).items():
        if hint is bool or isinstance(hint, EnumType):
            converters[name] = hint
        elif get_origin(hint) in (list, dict):
            converters[name] = json.loads
    return converters
