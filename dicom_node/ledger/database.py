"""Connections to the ledger: one for each thread, and every commit durable."""

from __future__ import annotations

import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dicom_node.ledger.schema import MIGRATIONS
from dicom_node.runtime.disk import make_folder
from inference.errors import InputError

if TYPE_CHECKING:
    from sqlite_utils import Database

Row = sqlite3.Row
FILE = "ledger.sqlite"


@cache
def _sqlite_utils() -> ModuleType:
    """Imported late and without pandas: it takes half a second and 35 MB for types we don't use."""
    is_hidden = sys.modules.setdefault("pandas", None) is None  # type: ignore[arg-type]
    try:
        return import_module("sqlite_utils")
    finally:
        if is_hidden:
            sys.modules.pop("pandas", None)


class Ledger:
    def __init__(self, data_dir: Path, create: bool = False) -> None:
        self.data_dir = data_dir
        self._path = data_dir / FILE
        self._local = threading.local()
        # SQLite's own wait for a writer sleeps in steps of up to 100 ms.
        self._writing = threading.RLock()
        try:
            if create:
                make_folder(data_dir)
                self._path.touch(mode=0o600)
            elif not self._path.exists():
                raise InputError(f"No node has run on {data_dir}. Name its file with --config.")
            self._migrate()
        except (OSError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"The ledger {self._path} cannot be opened: {cause}.") from None

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self._path, timeout=30, isolation_level=None)
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
                connection.execute(f"PRAGMA {pragma}")
            self._local.connection = connection
        return self._local.connection

    @property
    def _database(self) -> Database:
        return _sqlite_utils().Database(
            self._connection, recursive_triggers=False, execute_plugins=False
        )

    def _migrate(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise InputError(f"A later dicom-node wrote {self._path}. Upgrade to open it.")
        if version < len(MIGRATIONS):
            with self.transaction():
                for migration in MIGRATIONS[self.value("PRAGMA user_version") :]:
                    migration(self._database)
                self.run(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock at once: a reader that turns writer fails without waiting."""
        connection = self._connection
        if connection.in_transaction:
            yield
            return
        with self._writing:
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield

    def run(self, sql: str, *values: object) -> int:
        """How many rows it changed."""
        with self.transaction():
            return self._connection.execute(sql, values).rowcount

    def rows(self, sql: str, *values: object) -> list[Row]:
        cursor = self._connection.cursor()
        cursor.row_factory = Row
        return cursor.execute(sql, values).fetchall()

    def row(self, sql: str, *values: object) -> Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self._connection.execute(sql, values)]

    def value(self, sql: str, *values: object) -> Any:
        return next(iter(self.column(sql, *values)), None)

    def insert(self, table: str, **columns: Any) -> int:
        with self.transaction():
            return self._database.table(table).insert(columns).last_rowid or 0

    def update(self, table: str, row_id: int, **columns: Any) -> None:
        with self.transaction():
            self._database.table(table).update(row_id, columns)
