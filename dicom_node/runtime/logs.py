"""Structured logs: a JSON object a line, with no word from a DICOM header.

Studies appear by their number in the ledger. Libraries quote header values in their messages, and
so can any exception, so of those only the place and the type are kept.
"""

import json
import logging
import sys
import traceback
import warnings
from datetime import UTC, datetime
from pathlib import Path

_logger = logging.getLogger("dicom_node")


def info(event: str, **fields: object) -> None:
    """Log a normal event. The fields must hold nothing that identifies a patient."""
    _logger.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    """Log an event that may need attention. The fields must not identify a patient."""
    _logger.warning(event, extra={"fields": fields})


def fault(event: str, **fields: object) -> None:
    """Log the type and the stack of the exception that is being handled, but not its message."""
    _logger.exception(event, extra={"fields": fields})


def cause_of(error: BaseException) -> str:
    """Return the system's or SQLite's name for an error, which quotes no data, if there is one."""
    return getattr(error, "strerror", None) or getattr(error, "sqlite_errorname", "")


class _Formatter(logging.Formatter):
    """Formats a record as one line of JSON, without any library's or exception's message."""

    def format(self, record: logging.LogRecord) -> str:
        ours = record.name == _logger.name
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.msg if ours else f"message from {record.name}:{record.lineno}",
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            error = record.exc_info[1]
            line["error"] = type(error).__name__
            if cause := cause_of(error):
                line["cause"] = cause
            frames = traceback.extract_tb(error.__traceback__)
            line["stack"] = [f"{Path(f.filename).name}:{f.lineno} {f.name}" for f in frames]
        return json.dumps(line, default=str)


def set_up(level: int = logging.INFO) -> None:
    """Send the process's logs to stderr as JSON lines, and silence Python's warnings."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    _logger.setLevel(level)
    # The receiver and the outbox already log these two libraries' errors, in their own words.
    for name in ("pynetdicom", "pydicom"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
