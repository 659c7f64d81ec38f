"""The console's users, with their passwords and sessions."""

import secrets

from werkzeug.security import check_password_hash, generate_password_hash

from dicom_node.ledger import events
from dicom_node.ledger.database import Ledger


def set_password(ledger: Ledger, name: str, password: str, actor: str) -> None:
    """Add a user, or give one a new password and end their sessions."""
    with ledger.transaction():
        sql = "INSERT OR REPLACE INTO users VALUES (?, ?, ?)"
        ledger.run(sql, name, generate_password_hash(password), secrets.token_hex(16))
        events.record(ledger, None, "set password", name, actor)


def remove(ledger: Ledger, name: str, actor: str) -> bool:
    """Remove a user, and tell whether there was one of that name."""
    with ledger.transaction():
        if removed := ledger.run("DELETE FROM users WHERE name = ?", name):
            events.record(ledger, None, "removed user", name, actor)
    return bool(removed)


def names(ledger: Ledger) -> list[str]:
    """Return the names of all users."""
    return ledger.column("SELECT name FROM users ORDER BY name")


def verify(ledger: Ledger, name: str, password: str) -> bool:
    """Tell whether a user of this name has this password."""
    own = ledger.value("SELECT password_hash FROM users WHERE name = ?", name)
    # An unknown name is checked against some other hash, so that the answer takes as long.
    stored = own or ledger.value("SELECT password_hash FROM users LIMIT 1")
    return bool(stored and check_password_hash(stored, password) and own)


def session(ledger: Ledger, name: str) -> str | None:
    """Return the secret that a user's cookies must hold, or None for an unknown user."""
    return ledger.value("SELECT session FROM users WHERE name = ?", name)


def end_sessions(ledger: Ledger, name: str) -> None:
    """Sign a user out of every browser."""
    ledger.run("UPDATE users SET session = ? WHERE name = ?", secrets.token_hex(16), name)
