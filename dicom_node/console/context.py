"""What the console's pages may reach of the node."""

from collections.abc import Callable
from dataclasses import dataclass

from flask import current_app, g

from dicom_node.config.model import Config
from dicom_node.ledger.database import Ledger


@dataclass(frozen=True)
class Context:
    """The parts of the running node that the pages use."""

    config: Config
    ledger: Ledger
    problems: Callable[[], list[str]]  # Why the node is not healthy
    wake: Callable[[], None]  # Has the node's threads look for work now


def node() -> Context:
    """Return the node that the present request is for."""
    return current_app.extensions["node"]


def actor() -> str:
    """Return the name under which the audit trail records the signed-in user."""
    return f"{g.user} (console)"
