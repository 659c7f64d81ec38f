"""A report as one HTML file that needs no other, with its tables and plots as files beside it."""

from __future__ import annotations

import json
import math
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields, is_dataclass
from html import escape
from pathlib import Path
from typing import Any

from inference.errors import InputError
from inference.tabular.tables import Value, write_table
from inference.training.cohorts.cohort import Exclusion
from inference.training.stats.roc import Estimate

REPORT_FILE = "report.html"
PREDICTIONS_FILE = "predictions.csv"
RESULTS_FILE = "results.json"
_PARTS_FOLDER = "tables-and-plots"

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 72rem; margin: 2rem auto;
  padding: 0 1.25rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; margin-bottom: .25rem }
h2 { font-size: 1.2rem; margin-top: 2.5rem; border-bottom: 2px solid #1c2430 }
p { margin: .4rem 0; max-width: 52rem }
.warning { background: #fff1cc; border-left: 4px solid #c77700; padding: .5rem .75rem;
  font-weight: 600 }
.table { overflow-x: auto; margin: 1.25rem 0 }
table { border-collapse: collapse; font-size: .87rem; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem; white-space: nowrap }
th, td { text-align: left; vertical-align: top; padding: .3rem 1rem .3rem 0;
  border-bottom: 1px solid #d9dee5 }
td { white-space: pre-wrap }
th { color: #505b69; vertical-align: bottom }
figure { display: inline-block; vertical-align: top; margin: 1rem 1.5rem 0 0; max-width: 100% }
figcaption { font-weight: 600; font-size: .87rem; width: 0; min-width: 100% }
img { max-width: 100% }
footer { margin-top: 3rem; color: #505b69; font-size: .87rem }
@media print { figure, tr { break-inside: avoid } h2 { break-after: avoid } }
"""


@dataclass(frozen=True)
class ReportTable:
    """A table of the report, which is also written as CSV."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Plot:
    """A figure of the report, which is also written as SVG."""

    title: str
    svg: bytes


@dataclass(frozen=True)
class Section:
    """A heading with its text, tables and plots."""

    title: str
    text: str
    parts: Sequence[ReportTable | Plot]

    @property
    def is_shown(self) -> bool:
        """Return whether it has a plot or a row, or is a section of text alone."""
        return bool(self.filled or (self.text and not self.parts))

    @property
    def filled(self) -> list[ReportTable | Plot]:
        """Return the plots, and the tables that have a row."""
        return [part for part in self.parts if isinstance(part, Plot) or part.rows]


@dataclass(frozen=True)
class Document:
    """All that `train` or `validate` writes."""

    title: str
    summary: Sequence[str]
    demonstration: bool
    sections: Sequence[Section]
    results: Mapping[str, Any]  # As JSON
    predictions: Sequence[Mapping[str, Value]]


def number(value: float, decimals: int = 2) -> str:
    """Format a number, with a dash for one that is not defined."""
    return f"{value:z.{decimals}f}" if math.isfinite(value) else "–"


def interval(estimate: Estimate, decimals: int = 2) -> str:
    """Format an estimate with its interval: "0.71 (0.65 to 0.77)"."""
    value, low, high = (number(end, decimals) for end in astuple(estimate))
    return f"{value} ({low} to {high})" if math.isfinite(estimate.low) else value


def p_value(p: float) -> str:
    """Format a P value to three decimals."""
    return "< 0.001" if p < 0.001 else number(p, 3)


def exclusions(excluded: Iterable[Exclusion]) -> Section:
    """Return the section that lists the cases left out, with their reasons."""
    rows = [(case.row, case.id, case.reason) for case in excluded]
    return Section(
        "Cases left out", "", [ReportTable("Cases and reasons", ("Row", "ID", "Reason"), rows)]
    )


def as_json(value: Any) -> Any:
    """Turn results into JSON values. NaN becomes null, and fields that have no repr are dropped."""
    if is_dataclass(value):
        return {f.name: as_json(getattr(value, f.name)) for f in fields(value) if f.repr}
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_folder(folder: Path) -> None:
    """Raise `InputError` if a report in `folder` would destroy anything but an earlier report."""
    taken = any((folder / name).exists() for name in (REPORT_FILE, PREDICTIONS_FILE, RESULTS_FILE))
    if folder.is_file() or (taken and not (folder / _PARTS_FOLDER).is_dir()):
        raise InputError(f"{folder} holds files that a report would overwrite. Name a new folder.")


def write_document(document: Document, folder: Path) -> Path:
    """Write the report and its files into `folder`, and return the path of the HTML file."""
    check_folder(folder)
    parts = folder / _PARTS_FOLDER
    parts.mkdir(parents=True, exist_ok=True)
    for stale in parts.iterdir():
        if re.fullmatch(r"\d\d-[a-z0-9-]+\.(csv|svg)", stale.name):
            stale.unlink()
    for place, part in enumerate((p for s in document.sections for p in s.filled), start=1):
        name = f"{place:02}-{'-'.join(re.findall('[a-z0-9]+', part.title.lower()))[:80]}"
        if isinstance(part, Plot):
            (parts / f"{name}.svg").write_bytes(part.svg)
        else:
            rows = (dict(zip(part.columns, map(str, row), strict=True)) for row in part.rows)
            write_table(parts / f"{name}.csv", part.columns, rows)
    write_table(folder / PREDICTIONS_FILE, list(document.predictions[0]), document.predictions)
    (folder / RESULTS_FILE).write_text(json.dumps(document.results, indent=2) + "\n", "utf-8")
    (folder / REPORT_FILE).write_text(_html(document), "utf-8")
    return folder / REPORT_FILE


def _element(tag: str, text: object) -> str:
    """Return an HTML element that holds `text` as text."""
    return f"<{tag}>{escape(str(text))}</{tag}>"


def _html(document: Document) -> str:
    """Return the whole report as one HTML page."""
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"{_element('title', document.title)}<style>{_STYLE}</style>",
        _element("h1", document.title),
    ]
    if document.demonstration:
        lines.append('<p class="warning">DEMONSTRATION: trained on synthetic data.</p>')
    lines += (_element("p", line) for line in document.summary)
    for section in document.sections:
        if section.is_shown:
            lines += [_element("h2", section.title), _element("p", section.text)]
            lines += map(_part, section.filled)
    lines.append("<footer>dicom-node. Research use; not a medical device.</footer></html>\n")
    return "\n".join(lines)


def _part(part: ReportTable | Plot) -> str:
    """Return the HTML of one table or plot."""
    if isinstance(part, Plot):
        source = f"data:image/svg+xml;base64,{b64encode(part.svg).decode()}"
        image = f'<img alt="{escape(part.title)}" src="{source}">'
        return f"<figure>{_element('figcaption', part.title)}{image}</figure>"
    rows = [("th", part.columns), *(("td", row) for row in part.rows)]
    body = "\n".join(f"<tr>{''.join(_element(tag, c) for c in row)}</tr>" for tag, row in rows)
    return f'<div class="table"><table>{_element("caption", part.title)}{body}</table></div>'
