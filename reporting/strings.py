"""Numbers and other people's text, as the results spell them."""

from __future__ import annotations

import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inference.findings import Check, Measurement, Prediction

LONG_STRING = 64

_UNIT_SYMBOLS = {
    "1": "",
    "mm2": "mm²",
    "mm3": "mm³",
    "g/ml{SUVbw}": "",  # The label says SUV, and readers write it without a unit.
    "{Centiloid}": "CL",
}


def one_line(text: str) -> str:
    """Control characters and line breaks become single spaces."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else " " for char in text)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def bounded(text: str, limit: int = LONG_STRING) -> str:
    """One value of a DICOM string. The limit counts bytes, as many archives do."""
    data = one_line(text).replace("\\", "/").encode()
    if len(data) <= limit:
        return data.decode()
    return data[: limit - 1].decode(errors="ignore") + "~" if limit > 0 else ""


def number(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}"


def unit_symbol(ucum: str) -> str:
    return _UNIT_SYMBOLS.get(ucum, ucum)


def quantity(measurement: Measurement) -> str:
    value = number(measurement.value, measurement.decimals)
    return f"{value} {unit_symbol(measurement.unit)}".strip()


def prediction_label(prediction: Prediction) -> str:
    if prediction.calibrated:
        return f"Probability of {prediction.outcome}"
    return f"Score for {prediction.outcome} (not calibrated)"


def prediction_value(prediction: Prediction) -> str:
    """Rounding never turns a probability into a certainty."""
    if not prediction.calibrated:
        return number(prediction.value, 2)
    percent = round(100 * prediction.value)
    return {0: "< 1%", 100: "> 99%"}.get(percent, f"{percent}%")


def check_text(check: Check) -> str:
    return f"{check.label}: {check.detail}" if check.detail else check.label
