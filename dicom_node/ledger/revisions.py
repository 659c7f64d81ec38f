"""The revisions in each slot of a study, and their result objects.

The rows stay after retention has removed the files, so that a resent study makes nothing new.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dicom_node.ledger import trash
from dicom_node.ledger.database import Ledger

FOLDER = "results"
HL7, RECALL = "hl7", "recall"
"""The kinds of object that have no file: a revision's HL7 message, and a notice of its recall."""

_KEPT_OBJECTS = "file != '' AND revision_id IN (SELECT id FROM revisions WHERE study_id = ?)"


@dataclass(frozen=True)
class RevisionRow:
    """One published result. The highest number in a slot is the current one."""

    id: int
    study_id: int
    slot: str
    number: int
    route: str
    fingerprint: dict[str, Any]  # The fields of a `Fingerprint`
    uid_seed: str
    declined: bool
    created_at: float
    findings: list[dict[str, Any]]  # Its entries of findings.json
    sources: list[str]  # The UIDs of the series and contours that it cannot be made without
    is_withdrawn: bool  # It was stopped or recalled, so that a rerun must make a new one.
    kept_back: str  # "held" or "withdrawn" if a user has said so. The next revision is then held.
    filed_under: dict[str, str]  # Its objects' patient and study, by DICOM keyword
    recall: str  # Why destinations should no longer show it; empty while they should


@dataclass(frozen=True)
class ObjectRow:
    """One DICOM object of a revision, and where its bytes lie."""

    id: int
    revision_id: int
    kind: str
    sop_class_uid: str
    sop_uid: str
    series_uid: str
    mask_digest: str | None  # Of the pixel data of a SEG that release 0.1.0 made
    file: str | None  # None once it is removed, lost or damaged. Empty if it never has one.
    start: int
    size: int
    png_size: int  # A capture's picture lies right behind the object.
    digest: str | None  # The checksum of the object's bytes. Release 0.1.0 stored none.

    @property
    def has_picture(self) -> bool:
        """Whether this is a capture whose picture is still kept."""
        return bool(self.file and self.png_size)


def current(ledger: Ledger, study_id: int, slot: str) -> RevisionRow | None:
    """Return the newest revision in a slot, if it has any."""
    sql = "SELECT * FROM revisions WHERE study_id = ? AND slot = ? ORDER BY number DESC LIMIT 1"
    return ledger.row(RevisionRow, sql, study_id, slot)


def get(ledger: Ledger, revision_id: int) -> RevisionRow | None:
    """Return the revision with this ID, unless its patient has been erased."""
    return ledger.row(RevisionRow, "SELECT * FROM revisions WHERE id = ?", revision_id)


def before(ledger: Ledger, revision: RevisionRow) -> RevisionRow | None:
    """Return the revision that this one supersedes, if the ledger has it."""
    sql = "SELECT * FROM revisions WHERE study_id = ? AND slot = ? AND number = ?"
    return ledger.row(RevisionRow, sql, revision.study_id, revision.slot, revision.number - 1)


def is_current(ledger: Ledger, revision: RevisionRow) -> bool:
    """Tell whether a revision is the newest in its slot."""
    sql = "SELECT 1 FROM revisions WHERE study_id = ? AND slot = ? AND number > ?"
    return not ledger.value(sql, revision.study_id, revision.slot, revision.number)


def ids_by_seed(ledger: Ledger) -> dict[str, int]:
    """Return the ID of every revision, by its UID seed."""
    return ledger.pairs("SELECT uid_seed, id FROM revisions")


def current_by_slot(ledger: Ledger, study_id: int) -> dict[str, RevisionRow]:
    """Return the newest revision in each of a study's slots."""
    return {row.slot: row for row in reversed(of_study(ledger, study_id))}


def of_study(ledger: Ledger, study_id: int) -> list[RevisionRow]:
    """Return all of a study's revisions, newest first."""
    sql = "SELECT * FROM revisions WHERE study_id = ? ORDER BY id DESC"
    return ledger.rows(RevisionRow, sql, study_id)


def of_slot(ledger: Ledger, study_id: int, slot: str) -> list[RevisionRow]:
    """Return the revisions in a slot, oldest first."""
    sql = "SELECT * FROM revisions WHERE study_id = ? AND slot = ? ORDER BY number"
    return ledger.rows(RevisionRow, sql, study_id, slot)


