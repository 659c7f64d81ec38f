"""The `status` command."""

import typer

from dicom_node.cli.options import AsJson, ConfigFile

_STUDIES_LISTED = 10


def status(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show whether the node runs, its studies and its outbox. Exits 1 if it is stopped."""
    import json
    from datetime import datetime

    from dicom_node.config import load_data_dir
    from dicom_node.ledger import outbox, studies
    from dicom_node.ledger.database import Ledger
    from dicom_node.runtime import disk, lock
    from dicom_node.runtime.terminal import say

    ledger = Ledger(load_data_dir(config))
    is_running, free_gb = lock.is_claimed(ledger.data_dir), disk.free_gb(ledger.data_dir)
    counts = studies.count_by_state(ledger)
    owed = [vars(backlog) for backlog in outbox.backlog(ledger)]
    latest = [
        {name: getattr(study, name) for name in ("id", "uid", "state", "reason")}
        | {"active_at": study.received_at}
        for study in studies.search(ledger, "", "", _STUDIES_LISTED)
    ]
    if as_json:
        report = {"running": is_running, "free_gb": round(free_gb, 1), "studies": counts}
        print(json.dumps(report | {"outbox": owed, "latest": latest}, indent=2))
    else:
        print(f"Node:    {'running' if is_running else 'stopped'}, {free_gb:.1f} GB free")
        print("Studies:", ", ".join(f"{n} {state}" for state, n in counts.items() if n) or "none")
        print("Outbox: ", "" if owed else "empty")
        for row in owed:
            detail = f" ({row['detail']})" if row["detail"] else ""
            print(f"  {row['destination']}: {row['objects']} {row['state']}{detail}")
        if latest:
            print(f"\n{'Study':>6}  {'Last received':16}  State")
        for study in latest:
            when = datetime.fromtimestamp(study["active_at"]).strftime("%Y-%m-%d %H:%M")
            say(f"{study['id']:>6}  {when}  {study['state']:9}  {study['reason']}".rstrip())
    raise typer.Exit(0 if is_running else 1)
