"""One study's page, and what a user can do to it."""

from dataclasses import asdict

from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dicom_node.console.context import actor, node
from dicom_node.deliver import controls
from dicom_node.ledger import events, jobs, outbox, revisions, studies
from dicom_node.ledger.state import State
from dicom_node.ledger.studies import StudyRow
from dicom_node.scheduling.requests import replace_requests
from inference.errors import InputError
from inference.pipeline import all_routes
from inference.routing import known_tracers, parse_requests
from inference.tabular.clinical import parse_clinical

pages = Blueprint("study", __name__, url_prefix="/studies/<int(max=999999999999):study_id>")
_MOST_EVENTS = 200


def _study_or_404(study_id: int) -> StudyRow:
    try:
        return studies.get(node().ledger, study_id)
    except InputError as error:
        abort(404, str(error))


@pages.get("")
def show(study_id: int) -> ResponseReturnValue:
    """Show a study with its revisions, routing, deliveries and timeline."""
    ledger, study = node().ledger, _study_or_404(study_id)
    events.record_view(ledger, study_id, "viewed", "", actor())
    rows, job_in = revisions.of_study(ledger, study_id), jobs.by_slot(ledger, study_id)
    latest = {row.slot: row.id for row in reversed(rows)}
    entries = [one for one in outbox.of_study(ledger, study_id) if one.detail != outbox.SUPERSEDED]
    taken = {job.route for job in job_in.values()}
    is_due = study.due_at is not None and study.due_at <= ledger.now()
    return render_template(
        "study.html",
        study=study,
        is_busy=is_due or study.state in (State.QUEUED, State.RUNNING),
        revisions=[
            vars(row)
            | {
                "is_current": latest[row.slot] == row.id and row.slot in job_in,
                "is_superseded": latest[row.slot] != row.id,
                "delivery": controls.delivery_of(ledger, row),
                "pictures": [one for one in revisions.objects(ledger, row.id) if one.has_picture],
            }
            for row in rows
        ],
        decisions=study.decisions,
        requests=study.requests,
        clinical=study.clinical,
        entries=entries,
        timeline=events.timeline(ledger, study_id, _MOST_EVENTS),
        routes=[(name, name) for name in all_routes()],
        tracers=[(name, name) for name in known_tracers()],
        takes_clinical=any(
            route.takes_clinical and {route.name, route.replaces} & taken
            for route in all_routes().values()
        ),
    )


@pages.get("/pictures/<int(max=999999999999):object_id>.png")
def picture(study_id: int, object_id: int) -> ResponseReturnValue:
    """Return the PNG of one of the study's captures."""
    ledger = node().ledger
    stored = revisions.get_object(ledger, study_id, object_id)
    if not stored or not stored.has_picture:
        abort(404, "This picture is no longer kept.")
    events.record_view(ledger, study_id, "viewed", "", actor())
    try:
        return Response(revisions.read_picture(ledger, stored), mimetype="image/png")
    except FileNotFoundError:
        abort(404, "This picture's file is gone.")


@pages.post("/run")
def run(study_id: int) -> ResponseReturnValue:
    """Analyse the study again, with the route and the tracer that the form names."""
    ledger = node().ledger
    asked = parse_requests(request.form.get("route") or None, request.form.get("tracer") or None)
    with ledger.transaction():
        jobs.run_again(ledger, study_id, actor())
        replace_requests(ledger, study_id, asked, actor())
    return _back_to_study(
        study_id, "Running again. A new revision is sent only if the result differs."
    )


@pages.post("/clinical")
def set_clinical(study_id: int) -> ResponseReturnValue:
    """Save the clinical variables that the form holds."""
    values = asdict(parse_clinical(request.form))
    given = {name: value for name, value in values.items() if name in request.form}
    with node().ledger.transaction():
        studies.set_clinical(node().ledger, study_id, given, actor())
    return _back_to_study(study_id, "Saved.")


@pages.post("/<any(release, retry, hold, withdraw, undo):control>")
def deliver(study_id: int, control: str) -> ResponseReturnValue:
    """Apply a control to the one result that the page showed, and say what came of it."""
    study, seen = _study_or_404(study_id), request.args.get("seen", "")
    outcome = controls.act(node().ledger, controls.Control(control), study.id, seen, actor())
    return _back_to_study(study_id, outcome.message)


def _back_to_study(study_id: int, message: str) -> ResponseReturnValue:
    """Wake the node for the change, and show the study's page with a message."""
    node().wake()
    flash(message)
    return redirect(url_for("study.show", study_id=study_id), 303)
