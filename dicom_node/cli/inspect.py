"""`dicom-node inspect` explains how files would be routed."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.options import AskedRoute, AskedTracer, ConfigFile, Paths
from dicom_node.runtime.terminal import printable

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from inference.dicom.series import Series
    from inference.loading.inspection import Entry


def inspect(
    paths: Paths,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list with an object for each series.")
    ] = False,
    nifti: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each volume (PET in SUVbw) and contour there."),
    ] = None,
    route: AskedRoute = None,
    tracer: AskedTracer = None,
    config: ConfigFile = None,
) -> None:
    """Say what each series is, which route takes it, and why or why not."""
    from dicom_node.config import load_config
    from inference.loading.export import export_nifti
    from inference.loading.files import read_paths
    from inference.loading.inspection import inspect_files
    from inference.routing import parse_requests

    parse_requests(route, tracer)  # A mistake is told before a large folder is read.
    settings = load_config(config).routing
    files = read_paths(paths)
    entries = inspect_files(files, settings, route, tracer)
    if nifti:
        export_nifti(files, entries, nifti)
    if as_json:
        print(json.dumps([asdict(entry) for entry in entries.values()], indent=2))
    else:
        _print_tables(entries)
        if nifti:
            print(f"NIfTI files written to {nifti}: {sum(len(e.nifti) for e in entries.values())}")
    if remarks := files.remarks():
        print(_join_printable(remarks), file=sys.stderr)


def _print_tables(entries: Mapping[Series, Entry]) -> None:
    """Print a table for each study, with a row for each of its series."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    studies = defaultdict(list)
    for series, entry in entries.items():
        studies[entry.study_uid].append(series)
    console = Console(markup=False, emoji=False, highlight=False)
    for uid, members in studies.items():
        header = members[0].header
        title = ("Study", header.study_date, header.study_description, f"({uid})")
        console.print(_join_printable([" ".join(filter(None, title))]), style="bold")
        names = ("No.", "Series", "Route", "Why")
        table = Table(
            *(Column(n, overflow="fold") for n in names), box=box.ROUNDED, show_lines=True
        )
        for series in members:
            table.add_row(*map(_join_printable, _row_cells(entries[series])))
        console.print(table)


def _row_cells(entry: Entry) -> list[list[str]]:
    """Return the lines of text for each of the four cells in a series' row."""
    from inference.loading.files import shortened

    kind = " ".join(filter(None, (entry.modality, entry.tracer, entry.sequence)))
    size = " × ".join(map(str, reversed(entry.shape or ())))
    rois = [roi.name + " (lesion)" * roi.is_lesion for roi in entry.contours]
    return [
        ["" if entry.series_number is None else str(entry.series_number)],
        [f"{kind}: {entry.description}" if entry.description else kind, size, *shortened(rois)],
        [entry.route or "none", "declines" * (entry.action == "decline")],
        [entry.reason, *entry.notes],
    ]


def _join_printable(lines: Sequence[str]) -> str:
    """Join the lines that are not empty, without their control codes."""
    return "\n".join(printable(line) for line in lines if line)
