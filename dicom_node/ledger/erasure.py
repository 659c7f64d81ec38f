"""Finds the studies that name a patient, and deletes every row of a study."""

from dicom_node.ledger.database import Ledger

# A study names a patient in its row, in an instance, in a result, or as a former patient.
_NAMED = """
    SELECT id AS study_id, patient_id FROM studies
    UNION SELECT study_id, json_extract(header, '$.patient_id') FROM instances
          WHERE json_valid(header)
    UNION SELECT study_id, json_extract(filed_under, '$.PatientID') FROM revisions
    UNION SELECT study_id, patient_id FROM former_patients"""


def studies_naming(ledger: Ledger, patient_id: str) -> list[int]:
    """Return the numbers of the studies that hold anything under this patient ID."""
    sql = f"SELECT DISTINCT study_id FROM ({_NAMED}) WHERE patient_id = ? ORDER BY 1"
    return ledger.column(sql, patient_id)


def identifiers(ledger: Ledger, study_id: int) -> str:
    """Return a study's accession number and UID, and each patient's name and ID that it had."""
    fields = "patient_name || ' ' || patient_id || ' ' || accession || ' ' || uid"
    sql = f"""SELECT {fields} FROM studies WHERE id = ?1 UNION
              SELECT patient_name || ' ' || patient_id FROM former_patients WHERE study_id = ?1"""
    return " ".join(ledger.column(sql, study_id))


def expired_ids(ledger: Ledger, idle_since: float) -> list[int]:
    """Return the studies of the patients who were last sent before a time, and have no files.

    A patient's studies go together, since the later ones are compared with the earlier.
    """

    def is_needed(table: str) -> str:
        return f"""({table}.active_at >= ?1 OR {table}.has_files OR {table}.has_only_results
            OR EXISTS (SELECT 1 FROM outbox WHERE study_id = {table}.id
                       AND (needs_recall OR outbox.state IN ('held', 'pending'))))"""

    return ledger.column(
        f"""SELECT id FROM studies WHERE active_at < ?1 AND NOT {is_needed("studies")}
                AND (patient_key = '' OR NOT EXISTS (
                    SELECT 1 FROM studies AS other
                    WHERE other.patient_key = studies.patient_key AND {is_needed("other")}))""",
        idle_since,
    )


def delete_study(ledger: Ledger, study_id: int) -> None:
    """Delete a study and all rows that refer to it. The audit trail keeps who did what and when."""
    sql = "UPDATE events SET study_id = NULL, detail = 'study ' || study_id WHERE study_id = ?"
    ledger.run(sql, study_id)
    _delete_with_dependants(ledger, "studies", "id = ?", study_id)


def _delete_with_dependants(ledger: Ledger, table: str, condition: str, study_id: int) -> None:
    """Delete rows, and first those of any table that refer to them, so that no table is missed."""
    dependants = ledger.pairs(
        """SELECT name, [from] FROM sqlite_master, pragma_foreign_key_list(name)
           WHERE type = 'table' AND [table] = ?1 AND name != ?1""",
        table,
    )
    for name, column in dependants.items():
        refers = f"{column} IN (SELECT id FROM {table} WHERE {condition})"
        _delete_with_dependants(ledger, name, refers, study_id)
    ledger.run(f"DELETE FROM {table} WHERE {condition}", study_id)


def searches(ledger: Ledger) -> dict[int, str]:
    """Return the text of each search in the audit trail, by the ID of its event."""
    return ledger.pairs("SELECT id, detail FROM events WHERE action = 'searched' AND detail != ''")


def blank_search(ledger: Ledger, event_id: int) -> None:
    """Remove the text of a search from the audit trail."""
    ledger.update("events", event_id, detail="")
