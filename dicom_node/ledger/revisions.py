"""Each slot's results. The rows outlive the files, so that a study sent again makes nothing new."""

from dicom_node.ledger.database import Ledger, Row

FOLDER = "results"


def current(ledger: Ledger, study_id: int, slot: str) -> Row | None:
    sql = "SELECT * FROM revisions WHERE study_id = ? AND slot = ? ORDER BY number DESC LIMIT 1"
    return ledger.row(sql, study_id, slot)


def of_study(ledger: Ledger, study_id: int) -> list[Row]:
    return ledger.rows("SELECT * FROM revisions WHERE study_id = ? ORDER BY id DESC", study_id)


def outlived_its_files(study: Row, revision: Row) -> bool:
    """Whether retention has removed what the revision was made from."""
    return revision["created_at"] < (study["purged_at"] or 0)


def move(ledger: Ledger, study_id: int, slot: str, heir: str) -> None:
    """Let the next result in `heir`, which has none yet, supersede those of `slot`."""
    sql = "UPDATE revisions SET slot = ? WHERE study_id = ? AND slot = ?"
    ledger.run(sql, heir, study_id, slot)


def objects(ledger: Ledger, revision_id: int) -> list[Row]:
    return ledger.rows("SELECT * FROM objects WHERE revision_id = ? ORDER BY id", revision_id)


def object_of(ledger: Ledger, study_id: int, object_id: int) -> Row | None:
    return ledger.row(
        """SELECT o.* FROM objects o JOIN revisions r ON r.id = o.revision_id
           WHERE o.id = ? AND r.study_id = ?""",
        object_id,
        study_id,
    )


def is_own_mask(ledger: Ledger, study_id: int, sop_uid: str | None, digest: str) -> bool:
    """Return whether release 0.1.0 sent a SEG with these pixels and UID. None is any UID."""
    return bool(
        ledger.value(
            """SELECT 1 FROM revisions r JOIN objects o ON o.revision_id = r.id
               WHERE r.study_id = ? AND o.sop_uid = coalesce(?, o.sop_uid) AND o.mask_digest = ?""",
            study_id,
            sop_uid,
            digest,
        )
    )


def read(ledger: Ledger, stored: Row, png: bool = False) -> bytes:
    """An object's bytes as they were made. A capture's PNG lies right behind them."""
    with (ledger.data_dir / FOLDER / stored["file"]).open("rb") as file:
        file.seek(stored["start"] + png * stored["size"])
        return file.read(stored["png_size" if png else "size"])
