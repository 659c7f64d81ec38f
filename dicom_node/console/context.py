"""What the console's pages may reach of the node."""

from collections.abc import Callable
from dataclasses import dataclass

from flask import current_app, g

from dicom_node.config.model import Config
from dicom_node.ledger.database import Ledger


@dataclass(frozen=True)
class Context:
    config: Config
    ledger: Ledger
    problems: Callable[[], list[str]]
    wake: Callable[[], None]


def node() -> Context:
    return current_app.extensions["node"]


def actor() -> str:
    return f"{g.user} (console)"
