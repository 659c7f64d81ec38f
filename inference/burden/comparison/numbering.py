"""Gives a finished report's foci the numbers that they had in earlier scans.

It works on `Findings`, since a late baseline renumbers a scan whose images are gone. So a report
may name a focus only as `_MENTION` describes, in a mark, or in a table's column headed "No.".
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from inference.figures import Page, Picture, Table
from inference.findings import Findings

_MENTION = re.compile(r"\b((?:lesion|no\.|focus) )(\d+)\b(?!\.\d| m)", re.IGNORECASE)
_LEADING = re.compile(r"^()(\d+)")
_QUOTES_A_READER = "mask"  # This conclusion gives the names of a reader's contours.


def renumbered(findings: Findings, numbers: Mapping[int, int]) -> Findings:
    """Return the findings with each focus's number replaced as `numbers` says."""

    def text(words: str, pattern: re.Pattern[str] = _MENTION) -> str:
        return pattern.sub(lambda found: f"{found[1]}{numbers.get(int(found[2]), found[2])}", words)

    def picture(one: Picture) -> Picture:
        tags = tuple(replace(tag, text=text(tag.text, _LEADING)) for tag in one.tags)
        return replace(one, caption=text(one.caption), tags=tags)

    def table(one: Table) -> Table:
        if one.header[:1] != ("No.",):
            return one
        return replace(one, rows=tuple((text(row[0], _LEADING), *row[1:]) for row in one.rows))

    def page(one: Page) -> Page:
        charts = tuple(table(c) if isinstance(c, Table) else c for c in one.charts)
        return replace(one, pictures=tuple(map(picture, one.pictures)), charts=charts)

    names = {
        focus.name: re.sub(rf" {focus.number}$", f" {numbers[focus.number]}", focus.name)
        for focus in findings.foci
    }
    return replace(
        findings,
        foci=tuple(replace(f, number=numbers[f.number], name=names[f.name]) for f in findings.foci),
        lesions=tuple(replace(one, name=names.get(one.name, one.name)) for one in findings.lesions),
        segments=tuple(replace(s, label=names.get(s.label, s.label)) for s in findings.segments),
        conclusions=tuple(
            one if one.name == _QUOTES_A_READER else replace(one, text=text(one.text))
            for one in findings.conclusions
        ),
        pages=tuple(map(page, findings.pages)),
    )