def add(ledger: Ledger, **fields: object) -> int:
    """Add a revision from the fields of `RevisionRow`, and return its ID."""
    return ledger.insert("revisions", **fields)


def update(ledger: Ledger, revision_id: int, **fields: object) -> None:
    """Set fields of a revision, by their names in `RevisionRow`."""
    ledger.update("revisions", revision_id, **fields)


def move(ledger: Ledger, study_id: int, slot: str, new_slot: str) -> None:
    """Move a slot's revisions to one that has none, so that its next result supersedes them."""
    sql = "UPDATE revisions SET slot = ? WHERE study_id = ? AND slot = ?"
    ledger.run(sql, new_slot, study_id, slot)


def add_object(ledger: Ledger, **fields: object) -> int:
    """Add a result object from the fields of `ObjectRow`, and return its ID."""
    return ledger.insert("objects", **fields)


def add_fileless(ledger: Ledger, revision_id: int, kind: str, **uids: str) -> int:
    """Add an object that is written from the ledger whenever it is sent, and return its ID."""
    uids = dict.fromkeys(("sop_class_uid", "sop_uid", "series_uid"), "") | uids
    nowhere = {"file": "", "start": 0, "size": 0, "png_size": 0}
    return add_object(ledger, revision_id=revision_id, kind=kind, **uids, **nowhere)


def update_object(ledger: Ledger, object_id: int, **fields: object) -> None:
    """Set fields of a result object, by their names in `ObjectRow`."""
    ledger.update("objects", object_id, **fields)


def objects(ledger: Ledger, revision_id: int) -> list[ObjectRow]:
    """Return a revision's DICOM objects in the order in which they were made."""
    sql = "SELECT * FROM objects WHERE revision_id = ? AND file IS NOT '' ORDER BY id"
    return ledger.rows(ObjectRow, sql, revision_id)


def get_object(ledger: Ledger, study_id: int, object_id: int) -> ObjectRow | None:
    """Return the object with this ID, if it is one of this study's."""
    return ledger.row(
        ObjectRow,
        """SELECT objects.* FROM objects JOIN revisions ON revisions.id = revision_id
           WHERE objects.id = ? AND study_id = ?""",
        object_id,
        study_id,
    )


def is_own_mask(ledger: Ledger, study_id: int, sop_uid: str | None, mask_digest: str) -> bool:
    """Tell whether release 0.1.0 made a SEG with these pixels, under this UID or, if None, any."""
    return bool(
        ledger.value(
            """SELECT 1 FROM revisions JOIN objects ON revision_id = revisions.id
               WHERE study_id = ? AND sop_uid = coalesce(?, sop_uid) AND mask_digest = ?""",
            *(study_id, sop_uid, mask_digest),
        )
    )


def file_path(ledger: Ledger, name: str) -> Path:
    """Return the path of a file of result objects."""
    return ledger.data_dir / FOLDER / name


def read_bytes(ledger: Ledger, file: str, start: int, size: int) -> bytes:
    """Return a range of bytes from a file of result objects."""
    with file_path(ledger, file).open("rb") as opened:
        opened.seek(start)
        return opened.read(size)


def read_picture(ledger: Ledger, capture: ObjectRow) -> bytes:
    """Return the PNG of a capture whose file is still kept."""
    assert capture.file
    return read_bytes(ledger, capture.file, capture.start + capture.size, capture.png_size)


def files_in_use(ledger: Ledger) -> set[str]:
    """Return the names of all files that hold result objects."""
    return set(ledger.column("SELECT DISTINCT file FROM objects WHERE file != ''"))


def discard_file(ledger: Ledger, revision: RevisionRow, file: str) -> bool:
    """Put one file of a revision in the trash, and tell whether any object still lay in it."""
    trash.put(ledger, FOLDER, file)
    sql = "UPDATE objects SET file = NULL WHERE revision_id = ? AND file = ?"
    return bool(ledger.run(sql, revision.id, file))


def discard_files(ledger: Ledger, study_id: int) -> None:
    """Put the files of a study's result objects in the trash."""
    for file in ledger.column(f"SELECT DISTINCT file FROM objects WHERE {_KEPT_OBJECTS}", study_id):
        trash.put(ledger, FOLDER, file)
    ledger.run(f"UPDATE objects SET file = NULL WHERE {_KEPT_OBJECTS}", study_id)
