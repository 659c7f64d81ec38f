"""Finds when a PET was injected and acquired, and to which time it is corrected for decay.

The rules are those of the manual of IBSI's SUV reference objects
(https://github.com/oncoray/suv_computation).
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inference.dicom.elements import Elements, Name, PrivateTag, depends_on, parse_date, parse_time
from inference.dicom.frames import acquisition_start
from inference.dicom.pet import PetParameters, frame_duration_s
from inference.dicom.tracer import NUCLIDES
from inference.errors import Decline

CURE = "Correct it at the scanner or in the PACS, and send the series again."
_DAY_S, _HOUR_S = 86_400, 3600
_LONGEST_HALF_LIFE_WITHOUT_DATES_S = 41_400  # From the manual; just under Cu-64's
_MOST_HALF_LIVES = 5  # Only 3% of the dose is left by then.
_SAME_TIME_S = 2  # Scanners round the same moment differently in different attributes.
_MOST_SPREAD_S = 60  # With F-18, this changes an SUV by 0.6%.
_GE_SCAN_TIME = PrivateTag(0x0009, "GEMS_PETD_01", 0x0D, maker="GE")
_SIEMENS_DECAY_TIME = PrivateTag(0x0071, "SIEMENS MED PT", 0x22, maker="SIEMENS")
_STATED_TIMES: dict[str, Name] = {
    "DecayCorrectionDateTime": "DecayCorrectionDateTime",
    "GE's scan time": _GE_SCAN_TIME,
    "Siemens' decay correction time": _SIEMENS_DECAY_TIME,
}
_INJECTION = "RadiopharmaceuticalStartTime (0018,1072)"


class Moment(NamedTuple):
    """Holds a time of day, with its day if the header gives one."""

    day: int | None  # As a date's ordinal
    seconds: float  # From that day's midnight
    utc_offset_s: int | None = None  # Of the clock by which it is given, if that is known

    def plus(self, seconds: float) -> Moment:
        """Return the moment that is so many seconds later."""
        return self._replace(seconds=self.seconds + seconds)

    def on_clock(self, utc_offset_s: int | None) -> Moment:
        """Return this moment by a clock with that offset. One with no offset is on it already."""
        if utc_offset_s is None:
            return self
        shift_s = 0 if self.utc_offset_s is None else utc_offset_s - self.utc_offset_s
        return Moment(self.day, self.seconds + shift_s, utc_offset_s)

    def after(self, other: Moment) -> float:
        """Return the seconds from `other` to this moment, taking them to be within 12 hours.

        The days are ignored, since anonymisers shift only some of a scan's dates.
        """
        apart_s = self.seconds - other.on_clock(self.utc_offset_s).seconds
        return (apart_s + _DAY_S / 2) % _DAY_S - _DAY_S / 2

    def __str__(self) -> str:
        minutes, seconds = divmod(round(self.seconds) % _DAY_S, 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


@dataclass(frozen=True)
class SliceTiming:
    """Holds the times that one slice's header gives."""

    correction: str  # START, ADMIN or NONE
    series: Moment | None
    acquired: Moment | None
    stated: Moment | None  # The time that it is corrected to, where the scanner says so
    stated_by: str  # The attribute that gives `stated`, in words
    frame_reference_s: float | None
    duration_s: float | None
    is_ge: bool
    utc_offset_s: int | None  # Of the scanner's clock, on which all of these moments are


@depends_on(
    *("Manufacturer", "DecayCorrection", "DecayCorrected", "DecayCorrectionDateTime"),
    *("SeriesDate", "SeriesTime", "AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime"),
    *("FrameAcquisitionDateTime", "FrameReferenceTime", "ActualFrameDuration"),
    *("FrameAcquisitionDuration", "TimezoneOffsetFromUTC", _GE_SCAN_TIME, _SIEMENS_DECAY_TIME),
)
def read_timing(view: Elements) -> SliceTiming:
    """Return the times of a PET frame, from standard attributes or the vendor's private ones."""
    stated_texts = {by: view.text(name) for by, name in _STATED_TIMES.items()}
    stated_by = next((by for by, text in stated_texts.items() if text), "")
    stated_text = stated_texts.get(stated_by, "")
    stated = _parse_moment(stated_text[:8], stated_text[8:])
    series = _parse_moment(view.text("SeriesDate"), view.text("SeriesTime"))
    acquired = _parse_moment(*acquisition_start(view))
    utc_offset_s = _utc_offset_s(view.text("TimezoneOffsetFromUTC"))
    if utc_offset_s is None:
        utc_offset_s = _implied_utc_offset_s(series, acquired, stated)
    series, acquired, stated = (
        moment and moment.on_clock(utc_offset_s) for moment in (series, acquired, stated)
    )
    enhanced = {"YES": "START", "NO": "NONE"}.get(view.text("DecayCorrected"), "")
    reference_ms = view.number("FrameReferenceTime")
    return SliceTiming(
        correction=view.text("DecayCorrection").upper() or enhanced,
        series=series,
        acquired=acquired,
        stated=stated,
        stated_by=stated_by,
        frame_reference_s=None if reference_ms is None else reference_ms / 1000,
        duration_s=frame_duration_s(view),
        is_ge=view.text("Manufacturer").upper().startswith("GE"),
        utc_offset_s=utc_offset_s,
    )


