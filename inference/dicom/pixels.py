"""An instance's stored values, frame by frame."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder

from inference.dicom.codestream import checked
from inference.dicom.elements import BIG_ENDIAN, Buffer, Elements, depends_on
from inference.dicom.instance import Instance
from inference.errors import Decline

_NATIVE = {
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
}
# Named, so that the pixels do not depend on what else is installed.
_PLUGINS: dict[str, str] = {
    uid.RLELossless: "pydicom",
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEGExtended12Bit: "gdcm",  # At 8 bits only
    uid.JPEGLossless: "gdcm",
    uid.JPEGLosslessSV1: "gdcm",
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
}


class _Layout(NamedTuple):
    rows: int
    columns: int
    number_of_frames: int
    bits_allocated: int
    bits_stored: int
    pixel_representation: int


def stored_frames(instance: Instance, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """The frames with these numbers, which count from 0. They may be views of the file's bytes."""
    layout = _layout(instance.elements)
    if instance.pixel_start is None:
        raise Decline("An image has no PixelData (7FE0,0010): it is cut short. Send it again.")
    if max(numbers, default=0) >= layout.number_of_frames:
        raise _damaged("NumberOfFrames (0028,0008) is too small")
    if instance.transfer_syntax not in _NATIVE:
        return _decoded(instance, layout, numbers)
    row_bytes = layout.columns * layout.bits_allocated / 8
    expected = math.ceil(row_bytes * layout.rows * layout.number_of_frames)
    # Writers add some padding, but a spare row means that the size is wrong.
    if not 0 <= instance.pixel_length - expected < max(row_bytes, 4):
        raise _damaged("its length does not fit Rows, Columns, BitsAllocated and NumberOfFrames")
    data = _whole(instance)
    if len(data) < expected:
        raise _damaged("it is cut short")
    order = ">" if instance.elements.syntax is BIG_ENDIAN else "<"
    return (_native(data, layout, order, number) for number in numbers)


def _whole(instance: Instance) -> Buffer:
    if not instance.is_deflated:
        return next(instance.stored_pixels())
    inflated = bytearray()
    for part in instance.stored_pixels():
        inflated += part
    return memoryview(inflated)


@depends_on(
    *("Rows", "Columns", "NumberOfFrames", "BitsAllocated", "BitsStored", "PixelRepresentation"),
    "SamplesPerPixel",
)
def _layout(elements: Elements) -> _Layout:
    bits, signed = elements.integer("BitsAllocated") or 0, elements.integer("PixelRepresentation")
    stored = elements.integer("BitsStored") or bits
    if bits not in (1, 8, 16, 32) or not 0 < stored <= bits or signed not in (0, 1):
        raise _damaged("BitsAllocated, BitsStored or PixelRepresentation is invalid")
    if elements.integer("SamplesPerPixel") not in (1, None):
        raise _damaged("SamplesPerPixel is not 1")
    rows, columns = elements.integer("Rows") or 0, elements.integer("Columns") or 0
    return _Layout(rows, columns, elements.integer("NumberOfFrames") or 1, bits, stored, signed)


def _native(data: Buffer, layout: _Layout, order: str, number: int) -> np.ndarray:
    count, bits = layout.rows * layout.columns, layout.bits_allocated
    values: np.ndarray
    if bits == 1:  # One frame follows another with no padding.
        start, skip = divmod(number * count, 8)
        packed = np.frombuffer(data, np.uint8, -(-(skip + count) // 8), start)
        values = np.unpackbits(packed, bitorder="little")[skip : skip + count]
    else:
        dtype = f"{order}{'ui'[layout.pixel_representation]}{bits // 8}"
        values = np.frombuffer(data, dtype, count, number * count * bits // 8)
        if unused := bits - layout.bits_stored:  # They may hold anything, such as an overlay.
            values = values << unused >> unused
    return values.reshape(layout.rows, layout.columns)


def _decoded(instance: Instance, layout: _Layout, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    is_deep_jpeg = instance.transfer_syntax == uid.JPEGExtended12Bit and layout.bits_stored > 8
    if instance.transfer_syntax not in _PLUGINS or is_deep_jpeg:
        raise Decline(
            f"The transfer syntax {uid.UID(instance.transfer_syntax[:64], 0).name} cannot be "
            "decoded. Send the series uncompressed."
        )
    syntax, data = uid.UID(instance.transfer_syntax), bytes(_whole(instance))
    options: dict[str, Any] = layout._asdict() | {
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "decoding_plugin": _PLUGINS[syntax],
    }
    try:
        streams = list(generate_frames(data, number_of_frames=layout.number_of_frames))
        for number in numbers:
            stream = checked(streams[number], syntax, layout.rows, layout.columns)
            yield get_decoder(syntax).as_array(encapsulate([stream]), **options)[0]
    except Exception as error:  # Each decoder has exceptions of its own.
        raise _damaged(f"it cannot be decoded as {syntax.name}") from error


def _damaged(why: str) -> Decline:
    return Decline(f"An image's PixelData (7FE0,0010) is damaged: {why}. Send it again.")
