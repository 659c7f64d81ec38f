"""The console's users, with their roles, passwords and sessions."""

import secrets
from dataclasses import dataclass
from enum import StrEnum

from werkzeug.security import check_password_hash, generate_password_hash

from dicom_node.ledger import events
from dicom_node.ledger.database import Ledger

_USERS = "SELECT name, role, full_name, session FROM users"


class UserRole(StrEnum):
    """What a user may do. Each role may do all that those before it may."""

    READ_ONLY = "read-only"  # Sees studies and results.
    READER = "reader"  # Corrects, signs, reruns and releases them.
    ADMINISTRATOR = "administrator"  # Reads the audit trail, and steers the whole outbox.


@dataclass(frozen=True)
class User:
    """Somebody who can sign in to the console."""

    name: str
    role: UserRole
    full_name: str  # Empty if none was given
    session: str  # The secret that this user's cookies must hold

    @property
    def signature(self) -> str:
        """The name that stands on the reports that this user signs."""
        return self.full_name or self.name

    def may(self, needed: UserRole) -> bool:
        """Tell whether this user may do what a role may."""
        return list(UserRole).index(self.role) >= list(UserRole).index(needed)


def get(ledger: Ledger, name: str) -> User | None:
    """Return the user of this name, if there is one."""
    return ledger.row(User, f"{_USERS} WHERE name = ?", name)


def everyone(ledger: Ledger) -> list[User]:
    """Return all users, in the order of their names."""
    return ledger.rows(User, f"{_USERS} ORDER BY name")


def names(ledger: Ledger) -> list[str]:
    """Return the names of all users."""
    return [user.name for user in everyone(ledger)]


def set_password(ledger: Ledger, name: str, password: str, actor: str) -> None:
    """Give a user a new password and end their sessions. A new user is added as read-only."""
    with ledger.transaction():
        ledger.run(
            """INSERT INTO users (name, password_hash, session, role) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO UPDATE SET password_hash = ?2, session = ?3""",
            *(name, generate_password_hash(password), secrets.token_hex(16), UserRole.READ_ONLY),
        )
        events.record(ledger, None, "set password", name, actor)


def set_role(ledger: Ledger, name: str, role: UserRole, actor: str) -> None:
    """Give a user a role. It holds from their next request on."""
    with ledger.transaction():
        ledger.run("UPDATE users SET role = ? WHERE name = ?", role, name)
        events.record(ledger, None, "set role", f"{name}: {role}", actor)


def set_full_name(ledger: Ledger, name: str, full_name: str, actor: str) -> None:
    """Set the name with which a user signs reports."""
    with ledger.transaction():
        ledger.run("UPDATE users SET full_name = ? WHERE name = ?", full_name, name)
        events.record(ledger, None, "set full name", f"{name}: {full_name}", actor)


def remove(ledger: Ledger, name: str, actor: str) -> bool:
    """Remove a user, and tell whether there was one of that name."""
    with ledger.transaction():
        if removed := ledger.run("DELETE FROM users WHERE name = ?", name):
            events.record(ledger, None, "removed user", name, actor)
    return bool(removed)


def verify(ledger: Ledger, name: str, password: str) -> bool:
    """Tell whether a user of this name has this password."""
    own = ledger.value("SELECT password_hash FROM users WHERE name = ?", name)
    # An unknown name is checked against some other hash, so that the answer takes as long.
    stored = own or ledger.value("SELECT password_hash FROM users LIMIT 1")
    return bool(stored and check_password_hash(stored, password) and own)


def end_sessions(ledger: Ledger, name: str) -> None:
    """Sign a user out of every browser."""
    ledger.run("UPDATE users SET session = ? WHERE name = ?", secrets.token_hex(16), name)