def _parse_moment(date: str, time: str) -> Moment | None:
    """Return a date and a time, which may end in an offset from UTC, or None without a time."""
    day, seconds = parse_date(date), parse_time(time)
    if seconds is None:
        return None
    return Moment(day.toordinal() if day else None, seconds, _utc_offset_s(time))


def _utc_offset_s(text: str) -> int | None:
    """Return the offset from UTC with which a text ends, such as "+0100", or None."""
    match = re.search(r"([+-])(\d\d)(\d\d)$", text)
    return int(match[1] + "60") * (int(match[2]) * 60 + int(match[3])) if match else None


def _implied_utc_offset_s(
    series: Moment | None, acquired: Moment | None, stated: Moment | None
) -> int | None:
    """Return the offset of the scanner's clock that the scan's own date-times imply, or None.

    A date-time in UTC may have been converted. If it is a whole time zone away from a plain time
    of the scan's start, that difference is the offset.
    """
    dated = [one for one in (acquired, stated) if one and one.utc_offset_s is not None]
    if not dated:
        return None
    if local := next((one.utc_offset_s for one in dated if one.utc_offset_s), None):
        return local
    for plain in (one for one in (series, acquired) if one and one.utc_offset_s is None):
        zone_s = _whole_zone_s(plain.after(dated[-1]))
        if zone_s and abs(zone_s) >= _HOUR_S:
            return zone_s
    return 0


def _whole_zone_s(apart_s: float) -> int | None:
    """Return a difference between two times if it is one of whole quarter hours, or else None."""
    rest_s = math.remainder(apart_s, _HOUR_S / 4)
    return round(apart_s - rest_s) if abs(rest_s) < _SAME_TIME_S else None


def half_life_of(pet: PetParameters) -> float:
    """Return the header's half-life in seconds. Raises `Decline` if missing or implausible."""
    half_life_s = pet.half_life_s
    if not half_life_s:
        raise Decline(
            f"RadionuclideHalfLife (0018,1075) is missing or zero. {CURE}", "no_half_life"
        )
    known = NUCLIDES.get(pet.nuclide or "")
    if not (known.has_half_life(half_life_s) if known else 60 < half_life_s < 1e9):
        nuclide = known.name.capitalize() if known else "a PET nuclide"
        raise Decline(
            f"RadionuclideHalfLife (0018,1075) is {half_life_s:g} s, which is not that of "
            f"{nuclide}. {CURE}",
            "implausible_half_life",
        )
    return half_life_s


def injection_of(pet: PetParameters, utc_offset_s: int | None) -> Moment:
    """Return the moment of injection on the scanner's clock, whose offset from UTC may be unknown.

    Raises `Decline` if it is missing, or if its two attributes disagree.
    """
    date_time, time = pet.injected
    # Midnight sharp is what an unfilled field holds.
    moments = (_parse_moment(date_time[:8], date_time[8:]), _parse_moment("", time))
    given = [moment for moment in moments if moment and moment.seconds]
    if not given:
        raise Decline(
            f"The injection time, {_INJECTION}, is missing or zero. {CURE}", "no_injection_time"
        )
    first, plain = given[0], given[-1]
    apart_s = plain.after(first)
    # The plain time is on the scanner's clock, like the scan's times. The other may be in UTC.
    is_other_zone = first.utc_offset_s is not None and utc_offset_s is None
    if is_other_zone and _whole_zone_s(apart_s) is not None:
        return Moment(first.day, first.seconds + apart_s)
    injection = first.on_clock(utc_offset_s)
    # Some writers copy the date-time's digits into the plain time, whatever their zone.
    if min(abs(apart_s), abs(plain.after(injection))) > _MOST_SPREAD_S:
        raise Decline(
            f"{_INJECTION} is {plain}, but RadiopharmaceuticalStartDateTime (0018,1078) is "
            f"{injection}. {CURE}",
            "injection_times_disagree",
        )
    return injection


