"""Lays out the numbers and words of a report as a column of rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from inference.findings import Check, Findings, Measurement, Prediction
from reporting import strings
from reporting.capture.canvas import MUTED, PANEL, TEXT, WARNING, Canvas, Font
from reporting.capture.rows import (
    PageRow,
    TextBox,
    heading,
    kept_together,
    paint_rows,
    paragraph,
    section,
    text_rows,
    total_height,
    with_mark,
)

_GAP = 8
_PADDING = 12
_INDENT = 24
_LABEL = Font(15)


def result_rows(findings: Findings, width: int, size: int) -> list[PageRow]:
    """Return the headlines, failed checks, models' answers and other findings, in that order.

    Failed checks come early, so that they are never pushed off the first page.
    """
    font = Font(size)
    numbers = [each for each in findings.measurements if each.shown or each.headline]
    rows = [
        row
        for each in findings.conclusions
        if each.headline
        for row in _headline_conclusion(each.label, each.text, width, size)
    ]
    rows += _headline_tiles([each for each in numbers if each.headline], width)
    rows += _failed_check_rows(findings.checks, width, font)
    rows += section(
        heading("Models", width),
        [row for each in findings.predictions for row in _prediction_rows(each, width, font)],
    )
    facts = [(each.label, strings.quantity(each)) for each in numbers if not each.headline]
    facts += [
        (each.label, each.text) for each in findings.conclusions if each.shown and not each.headline
    ]
    return rows + section(
        heading("Findings", width),
        [row for label, value in facts for row in _label_and_value(label, value, width, font)],
    )


def _failed_check_rows(checks: Sequence[Check], width: int, font: Font) -> list[PageRow]:
    """Return a section with each failed check in amber, or nothing if all have passed."""
    failed = [strings.check_text(check) for check in checks if not check.passed]
    return section(
        heading("Failed checks", width, WARNING),
        [row for text in failed for row in _warning_rows(text, width, font)],
    )


def method_rows(findings: Findings, width: int, size: int) -> list[PageRow]:
    """Return the small print: how the numbers were made, and which checks have passed."""
    lines = list(findings.provenance)
    if passed := [check.label for check in findings.checks if check.passed]:
        lines.append(f"Checks passed: {'; '.join(passed)}")
    font = Font(max(size - 3, 13))
    return section(
        heading("Method", width),
        [row for line in lines for row in (*paragraph(line, width, font, MUTED), PageRow(3))],
    )


def decline_rows(findings: Findings, width: int) -> list[PageRow]:
    """Return the text of a declined report: its reason, failed checks and method."""
    return [
        *paragraph("Declined: no measurements were made", width, Font(36, bold=True), WARNING),
        PageRow(20),
        *paragraph(findings.reason or "", width, Font(24)),
        PageRow(32),
        *_failed_check_rows(findings.checks, width, Font(19)),
        *method_rows(findings, width, 19),
    ]


def _headline_conclusion(label: str, text: str, width: int, size: int) -> list[PageRow]:
    """Return a conclusion in large type, under its label."""
    large = Font(32, bold=True)
    font = large if large.width(text) <= width else Font(size + 3, bold=True)
    return [
        *kept_together([*paragraph(label, width, _LABEL, MUTED), *paragraph(text, width, font)]),
        PageRow(12),
    ]


def _headline_tiles(measurements: Sequence[Measurement], width: int) -> list[PageRow]:
    """Return the headline numbers as tiles, two or three to a line."""
    across = 3 if len(measurements) == 3 and _fit_in_tiles(measurements, width // 3) else 2
    rows = []
    for start in range(0, len(measurements), across):
        group = measurements[start : start + across]
        each_width = (width + _GAP) // len(group) - _GAP
        tiles = [_tile_content(each, each_width - 2 * _PADDING) for each in group]
        tallest = max(map(total_height, tiles)) + _PADDING
        rows += [PageRow(tallest, partial(_paint_tiles, tiles, each_width, tallest)), PageRow(_GAP)]
    return [*rows, PageRow(_GAP)] if rows else []


def _fit_in_tiles(measurements: Sequence[Measurement], width: int) -> bool:
    """Return whether each number and label fits a tile of this width without wrapping."""
    room = width - _GAP - 2 * _PADDING
    return all(
        Font(32, bold=True).width(strings.quantity(each)) <= room
        and _LABEL.width(each.label) <= room
        for each in measurements
    )


def _tile_content(measurement: Measurement, width: int) -> list[PageRow]:
    """Return a measurement's label over its value, in large type, and its unit."""
    value = strings.number(measurement.value, measurement.decimals)
    unit, large, small = strings.unit_symbol(measurement.unit), Font(32, bold=True), Font(19)
    used = min(large.width(value), width - small.width(f" {unit}"))
    after = used + small.width(" ")
    return [
        *paragraph(measurement.label, width, _LABEL, MUTED),
        *text_rows(
            TextBox(value, 0, used, large), TextBox(unit, after, width - after, small, MUTED)
        ),
    ]


def _paint_tiles(
    tiles: Sequence[Sequence[PageRow]], width: int, tallest: int, canvas: Canvas, x: int, y: int
) -> None:
    """Draw one line of tiles, each on a panel of the same size."""
    for place, rows in enumerate(tiles):
        left = x + place * (width + _GAP)
        canvas.box(left, y, width, tallest, PANEL, radius=6)
        paint_rows(canvas, rows, left + _PADDING, y + _GAP)


def _label_and_value(label: str, value: str, width: int, font: Font) -> list[PageRow]:
    """Return a label and its value on one line or, if they don't fit, one under the other."""
    needed = font.width(value)
    if needed <= width // 3 or font.width(label) + needed + _INDENT <= width:
        rows = text_rows(
            TextBox(label, 0, width - needed - _INDENT, font, MUTED),
            TextBox(value, width - needed, needed, font, align=1),
        )
    else:
        lines = [*paragraph(label, width, font, MUTED), *paragraph(value, width, font)]
        rows = [PageRow(3), *kept_together(lines), PageRow(2)]
    return [*rows, PageRow(2)]


def _warning_rows(text: str, width: int, font: Font) -> list[PageRow]:
    """Return a text in amber, behind a warning sign."""
    rows = text_rows(
        TextBox("⚠", 0, _INDENT, font, WARNING),
        TextBox(text, _INDENT, width - _INDENT, font, WARNING),
    )
    return [*rows, PageRow(3)]


def _prediction_rows(prediction: Prediction, width: int, font: Font) -> list[PageRow]:
    """Return a model's answer in large type, beside its class, name, evidence and warnings."""
    value, large, small = strings.prediction_value(prediction), Font(24, True), Font(font.size - 2)
    indent = large.width("> 99%") + _GAP
    model = f"{prediction.model}, version {prediction.version}"
    lines = [
        (strings.prediction_label(prediction), font, TEXT),
        (prediction.class_text, Font(font.size, bold=True), TEXT),
        ("; ".join(filter(None, (model, prediction.assumption))), small, MUTED),
        (prediction.evidence, small, WARNING if prediction.unproven else MUTED),
        ("DEMONSTRATION model" if prediction.demonstration else "", small, WARNING),
        *((f"⚠ {warning}", small, WARNING) for warning in prediction.warnings),
    ]
    rows = [
        row
        for text, face, colour in lines
        if text
        for row in text_rows(TextBox(text, indent, width - indent, face, colour))
    ]
    return [
        *with_mark(lambda canvas, x, y: canvas.text(x, y, value, large), kept_together(rows)),
        PageRow(8),
    ]
