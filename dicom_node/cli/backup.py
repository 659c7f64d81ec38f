"""The `backup` command."""

from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli.options import ConfigFile, actor


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, best on another disk.")],
    config: ConfigFile = None,
) -> None:
    """Copy the node's data and configuration while it runs, undelivered results included."""
    from dicom_node.config import load_config
    from dicom_node.tasks.backup import back_up

    file = config or Path("config.toml")
    for name in back_up(load_config(config), file if file.exists() else None, folder, actor()):
        print(f"The node has lost {name}, so the backup lacks it too.")
    print(
        f"Wrote {folder}. To restore it, stop the node, put it in place of data_dir, and copy the "
        "old revisions.log into it. Then send again what has come since the backup."
    )