def since_injection_s(moment: Moment, injection: Moment, half_life_s: float) -> float:
    """Return the seconds from the injection to `moment`. Raises `Decline` if implausible.

    The dates count only if they give a plausible answer. Otherwise the times of day do.
    """
    elapsed = moment.seconds - injection.on_clock(moment.utc_offset_s).seconds
    if moment.day and injection.day:
        dated = elapsed + (moment.day - injection.day) * _DAY_S
        if -_HOUR_S <= dated <= 2 * half_life_s:
            return dated
    if half_life_s >= _LONGEST_HALF_LIFE_WITHOUT_DATES_S:
        raise Decline(
            "RadiopharmaceuticalStartDateTime (0018,1078) gives no plausible day of injection, "
            f"which a nuclide with so long a half-life needs. {CURE}",
            "no_injection_date",
        )
    elapsed = (elapsed + _HOUR_S) % _DAY_S - _HOUR_S
    if elapsed > _MOST_HALF_LIVES * half_life_s:
        raise Decline(
            f"{_INJECTION} is {injection} and the scan is at {moment}: an uptake time of "
            f"{elapsed / _HOUR_S:.1f} h is implausible. {CURE}",
            "implausible_injection_time",
        )
    return elapsed


def reference_times(timings: Sequence[SliceTiming], half_life_s: float) -> tuple[list[Moment], str]:
    """Return the moment for which each slice gives the activity, and words on how it was found."""
    if timings[0].correction == "NONE":
        moments = [_mean_activity_time(timing, half_life_s) for timing in timings]
        return moments, "each slice's own AcquisitionTime"
    stated = [timing.stated for timing in timings if timing.stated]
    if len(stated) == len(timings):
        return stated, f"{stated[0]} ({timings[0].stated_by})"
    start, how = _series_start(timings, half_life_s)
    return [start] * len(timings), f"{start} ({how})"


def _mean_activity_time(timing: SliceTiming, half_life_s: float) -> Moment:
    """Return the moment for which a slice without decay correction gives the activity."""
    if timing.acquired is None or timing.duration_s is None:
        raise Decline(
            "The PET is not corrected for decay, and AcquisitionTime (0008,0032) or "
            f"ActualFrameDuration (0018,1242) is missing. {CURE}",
            "no_acquisition_time",
        )
    return timing.acquired.plus(mean_delay_s(timing.duration_s, half_life_s))


def mean_delay_s(duration_s: float, half_life_s: float) -> float:
    """Return how long after a frame's start the activity equals its mean over the frame."""
    rate = math.log(2) / half_life_s
    return math.log(rate * duration_s / -math.expm1(-rate * duration_s)) / rate


def _series_start(timings: Sequence[SliceTiming], half_life_s: float) -> tuple[Moment, str]:
    """Return the start of the scan, and words on how it was found. Raises `Decline` if unknown."""
    # Post-processing and anonymisers overwrite SeriesTime, so a slice must bear it out.
    distinct = list(dict.fromkeys(timings))
    for one in distinct:
        if one.series and one.acquired and abs(one.acquired.after(one.series)) <= _SAME_TIME_S:
            return one.series, "SeriesTime"
    # Older GE scanners give every bed position the first one's AcquisitionTime.
    if len({one.acquired for one in distinct}) == 1:
        distinct = [one for one in distinct if one.frame_reference_s == 0] or distinct
    starts = [start for one in distinct if (start := _start_by_frame(one, half_life_s))]
    if len(starts) == len(distinct):
        offsets = sorted(start.after(starts[0]) for start in starts)
        if offsets[-1] - offsets[0] <= _MOST_SPREAD_S:
            middle = starts[0].plus(offsets[len(offsets) // 2])
            return middle, "from AcquisitionTime and FrameReferenceTime"
    raise Decline(
        "The time to which the PET is corrected for decay is unknown: SeriesTime (0008,0031) "
        "matches no slice's AcquisitionTime (0008,0032), and FrameReferenceTime (0054,1300) "
        "gives no single time either. Send the series as the scanner wrote it.",
        "no_decay_reference",
    )


def _start_by_frame(timing: SliceTiming, half_life_s: float) -> Moment | None:
    """Return the start of the scan that a slice's FrameReferenceTime implies, if it has one."""
    reference_s = timing.frame_reference_s
    if timing.acquired is None or reference_s is None or not 0 <= reference_s < _DAY_S / 2:
        return None
    if timing.is_ge or reference_s == 0:
        return timing.acquired.plus(-reference_s)
    if timing.duration_s is None:
        return None
    return timing.acquired.plus(mean_delay_s(timing.duration_s, half_life_s) - reference_s)


def acquisition_starts_s(timings: Sequence[SliceTiming], pet: PetParameters) -> list[float] | None:
    """Return the seconds from the injection to each slice's acquisition, or None if unknown."""
    moments = [timing.acquired for timing in timings if timing.acquired]
    if len(moments) < len(timings):
        return None
    try:
        injection = injection_of(pet, timings[0].utc_offset_s)
        first = since_injection_s(moments[0], injection, half_life_of(pet))
    except Decline:
        return None
    if len(set(moments)) > 1:
        return [first + moment.after(moments[0]) for moment in moments]
    # One AcquisitionTime for all: FrameReferenceTime marks the start for GE, else the middle.
    offsets = [
        (one.frame_reference_s or 0) - (0 if one.is_ge else (one.duration_s or 0) / 2)
        for one in timings
    ]
    earliest = min(offsets)
    return [first + offset - earliest for offset in offsets]
