"""Numbers and names the results for a viewer's list of series."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from inference.pipeline import Settings
from reporting.strings import LONG_STRING_BYTES, bounded

if TYPE_CHECKING:
    from inference.findings import Findings
    from reporting.values import Issue, SeriesRole

_LABEL_BYTES = 16
_PRINTABLE_ASCII = r"^[ -\[\]-~]*$"  # It excludes the backslash, which separates DICOM values.
# Each kind's last digit in the series number, and its word in the series description
_KINDS = {
    "capture": (1, "report"),
    "sr": (2, "SR"),
    "seg": (3, "SEG"),
    "rtstruct": (4, "RTSTRUCT"),
    "stack": (5, "reading"),
    "pdf": (6, "PDF"),
}
_DECLINED = (0, "DECLINED")

_Number = Annotated[int, Field(ge=0, le=1_000_000)]
_Label = Annotated[str, Field(min_length=1, max_length=_LABEL_BYTES)]


class SeriesStyle(Settings):
    """The table `[results]` of the configuration, which sets series numbers and descriptions."""

    base_number: _Number = Field(
        default=9000,
        description="Series numbers add 100 for each revision: 9101, 9102, 9103, then 9201",
    )
    route_numbers: dict[str, _Number] = Field(
        default={}, description="Another base number for a route, such as { amyloid = 8000 }"
    )
    prefix: str = Field(
        default="AI",
        max_length=8,
        pattern=_PRINTABLE_ASCII,
        description="The first word of each series description",
    )
    route_labels: dict[str, _Label] = Field(
        default={},
        description='Another name for a route in descriptions, such as { fdg = "PET TMTV" }',
    )

    def number(self, findings: Findings, issue: Issue, kind: SeriesRole) -> int:
        """Return a series' number: hundreds count revisions, tens lesions, and ones the kind."""
        digit, _ = _DECLINED if findings.declined else _KINDS[kind]
        base = self.route_numbers.get(findings.route, self.base_number)
        return base + 100 * issue.revision + 10 * min(issue.part, 9) + digit

    def description(self, findings: Findings, issue: Issue, kind: SeriesRole) -> str:
        """Return a series' description. If it is too long, only the lesion's name is cut."""
        _, word = _DECLINED if findings.declined else _KINDS[kind]
        label = bounded(self.route_labels.get(findings.route, findings.route), _LABEL_BYTES)
        head = f"{'DEMO' if findings.demonstration else ''} {self.prefix} {label} {word}".strip()
        tail = f"r{issue.revision} supersedes" if issue.revision > 1 else ""
        room = LONG_STRING_BYTES - len(f"{head}  {tail}".encode())
        return bounded(f"{head} {bounded(findings.subject, room)} {tail}")
