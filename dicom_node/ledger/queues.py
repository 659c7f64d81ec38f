"""What the monitor asks of the ledger's queues."""

from dicom_node.ledger.database import Ledger


def first_pending_ids(ledger: Ledger) -> dict[str, int]:
    """Return the oldest pending outbox entry of each destination that has any."""
    sql = "SELECT destination, min(id) FROM outbox WHERE state = 'pending' GROUP BY destination"
    return ledger.pairs(sql)
