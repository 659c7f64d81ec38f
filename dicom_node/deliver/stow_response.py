"""Decides what a DICOMweb server's response means (PS3.18 10.5.3 and Annex I)."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from xml.etree import ElementTree

from dicom_node.network.answer import (
    ALREADY_STORED,
    Answer,
    Unreachable,
    Verdict,
    from_status,
    one_line,
)

_REFERENCED_SOPS, _FAILED_SOPS, _OTHER_FAILURES = "00081199", "00081198", "0008119A"
_FAILURE_REASON, _WARNING_REASON = "00081197", "00081196"
_FAILED_ATTRIBUTES, _ERROR_COMMENT = "00741048", "00000902"
_ALREADY_STORED = (ALREADY_STORED, 0xB00E)  # The second is how Azure's DICOM service says it.
_HTTP_REFUSALS = (400, 409, 413, 415, 422)  # These are about the object, not about our settings.
_HTTP_BUSY = (408, 425, 429)
_LONGEST_PAUSE_S = 3600  # A mistaken Retry-After must not hold results back for days.

_Attributes = dict[str, list[Any]]
"""A data set's values by tag. The values of a sequence are data sets again."""


@dataclass(frozen=True)
class Response:
    """An HTTP response, with as much of its body as was read."""

    status: int
    headers: Mapping[str, str]
    body: bytes


def answer_to_store(response: Response) -> Answer:
    """Return what the response to one posted object says of it.

    Raises `Unreachable` for a status that is about the destination's settings.
    """
    code, report = response.status, _read_report(response.body)
    if code in _HTTP_BUSY or code >= 500:
        return Answer(Verdict.LATER, f"HTTP {code}", _message(response), _retry_after_s(response))
    if code // 100 != 2 and code not in _HTTP_REFUSALS:
        raise _wrong_setting(code)
    listed = report or {}
    if failures := listed.get(_FAILED_SOPS) or listed.get(_OTHER_FAILURES):
        return _answer_to_failure(code, failures[0])
    if code in _HTTP_REFUSALS:
        return Answer(Verdict.REFUSED, f"HTTP {code}", _message(response))
    if stored := listed.get(_REFERENCED_SOPS):
        warning = _reason(stored[0], _WARNING_REASON)
        return Answer(Verdict.STORED, f"warning {warning:04X}" * bool(warning), _comment(stored[0]))
    # A gateway's login page also comes with 200, and a bare 202 may only mean "queued".
    if report is not None and code != 202:
        return Answer(Verdict.STORED)
    detail = f"HTTP {code} with no record of storing; check url and authorization_file"
    return Answer(Verdict.LATER, detail, _message(response), _retry_after_s(response))


def require_search_result(response: Response) -> None:
    """Raise `Unreachable` unless this is how a DICOMweb server answers a search with no match."""
    if response.status in (405, 501):  # It only stores.
        return
    if response.status // 100 != 2:
        raise _wrong_setting(response.status)
    is_dicom = "application/dicom" in response.headers.get("content-type", "").lower()
    if not is_dicom and b"".join(response.body.split()) not in (b"", b"[]"):
        raise Unreachable(
            "the answer is not DICOMweb, and may be a login page; check url and authorization_file"
        )


def _wrong_setting(code: int) -> Unreachable:
    """Describe an HTTP status that no other object would change, and name the setting to check."""
    key = "authorization_file" if code in (401, 403) else "url"
    return Unreachable(f"HTTP {code}; check {key}")


def _answer_to_failure(code: int, failure: _Attributes) -> Answer:
    """Judge an object that is listed as failed. It is stored only if the server had it before."""
    reason, comment = _reason(failure, _FAILURE_REASON), _comment(failure)
    if reason in _ALREADY_STORED:
        return Answer(Verdict.STORED, f"warning {reason:04X}", comment)
    # What C-STORE would call a success or a warning is still a failure here, of unknown cause.
    is_final = from_status(reason).verdict is Verdict.REFUSED
    verdict = Verdict.REFUSED if is_final else Verdict.LATER
    return Answer(verdict, f"HTTP {code} with failure reason {reason:04X}", comment)


