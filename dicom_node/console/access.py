"""Signs users in and out, and refuses forms that come from other sites."""

import secrets
import threading
import time
from collections import deque

from flask import (
    Blueprint,
    abort,
    current_app,
    g,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.typing import ResponseReturnValue

from dicom_node.console.context import actor, node
from dicom_node.ledger import events, users

pages = Blueprint("access", __name__)

_OPEN_PAGES = {"access.login", "health.healthz", "health.metrics", "static"}
_MOST_FAILURES, _WINDOW_S = 10, 60  # So many wrong passwords in this time lock a user out.


class _FailedSignIns:
    """The times of each user's latest wrong passwords. All unknown names count as one user."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # It also keeps password hashing from taking every core.
        self._times: dict[str, deque[float]] = {}

    def of(self, name: str) -> deque[float]:
        """Return the times of a user's latest failures, to read or to add to."""
        return self._times.setdefault(name, deque(maxlen=_MOST_FAILURES))


pages.record_once(lambda state: state.app.extensions.update(failures=_FailedSignIns()))


def form_token() -> str:
    """Return the secret that each form of this session must send back."""
    return session.setdefault("token", secrets.token_hex(16))


@pages.before_app_request
def _check_user_and_form() -> ResponseReturnValue | None:
    """Send a stranger to the sign-in page, and refuse a form without the session's token."""
    name = session.get("user")
    known = users.session(node().ledger, name) if name else None
    g.user = name if known and known == session.get("session") else None
    if not g.user and request.endpoint not in _OPEN_PAGES:
        return redirect(url_for("access.login"))
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        given = request.form.get("token", "").encode()
        if is_foreign or not secrets.compare_digest(given, form_token().encode()):
            abort(403, "The form is out of date or came from another site. Load the page again.")
    return None


@pages.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    """Show the sign-in form, or check its password and start a session."""
    ledger, names = node().ledger, users.names(node().ledger)
    if request.method != "POST":
        return render_template("login.html", has_users=bool(names))
    name = request.form.get("user", "").strip()
    failures: _FailedSignIns = current_app.extensions["failures"]
    with failures.lock:
        recent = failures.of(name if name in names else "")
        if len(recent) == _MOST_FAILURES and time.monotonic() - recent[0] < _WINDOW_S:
            abort(429, "Too many wrong passwords. Try again in a minute.")
        if not users.verify(ledger, name, request.form.get("password", "")):
            recent.append(time.monotonic())
            who = name if name in names else "unknown user"  # It may be a mistyped password.
            events.record(ledger, None, "failed to sign in", request.remote_addr or "", who)
            return render_template("login.html", has_users=bool(names), failed=True), 401
    session.clear()
    session.update(user=name, session=users.session(ledger, name))
    session.permanent, g.user = True, name
    events.record(ledger, None, "signed in", request.remote_addr or "", actor())
    return redirect(url_for("lists.all_studies"), 303)


@pages.post("/logout")
def logout() -> ResponseReturnValue:
    """End all of the user's sessions."""
    users.end_sessions(node().ledger, g.user)
    events.record(node().ledger, None, "signed out", actor=actor())
    session.clear()
    return redirect(url_for("access.login"), 303)
