"""Encodes the content items of a structured report (PS3.3 C.17.3 and C.18) as bytes."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from inference.findings import Code
from inference.imaging.source import SourceFrame
from reporting.dicom import codes
from reporting.dicom.encoding import code, item
from reporting.dicom.references import ImagePoint, SegmentReference, frame_item
from reporting.strings import one_line


class Link(StrEnum):
    """How a content item relates to its parent (Relationship Type)."""

    CONTAINS = "CONTAINS"
    CONTEXT = "HAS OBS CONTEXT"
    MODIFIER = "HAS CONCEPT MOD"
    INFERRED_FROM = "INFERRED FROM"
    SELECTED_FROM = "SELECTED FROM"


def container(name: Code, children: Sequence[bytes], template_id: str | None = None) -> bytes:
    """Return a CONTAINER item with these children, which may name the template that it follows."""
    return _node(
        "CONTAINER",
        name,
        children=children,
        ContinuityOfContent="SEPARATE",
        ContentTemplateSequence=template(template_id) if template_id else None,
    )


def template(template_id: str) -> bytes:
    """Return the item of a ContentTemplateSequence that names a template of PS3.16."""
    return item(MappingResource="DCMR", TemplateIdentifier=template_id)


def text(name: Code, value: str, link: Link = Link.CONTAINS) -> bytes:
    """Return a TEXT item, or nothing if there is no text, since an empty one is invalid."""
    value = one_line(value)
    return _node("TEXT", name, link, TextValue=value) if value else b""


def concept(name: Code, value: Code, link: Link = Link.CONTAINS) -> bytes:
    """Return a CODE item, whose value is a coded concept."""
    return _node("CODE", name, link, ConceptCodeSequence=code(value))


def uid(name: Code, value: str) -> bytes:
    """Return a UIDREF item that gives context to its parent."""
    return _node("UIDREF", name, Link.CONTEXT, UID=value)


def numeric(name: Code, value: float, ucum: str, children: Sequence[bytes] = ()) -> bytes:
    """Return a NUM item, with six digits for people to read and the exact value for programs."""
    unit = Code(str(ucum), "UCUM", codes.UNIT_MEANINGS.get(ucum, str(ucum)))
    measured = item(
        NumericValue=f"{float(value):z.6g}",
        FloatingPointValue=float(value),
        MeasurementUnitsCodeSequence=code(unit),
    )
    return _node("NUM", name, children=children, MeasuredValueSequence=measured)


def image(frame: SourceFrame, link: Link = Link.CONTAINS) -> bytes:
    """Return an IMAGE item that refers to one slice."""
    return _node("IMAGE", codes.SOURCE, link, ReferencedSOPSequence=frame_item(frame))


def segment(reference: SegmentReference) -> list[bytes]:
    """Return the two items by which a group names its segment, and that segment's images."""
    seg = SourceFrame(reference.seg.sop_class_uid, reference.seg.sop_uid, None)
    instance = frame_item(seg, ReferencedSegmentNumber=reference.number)
    return [
        _node("IMAGE", codes.REFERENCED_SEGMENT, ReferencedSOPSequence=instance),
        _node("UIDREF", codes.SEGMENTED_SERIES, UID=reference.source_series_uid),
    ]


def point(name: Code, where: ImagePoint, link: Link = Link.CONTAINS) -> bytes:
    """Return a SCOORD item that marks an array position on one slice.

    An array index counts from the first pixel's centre, and SCOORD from its corner.
    """
    return _node(
        "SCOORD",
        name,
        link,
        children=[image(where.frame, Link.SELECTED_FROM)],
        GraphicType="POINT",
        GraphicData=(where.column + 0.5, where.row + 0.5),
    )


def _node(
    value_type: str,
    name: Code,
    link: Link = Link.CONTAINS,
    children: Sequence[bytes] = (),
    **value: Any,
) -> bytes:
    """Return a content item of any value type. `value` holds the elements of that type."""
    return item(
        RelationshipType=link,
        ValueType=value_type,
        ConceptNameCodeSequence=code(name),
        ContentSequence=b"".join(children) or None,
        **value,
    )