def _read_report(body: bytes) -> _Attributes | None:
    """Read a body as a data set in JSON or XML, whatever its media type. Return None if it is none.

    An empty body is an empty data set.
    """
    body = body.removeprefix(b"\xef\xbb\xbf").strip()
    try:
        if body.startswith(b"<"):
            root = ElementTree.fromstring(body)
            return _from_xml(root) if root.tag.endswith("NativeDicomModel") else None
        parsed = json.loads(body or "{}")
        (report,) = parsed if isinstance(parsed, list) else [parsed]  # Some servers wrap it.
        return _from_json(report)
    except (ElementTree.ParseError, ValueError, LookupError, TypeError, RecursionError):
        return None


def _from_json(dataset: Any) -> _Attributes:
    """Convert the DICOM JSON model (PS3.18 F.2). Raises `ValueError` or `TypeError` for others."""
    attributes = {}
    for tag, attribute in dict(dataset).items():
        if not re.fullmatch(r"[0-9A-Fa-f]{8}", tag):
            raise ValueError("not a tag")
        values = list(dict(attribute).get("Value") or ())
        attributes[tag.upper()] = list(map(_from_json, values)) if _is_sequence(tag) else values
    return attributes


def _from_xml(dataset: ElementTree.Element) -> _Attributes:
    """Convert the Native DICOM Model (PS3.19 A.1), with or without its namespace."""
    return {
        attribute.attrib["tag"].upper(): (
            [_from_xml(item) for item in attribute.findall("{*}Item")]
            if _is_sequence(attribute.attrib["tag"])
            else [value.text for value in attribute.findall("{*}Value")]
        )
        for attribute in dataset.findall("{*}DicomAttribute")
    }


def _is_sequence(tag: str) -> bool:
    """Tell whether this is one of the sequences whose items we read."""
    return tag.upper() in (_REFERENCED_SOPS, _FAILED_SOPS, _OTHER_FAILURES, _FAILED_ATTRIBUTES)


def _reason(item: _Attributes, tag: str) -> int:
    """Return an item's failure or warning reason, or 0 if it gives none."""
    text = "".join(map(str, item.get(tag, ()))).strip()
    return int(text) if re.fullmatch(r"[0-9]{1,5}", text) else 0


def _comment(item: _Attributes) -> str:
    """Return the error comments of an item and of the attributes that it lists as failed."""
    places = [item, *item.get(_FAILED_ATTRIBUTES, ())]
    return one_line(" ".join(str(t) for p in places for t in p.get(_ERROR_COMMENT, ()) if t))


def _message(response: Response) -> str:
    """Return the start of a body that explains an error in plain text or in the server's JSON."""
    kind = response.headers.get("content-type", "").lower()
    is_readable = kind.startswith(("text/plain", "application/json", "application/problem+json"))
    return one_line(response.body.decode(errors="replace")) if is_readable else ""


def _retry_after_s(response: Response) -> float | None:
    """Return the pause that Retry-After asks for, in seconds or as a date (RFC 9110 10.2.3)."""
    asked, sent = response.headers.get("retry-after", "").strip(), response.headers.get("date")
    try:
        if asked.isdecimal():
            return min(float(asked), _LONGEST_PAUSE_S)
        # The server's own clock is the one that its date refers to.
        pause = _http_date(asked) - (_http_date(sent) if sent else datetime.now(UTC))
    except (ValueError, OverflowError):
        return None
    return min(max(pause.total_seconds(), 0), _LONGEST_PAUSE_S)


def _http_date(text: str) -> datetime:
    """Parse a date in any of HTTP's three forms, all of which are in UTC."""
    return parsedate_to_datetime(text).replace(tzinfo=UTC)
