"""The pages that list things: studies, the outbox, models and the audit trail."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dicom_node.console.context import actor, node
from dicom_node.jobs.job import usable_bundles
from dicom_node.ledger import events, jobs, outbox, studies
from dicom_node.ledger.outbox import DeliveryState

pages = Blueprint("lists", __name__)
ROWS_PER_PAGE = 50


def _page_number() -> int:
    """Return the page of a list that the request asks for, counted from 1."""
    return min(max(request.args.get("page", 1, type=int), 1), 10**9)


@pages.get("/")
def all_studies() -> ResponseReturnValue:
    """Show the studies that match the search and the chosen state, newest first."""
    ledger, page = node().ledger, _page_number()
    text, state = request.args.get("q", "").strip()[:200], request.args.get("state", "")
    rows = studies.search(ledger, text, state, ROWS_PER_PAGE + 1, (page - 1) * ROWS_PER_PAGE)
    events.record_view(ledger, None, "searched" if text else "listed studies", text, actor())
    return render_template(
        "studies.html",
        studies=rows[:ROWS_PER_PAGE],
        routes={row.id: jobs.routes(ledger, row.id) for row in rows},
        counts=studies.count_by_state(ledger),
        owed=outbox.backlog(ledger),
        problems=node().problems(),
        text=text,
        state=state,
        page=page,
        has_more=len(rows) > ROWS_PER_PAGE,
    )


@pages.get("/outbox")
def unsent_objects() -> ResponseReturnValue:
    """Show the destinations, and the objects that are refused, held or pending."""
    ledger, states = (
        node().ledger,
        (DeliveryState.REFUSED, DeliveryState.HELD, DeliveryState.PENDING),
    )
    entries = [
        entry for state in states for entry in outbox.in_state(ledger, state, 4 * ROWS_PER_PAGE)
    ]
    return render_template(
        "outbox.html",
        entries=entries,
        owed=outbox.backlog(ledger),
        destinations=node().config.destinations,
    )


@pages.post("/outbox/retry")
def retry_all() -> ResponseReturnValue:
    """Send all pending and refused objects now."""
    outbox.retry(node().ledger, None, actor())
    node().wake()
    return redirect(url_for("lists.unsent_objects"), 303)


@pages.get("/models")
def models() -> ResponseReturnValue:
    """Show the installed models, and those that are damaged."""
    bundles, checks = usable_bundles(node().config.models_dir)
    return render_template("models.html", bundles=bundles, checks=checks)


@pages.get("/audit")
def audit() -> ResponseReturnValue:
    """Show a page of the audit trail, newest first."""
    page = _page_number()
    rows = events.audit_trail(node().ledger, ROWS_PER_PAGE + 1, (page - 1) * ROWS_PER_PAGE)
    return render_template(
        "audit.html", events=rows[:ROWS_PER_PAGE], page=page, has_more=len(rows) > ROWS_PER_PAGE
    )
