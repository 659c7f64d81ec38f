"""The pages that list things: studies, the outbox, models and the audit trail."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dicom_node.console.context import actor, node
from dicom_node.jobs.job import usable_bundles
from dicom_node.ledger import events, outbox, studies
from dicom_node.ledger.outbox import Sent

pages = Blueprint("lists", __name__)
PAGE = 50


def _page() -> int:
    return min(max(request.args.get("page", 1, type=int), 1), 10**9)


@pages.get("/")
def all_studies() -> ResponseReturnValue:
    ledger, page = node().ledger, _page()
    text, state = request.args.get("q", "").strip()[:200], request.args.get("state", "")
    rows = studies.search(ledger, text, state, PAGE + 1, (page - 1) * PAGE)
    events.record_view(ledger, None, "searched" if text else "listed studies", text, actor())
    return render_template(
        "studies.html",
        studies=rows[:PAGE],
        routes={row["id"]: studies.routes(ledger, row["id"]) for row in rows},
        counts=studies.count_by_state(ledger),
        owed=outbox.unsettled(ledger),
        problems=node().problems(),
        text=text,
        state=state,
        page=page,
        has_more=len(rows) > PAGE,
    )


@pages.get("/outbox")
def the_outbox() -> ResponseReturnValue:
    ledger, states = node().ledger, (Sent.REFUSED, Sent.HELD, Sent.PENDING)
    entries = [entry for state in states for entry in outbox.in_state(ledger, state, 4 * PAGE)]
    return render_template(
        "outbox.html",
        entries=entries,
        owed=outbox.unsettled(ledger),
        destinations=node().config.destinations,
    )


@pages.post("/outbox/retry")
def retry_all() -> ResponseReturnValue:
    outbox.retry(node().ledger, None, actor())
    node().wake()
    return redirect(url_for("lists.the_outbox"), 303)


@pages.get("/models")
def models() -> ResponseReturnValue:
    bundles, checks = usable_bundles(node().config.models_dir)
    return render_template("models.html", bundles=bundles, checks=checks)


@pages.get("/audit")
def audit() -> ResponseReturnValue:
    page = _page()
    rows = events.trail(node().ledger, PAGE + 1, (page - 1) * PAGE)
    return render_template("audit.html", events=rows[:PAGE], page=page, has_more=len(rows) > PAGE)
