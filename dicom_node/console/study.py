"""One study's page, and what a user can do to it."""

import json
import time
from dataclasses import asdict

from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dicom_node.console.context import actor, node
from dicom_node.ledger import events, jobs, outbox, revisions, studies
from dicom_node.ledger.database import Row
from inference.errors import InputError
from inference.pipeline import all_routes
from inference.routing import known_tracers, parse_requests
from inference.tabular.clinical import parse_clinical

pages = Blueprint("study", __name__, url_prefix="/studies/<int(max=999999999999):study_id>")


def _study(study_id: int) -> Row:
    try:
        return studies.get(node().ledger, study_id)
    except InputError as error:
        abort(404, str(error))


@pages.get("")
def show(study_id: int) -> ResponseReturnValue:
    ledger, study = node().ledger, _study(study_id)
    events.record_view(ledger, study_id, "viewed", "", actor())
    rows = revisions.of_study(ledger, study_id)
    latest = {row["slot"]: row["id"] for row in reversed(rows)}
    live = jobs.slots(ledger, study_id)
    entries = [e for e in outbox.of_study(ledger, study_id) if e["detail"] != outbox.SUPERSEDED]
    taken = set(studies.routes(ledger, study_id))
    is_due = study["due_at"] is not None and study["due_at"] <= time.time()
    return render_template(
        "study.html",
        study=study,
        is_busy=is_due or study["state"] in ("queued", "running"),
        revisions=[
            dict(row)
            | {
                "is_current": latest[row["slot"]] == row["id"] and row["slot"] in live,
                "is_superseded": latest[row["slot"]] != row["id"],
                "findings": json.loads(row["findings"]),
                "pictures": [o for o in revisions.objects(ledger, row["id"]) if _has_picture(o)],
            }
            for row in rows
        ],
        newest=rows[0]["id"] if rows else 0,
        decisions=json.loads(study["decisions"]),
        requests=json.loads(study["requests"]),
        clinical=json.loads(study["clinical"]),
        entries=entries,
        states={entry["state"] for entry in entries},
        timeline=events.timeline(ledger, study_id, 200),
        routes=[(name, name) for name in all_routes()],
        tracers=[(name, name) for name in known_tracers()],
        takes_clinical=any(
            route.takes_clinical and {route.name, route.replaces} & taken
            for route in all_routes().values()
        ),
    )


def _has_picture(stored: Row) -> bool:
    return bool(stored["file"] and stored["png_size"])


@pages.get("/pictures/<int(max=999999999999):object_id>.png")
def picture(study_id: int, object_id: int) -> ResponseReturnValue:
    ledger = node().ledger
    stored = revisions.object_of(ledger, study_id, object_id)
    if not stored or not _has_picture(stored):
        abort(404, "This picture is no longer kept.")
    events.record_view(ledger, study_id, "viewed", "", actor())
    return Response(revisions.read(ledger, stored, png=True), mimetype="image/png")


@pages.post("/run")
def run(study_id: int) -> ResponseReturnValue:
    ledger = node().ledger
    asked = parse_requests(request.form.get("route") or None, request.form.get("tracer") or None)
    with ledger.transaction():
        jobs.run_again(ledger, study_id, actor())
        studies.replace_requests(ledger, study_id, actor(), asked.routes, asked.tracer)
    return _done(study_id, "Running again. A new revision is sent only if its inputs differ.")


@pages.post("/clinical")
def set_clinical(study_id: int) -> ResponseReturnValue:
    values = asdict(parse_clinical(request.form))
    given = {name: value for name, value in values.items() if name in request.form}
    with node().ledger.transaction():
        studies.set_clinical(node().ledger, study_id, given, actor())
    return _done(study_id, "Saved.")


@pages.post("/<any(release, withdraw, retry):action>")
def deliver(study_id: int, action: str) -> ResponseReturnValue:
    ledger, seen = node().ledger, request.args.get("seen", type=int)
    with ledger.transaction():
        made = revisions.of_study(ledger, _study(study_id)["id"])
        if action == "release" and seen is not None and any(row["id"] > seen for row in made):
            return _done(study_id, "Nothing was released: a newer result has come. Look at it.")
        getattr(outbox, action)(ledger, study_id, actor())
    return _done(study_id, "Withdrawn." if action == "withdraw" else "Sending.")


def _done(study_id: int, message: str) -> ResponseReturnValue:
    node().wake()
    flash(message)
    return redirect(url_for("study.show", study_id=study_id), 303)
