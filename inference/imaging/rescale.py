"""Turns a frame's stored values into real ones, by its rescale or its real world value mappings."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from inference.dicom.elements import Elements
from inference.dicom.pet import units_of
from inference.errors import Decline

_LARGEST_SCALE = 1e15  # Beyond this, the voxels or their sums would overflow a float32.
_ZERO_SLOPE = 1e-30
_MOST_TABLE_BYTES = 8 << 16  # A double for each 16-bit value
_SAME_VALUE = 0.01  # Two mappings that give values within this share of each other agree.


def rescale(
    stored: np.ndarray, view: Elements, factor: float, is_pet: bool, out: np.ndarray
) -> None:
    """Write a frame's real values, times `factor`, into `out`. Raises `Decline`."""
    mappings = units_of(view)[2] if is_pet and "Units" not in view else ()
    if not mappings:
        _apply_line(stored, _line(view, "Rescale", needs_slope=is_pet), factor, out)
    elif len(mappings) == 1 and _maps_all_by_a_line(mappings[0], view, stored):
        _apply_line(stored, _line(mappings[0], "RealWorldValue"), factor, out)
    else:
        _apply_line(_mapped(stored, mappings), (1.0, 0.0), factor, out)


def _line(holder: Elements, prefix: str, needs_slope: bool = True) -> tuple[float, float]:
    """Return the slope and the intercept whose keywords start with `prefix`."""
    slope, intercept = holder.number(f"{prefix}Slope"), holder.number(f"{prefix}Intercept")
    if slope is None and not needs_slope and not holder.text(f"{prefix}Slope"):
        slope = 1.0
    if intercept is None and not holder.text(f"{prefix}Intercept"):
        intercept = 0.0
    if slope is None or not 0 <= slope < _LARGEST_SCALE:
        raise _invalid(f"{prefix}Slope")
    if intercept is None or abs(intercept) > _LARGEST_SCALE:
        raise _invalid(f"{prefix}Intercept")
    return slope, intercept


def _apply_line(
    values: np.ndarray, line: tuple[float, float], factor: float, out: np.ndarray
) -> None:
    """Write `(slope × values + intercept) × factor` into `out`, with no temporary array."""
    slope, intercept = line[0] * factor, line[1] * factor
    is_lost = slope < _ZERO_SLOPE and values.any()  # Scanners give empty slices a slope of zero.
    if is_lost or not max(slope, abs(intercept)) < _LARGEST_SCALE:
        raise _invalid("RescaleSlope")
    out[...] = values
    out *= slope
    if intercept:
        out += intercept


def _maps_all_by_a_line(mapping: Elements, view: Elements, stored: np.ndarray) -> bool:
    """Return whether a mapping is linear, and holds for every stored value of the frame."""
    if "RealWorldValueLUTData" in mapping:
        return False
    # Writers are careless with the range. A rescale has none, so an equal one vouches for it.
    slope, intercept = _line(mapping, "RealWorldValue")
    rescale_line = [view.number("RescaleSlope") or 0, view.number("RescaleIntercept") or 0]
    if np.allclose(rescale_line, [slope, intercept], rtol=_SAME_VALUE, atol=0):
        return True
    first, last = _stored_range(mapping, stored)
    return bool(first <= stored.min() and stored.max() <= last)


def _mapped(stored: np.ndarray, mappings: Sequence[Elements]) -> np.ndarray:
    """Return each stored value by the mapping whose range holds it (PS3.3, C.7.6.16.2.11)."""
    real = np.full(stored.shape, np.nan)
    for mapping in mappings:
        first, last = _stored_range(mapping, stored)
        inside = (stored >= first) & (stored <= last)
        if "RealWorldValueLUTData" in mapping:
            table = np.array(mapping.numbers("RealWorldValueLUTData", most=_MOST_TABLE_BYTES))
            if len(table) != last - first + 1 or np.abs(table).max(initial=0) > _LARGEST_SCALE:
                raise _invalid("RealWorldValueLUTData")
            values = table[stored[inside].astype(np.int64) - int(first)]
        else:
            slope, intercept = _line(mapping, "RealWorldValue")
            values = stored[inside] * slope + intercept
        if (np.abs(real[inside] - values) > _SAME_VALUE * np.abs(values)).any():
            raise _unmapped("gives two different real values for some")
        real[inside] = values
    if stored[np.isnan(real)].any():  # A stored zero outside every range is background.
        raise _unmapped("gives no real value for some")
    return np.nan_to_num(real)


def _stored_range(mapping: Elements, stored: np.ndarray) -> tuple[float, float]:
    """Return the first and the last stored value that a mapping covers. It may be unbounded."""

    def end(which: str, unbounded: float) -> float:
        name = f"RealWorldValue{which}ValueMapped"
        return (*mapping.numbers(name), *mapping.numbers(f"DoubleFloat{name}"), unbounded)[0]

    first, last = end("First", -math.inf), end("Last", math.inf)
    # An implicit VR does not say whether the ends are signed, and they are read as unsigned.
    if stored.dtype.kind == "i" and stored.itemsize <= 2 and first >= 2**15:
        return first - 2**16, last - 2**16 if last >= 2**15 else last
    return first, last


def _invalid(keyword: str) -> Decline:
    return Decline(
        f"An image's {keyword} is missing or invalid. Send the series as the scanner wrote it.",
        "invalid_rescale",
    )


def _unmapped(fault: str) -> Decline:
    return Decline(
        f"An image's RealWorldValueMappingSequence (0040,9096) {fault} of its stored values. "
        "Send the series as the scanner wrote it, or as classic PET images.",
        "invalid_value_mapping",
    )
