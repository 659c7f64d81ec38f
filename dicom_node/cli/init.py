"""The `init` command."""

from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli.options import actor

_SHORTEST_PASSWORD = 12


def init(
    config: Annotated[
        Path, typer.Option(metavar="FILE", help="The file to write, unless it exists.")
    ] = Path("config.toml"),
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add this console user, or reset them.")
    ] = None,
    ask_password: Annotated[
        bool, typer.Option("--ask-password", help="Type a password instead of being given one.")
    ] = False,
    remove_user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Remove this console user.")
    ] = None,
) -> None:
    """Write a configuration, and set the console's password."""
    import secrets

    from dicom_node.config import load_config, sample_config
    from dicom_node.ledger import users
    from dicom_node.ledger.database import Ledger
    from inference.errors import InputError

    if config.exists():
        print(f"Keeping {config}.")
    else:
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_bytes(sample_config())
        print(f"Wrote {config}. Name your PACS in it, then run `dicom-node check` and `serve`.")
    ledger = Ledger(load_config(config).node.data_dir, create=True)

    if remove_user is not None:
        if not users.remove(ledger, remove_user, actor()):
            raise InputError(f"There is no user {remove_user}.")
        print(f"Removed {remove_user}.")
    elif user is None and not ask_password and (names := users.names(ledger)):
        print(f"Console users: {', '.join(names)}. `--user NAME` adds one, or resets a password.")
    else:
        name, password = (user or "admin").strip(), secrets.token_urlsafe(15)
        if ask_password:
            password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
        if len(password) < _SHORTEST_PASSWORD or not name:
            raise InputError(f"Give a name, and a password of {_SHORTEST_PASSWORD} or more signs.")
        users.set_password(ledger, name, password, actor())
        print(f"Console user: {name}")
        if not ask_password:
            print(f"Password:     {password}\nIt is shown only this once.")
