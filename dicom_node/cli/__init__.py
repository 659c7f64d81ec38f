"""The command line. Each command imports its heavy modules when it runs, so that help is quick."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from dicom_node import __version__
from inference.errors import InputError

_COMMANDS = {
    "Try it": ("demo", "inspect", "analyze"),
    "Run a node": ("init", "check", "serve", "status", "retry", "pull", "backup", "forget"),
    "Models": ("features", "train", "validate", "models", "calibrate"),
}


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"dicom-node {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Measures PET/CT and MRI beside a PACS. Research use; not a medical device."""


def build() -> typer.Typer:
    """Assemble the program from the modules in `_COMMANDS`, each a command or a group of them."""
    # A pretty traceback would print local variables, and those hold patients' data.
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for panel, names in _COMMANDS.items():
        for name in names:
            module = import_module(f"{__name__}.{name}")
            if hasattr(module, "app"):
                app.add_typer(module.app, name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(getattr(module, name))
    return app


def main() -> None:
    """Run the command line. A user's mistake prints one line and exits with 2."""
    try:
        build()(prog_name="dicom-node")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.filename is None:
            raise
        print(f"Error: {error.filename}: {error.strerror}.", file=sys.stderr)
        sys.exit(2)
