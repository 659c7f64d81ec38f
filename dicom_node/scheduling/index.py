"""Enters the spool's records into the ledger. Entering one twice changes nothing."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from dicom_node.config.model import Config
from dicom_node.ledger import events, jobs, revisions, studies, trash
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.studies import State
from dicom_node.revisions import keys
from dicom_node.runtime import logs
from dicom_node.spool.arrival import Arrival, Closed, identify
from dicom_node.spool.segments import FOLDER, Label, Spool
from inference.dicom.authorship import Authorship
from inference.dicom.header import Header
from inference.errors import Decline
from inference.routing import Requests, request_for_title


def enter(ledger: Ledger, config: Config, news: Sequence[Arrival | Closed]) -> None:
    by_study: dict[str, list[Arrival]] = defaultdict(list)
    for arrival in news:
        if isinstance(arrival, Arrival):
            by_study[arrival.header.study_uid].append(arrival)
    with ledger.transaction():
        for uid, arrivals in by_study.items():
            _enter_study(ledger, config, studies.ensure(ledger, uid), arrivals)
        for closed in news:
            if isinstance(closed, Closed):
                _close(ledger, closed.segment)


def recover(ledger: Ledger, config: Config, spool: Spool) -> None:
    """Enter what a crash kept from the ledger. No segment is open at this time."""
    trash.empty(ledger)
    rows = ledger.rows("SELECT name, indexed_bytes, closed FROM segments")
    indexed = {row["name"]: row["indexed_bytes"] for row in rows}
    closed = {row["name"] for row in rows if row["closed"]}
    names = [name for name in spool.segments() if name not in closed]
    # Oldest first, so that requests and corrections keep their order.
    for name in sorted(names, key=lambda name: (spool.folder / name).stat().st_mtime_ns):
        arrivals = list(_arrivals(spool, name, indexed.get(name, 0)))
        if arrivals:
            logs.info("recovered from the spool", instances=len(arrivals))
        if arrivals or name in indexed or not any(spool.records(name)):
            enter(ledger, config, [*arrivals, Closed(name)])


def _arrivals(spool: Spool, segment: str, start: int) -> Iterator[Arrival]:
    for record, instance in spool.records(segment, start):
        try:
            yield Arrival(record, *identify(instance))
        except Decline:
            logs.warning("unreadable spool record", segment=segment, offset=record.offset)


def _close(ledger: Ledger, segment: str) -> None:
    ledger.run("UPDATE segments SET closed = 1 WHERE name = ?", segment)
    if not ledger.value("SELECT 1 FROM instances WHERE segment = ?", segment):
        discard_segment(ledger, segment)


def discard_segment(ledger: Ledger, segment: str) -> None:
    ledger.run("DELETE FROM segments WHERE name = ?", segment)
    trash.put(ledger, FOLDER, segment)


def _enter_study(ledger: Ledger, config: Config, study_id: int, arrivals: list[Arrival]) -> None:
    _note_segments(ledger, study_id, arrivals)
    ledger.run(
        "UPDATE studies SET active_at = ?, has_files = 1 WHERE id = ?", time.time(), study_id
    )
    inputs = [arrival for arrival in arrivals if not _is_own(ledger, study_id, arrival)]
    changed = _enter_instances(ledger, study_id, inputs)
    is_asked = _enter_requests(ledger, study_id, inputs)
    has_failed = bool(inputs) and jobs.forget_failures(ledger, study_id)
    if changed:
        _describe(ledger, study_id, inputs)
    if is_asked or has_failed or any(_may_be_whole(ledger, study_id, h) for h in changed):
        studies.look_again(ledger, study_id, time.time())
    elif inputs:  # The same instances may meet other settings or models than last time.
        soonest_s = min(config.routing.quiet_s, config.routing.gap_s)
        studies.look_again(ledger, study_id, time.time() + soonest_s)
    elif not studies.get(ledger, study_id)["patient_key"]:
        _describe(ledger, study_id, arrivals)
        ledger.update("studies", study_id, state=State.IGNORED, reason="Only results came.")


def _note_segments(ledger: Ledger, study_id: int, arrivals: list[Arrival]) -> None:
    for name, record in {a.record.segment: a.record for a in arrivals}.items():
        end = record.offset + record.size
        if not ledger.run("UPDATE segments SET indexed_bytes = ? WHERE name = ?", end, name):
            ledger.run("INSERT INTO segments VALUES (?, ?, ?, 0)", name, study_id, end)
            detail = f"to {record.label.called_ae}"
            events.record(ledger, study_id, "sent", detail, _sender(record.label))


def _is_own(ledger: Ledger, study_id: int, arrival: Arrival) -> bool:
    """Our results, sent back, are not kept and ask for nothing. An edited SEG is input."""
    header = arrival.header
    if arrival.mask_digest is None or header.authorship is Authorship.OURS:
        return header.is_ours
    # Release 0.1.0 put no digest into a SEG. Unless its tags rule out a renaming, the UID must fit.
    sop_uid = None if header.authorship is Authorship.PERHAPS_OURS else header.sop_uid
    return revisions.is_own_mask(ledger, study_id, sop_uid, arrival.mask_digest)


def _replace_instance(ledger: Ledger, study_id: int, arrival: Arrival) -> str | None:
    """Keep the newest copy, and give the digest of the one before it."""
    record, header = arrival.record, arrival.header
    sql = "SELECT digest FROM instances WHERE study_id = ? AND sop_uid = ?"
    old = ledger.value(sql, study_id, header.sop_uid)
    ledger.run(
        """INSERT INTO instances VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE
           SET series_uid = ?3, segment = ?4, start = ?5, size = ?6, digest = ?7, header = ?8""",
        *(study_id, header.sop_uid, header.series_uid),
        *(record.segment, record.offset, record.size, record.digest, header.to_json()),
    )
    return old


def _enter_instances(ledger: Ledger, study_id: int, arrivals: list[Arrival]) -> list[Header]:
    """A header from each series that now differs."""
    changed, corrected = {}, set()
    for arrival in arrivals:
        old = _replace_instance(ledger, study_id, arrival)
        if old != arrival.record.digest:
            changed[arrival.header.series_uid] = arrival.header
            if old:
                corrected.add(arrival.header.series_uid)
    # An identical copy counts as activity too: corrected ones may be coming behind it.
    for uid in {arrival.header.series_uid for arrival in arrivals}:
        ledger.run(
            """INSERT INTO series VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
               SET received_at = ?3, corrected = corrected OR ?4""",
            *(study_id, uid, time.time(), uid in corrected),
        )
    if corrected:
        jobs.cancel(ledger, study_id)
    return list(changed.values())


def _enter_requests(ledger: Ledger, study_id: int, arrivals: list[Arrival]) -> bool:
    is_asked = False
    for last in {arrival.record.segment: arrival for arrival in arrivals}.values():
        label, segment = last.record.label, last.record.segment
        asked = request_for_title(label.called_ae) or Requests()
        sent = (a.header for a in arrivals if asked.routes and a.record.segment == segment)
        contours = frozenset(header.sop_uid for header in sent if header.is_contour)
        is_asked |= studies.request(
            ledger,
            study_id,
            _sender(label),
            asked.routes,
            asked.tracer,
            label.sender_tracer,
            contours,
        )
    return is_asked


def _describe(ledger: Ledger, study_id: int, arrivals: list[Arrival]) -> None:
    """Images name the study: a viewer's contour may lack the issuer, or be another patient's."""
    ledger.run(
        """UPDATE studies SET state = 'receiving', reason = ''
           WHERE id = ? AND state NOT IN ('queued', 'running')""",
        study_id,
    )
    study = studies.get(ledger, study_id)
    header = next((a.header for a in reversed(arrivals) if a.header.is_image), arrivals[-1].header)
    if not header.is_image and (study["patient_id"] or study["patient_name"]):
        return
    if study["patient_id"] not in ("", header.patient_id):
        studies.forget_clinical(ledger, study)
    salt = ledger.value("SELECT salt FROM node")
    ledger.run(
        """UPDATE studies SET patient_key = ?, patient_id = ?, patient_name = ?,
               accession = coalesce(nullif(?, ''), accession), date = coalesce(nullif(?, ''), date),
               description = coalesce(nullif(?, ''), description)
           WHERE id = ?""",
        keys.digest(salt, header.patient_id, header.issuer) if header.patient_id else "",
        *(header.patient_id, header.patient_name, header.accession, header.study_date),
        *(header.study_description, study_id),
    )


def _may_be_whole(ledger: Ledger, study_id: int, header: Header) -> bool:
    """Only a reason to ask routing now. Asking at each instance would be quadratic."""
    if header.is_contour or header.series_size is None:
        return header.is_contour
    sql = "SELECT count(*) FROM instances WHERE study_id = ? AND series_uid = ?"
    return ledger.value(sql, study_id, header.series_uid) >= header.series_size


def _sender(label: Label) -> str:
    return f"{label.calling_ae} at {label.address}"
