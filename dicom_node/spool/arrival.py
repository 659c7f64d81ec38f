"""What the receiver tells the rest of the node."""

from dataclasses import dataclass

from dicom_node.spool.segments import SpoolRecord
from inference.dicom.completeness import has_whole_pixels
from inference.dicom.header import Header, header_of, pixel_digest
from inference.dicom.instance import open_instance
from inference.errors import Decline

PIXELS_CUT_SHORT = "pixels_cut_short"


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


def identify(data: bytes | memoryview) -> tuple[Header, str | None]:
    """Read an instance's header and, if it is one of our SEGs, the digest of its mask.

    Raises `Decline` if the header is damaged, or if an image or SEG lacks some of its pixels. Such
    an instance must not replace a good copy.
    """
    instance = open_instance(data)
    header = header_of(instance)
    if (header.is_image or header.modality == "SEG") and not has_whole_pixels(instance):
        raise Decline("The pixel data is cut short. Send the instance again.", PIXELS_CUT_SHORT)
    return header, pixel_digest(data) if header.is_contour and header.is_ours else None
