"""What the receiver tells the rest of the node."""

from dataclasses import dataclass

from dicom_node.spool.segments import SpoolRecord
from inference.dicom.header import Header, pixel_digest, read_header


@dataclass(frozen=True)
class Arrival:
    """An instance that is safe in the spool."""

    record: SpoolRecord
    header: Header
    mask_digest: str | None  # Of a SEG that bears our name: tells an edited one from our own.


@dataclass(frozen=True)
class Closed:
    """Nothing more will be added to a segment."""

    segment: str


def identify(instance: bytes | memoryview) -> tuple[Header, str | None]:
    """An arrival's header and mask digest. Raises `Decline`."""
    header = read_header(instance)
    return header, pixel_digest(instance) if header.is_contour and header.is_ours else None
