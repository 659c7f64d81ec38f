"""Finds out whether an image's pixel data is all there, without decoding it."""

from __future__ import annotations

from collections.abc import Iterator

from pydicom import uid

from inference.dicom.elements import EXPLICIT, Buffer, Elements, Truncated, depends_on
from inference.dicom.instance import Instance

_UNDEFINED_LENGTH = b"\xff" * 4
_ITEM, _SEQUENCE_END = (0xFFFE, 0xE000), (0xFFFE, 0xE0DD)
_END_OF_IMAGE = b"\xff\xd9"  # No other bytes of compressed data look like it, in any JPEG.
_MOST_PADDING_BYTES = 4096
_JPEG_SYNTAXES = {
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
}


def has_whole_pixels(instance: Instance) -> bool:
    """Tell whether an image holds all the pixel data that its header announces.

    This finds a file that ends early, and also one that some program has since saved again with
    its lengths made to fit. Only RLE that was saved again cannot be judged without decoding it.
    """
    start, elements = instance.pixel_start, instance.elements
    if start is None:
        return "PixelDataProviderURL" in elements
    try:
        if elements.data[start - 4 : start] == _UNDEFINED_LENGTH:
            return _has_whole_fragments(instance, start)
        present = sum(map(len, instance.stored_pixels()))
    except Truncated:
        return False
    return present == instance.pixel_length and 8 * present >= _native_bits(elements)


@depends_on(
    *("Rows", "Columns", "NumberOfFrames", "BitsAllocated"),
    *("SamplesPerPixel", "PhotometricInterpretation"),
)
def _native_bits(elements: Elements) -> int:
    """Return how many bits the image's uncompressed pixels take."""
    is_subsampled = elements.text("PhotometricInterpretation").endswith("_422")
    bits = 2 if is_subsampled else elements.integer("SamplesPerPixel") or 1
    for keyword in ("Rows", "Columns", "BitsAllocated"):
        bits *= elements.integer(keyword) or 0
    return bits * (elements.integer("NumberOfFrames") or 1)


def _has_whole_fragments(instance: Instance, start: int) -> bool:
    """Tell whether encapsulated pixels have a fragment for each frame, and a finished last one."""
    count, tail = -1, b""  # The first item is the offset table.
    for item in _items(instance.data, start):
        count += 1
        tail = tail[-1:] + bytes(item[-_MOST_PADDING_BYTES:])
    if instance.transfer_syntax in _JPEG_SYNTAXES and _END_OF_IMAGE not in tail:
        return False
    is_video = instance.transfer_syntax in uid.MPEGTransferSyntaxes
    return count >= (1 if is_video else instance.elements.integer("NumberOfFrames") or 1)


def _items(data: Buffer, at: int) -> Iterator[memoryview]:
    """Yield the items of encapsulated pixel data (PS3.5 A.4). Raises `Truncated` without an end."""
    view, head = memoryview(data), EXPLICIT.item
    while at + head.size <= len(data):
        group, element, length = head.unpack_from(data, at)
        if (group, element) == _SEQUENCE_END:
            return
        if (group, element) != _ITEM:
            break
        at += head.size + length
        yield view[at - length : at]
    raise Truncated
