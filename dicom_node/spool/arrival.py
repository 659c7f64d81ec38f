"""What the receiver tells the rest of the node."""

from dataclasses import dataclass

from dicom_node.spool.segments import SpoolRecord
from inference.dicom.header import Header, pixel_digest, read_header


@dataclass(frozen=True)
class Arrival:
    """The event that an instance is safely in the spool."""

    record: SpoolRecord
    header: Header
    mask_digest: str | None  # Only for a SEG with our tags. It identifies those of release 0.1.0.


@dataclass(frozen=True)
class Closed:
    """The event that nothing more will be added to a segment."""

    segment: str


def identify(instance: bytes | memoryview) -> tuple[Header, str | None]:
    """Read an instance's header and, if it is one of our SEGs, the digest of its mask.

    Raises `Decline` if the header is damaged.
    """
    header = read_header(instance)
    return header, pixel_digest(instance) if header.is_contour and header.is_ours else None
