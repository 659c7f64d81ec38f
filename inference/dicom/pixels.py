"""Decodes an instance's stored pixel values, frame by frame."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder

from inference.dicom.codestream import checked_stream
from inference.dicom.elements import BIG_ENDIAN, PIXEL_DATA, Buffer, Elements, depends_on
from inference.dicom.instance import Instance
from inference.dicom.mosaic import is_mosaic, read_mosaic
from inference.errors import Decline

_NATIVE_SYNTAXES = {
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
}
_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
# Each decoder is named, so that the pixels do not depend on what else is installed.
_PLUGINS: dict[str, str] = {
    uid.RLELossless: "pydicom",
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEGExtended12Bit: "gdcm",  # pydicom uses it at 8 bits only: see `_decode_12_bit_jpeg`.
    uid.JPEGLossless: "gdcm",
    uid.JPEGLosslessSV1: "gdcm",
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
}


class _Layout(NamedTuple):
    """Says how the pixels are stored. The fields have the names of pydicom's decoding options."""

    rows: int
    columns: int
    number_of_frames: int
    bits_allocated: int
    bits_stored: int
    pixel_representation: int


def stored_frames(instance: Instance, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """Return the stored values of the frames with these numbers, which count from 0.

    The arrays may be views of the file's bytes. Raises `Decline` if the pixels cannot be read.
    """
    mosaic = read_mosaic(instance.elements) if is_mosaic(instance.elements) else None
    if mosaic is None:
        return _whole_frames(instance, numbers)
    (image,) = _whole_frames(instance, [0])
    return (mosaic.tile(image, number) for number in numbers)


def _whole_frames(instance: Instance, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """Return the frames with these numbers as they are stored, so a mosaic in one piece."""
    layout = _read_layout(instance.elements)
    if instance.pixel_start is None:
        raise Decline(
            "An image has no PixelData (7FE0,0010): it is cut short. Send it again.",
            "no_pixel_data",
        )
    if max(numbers, default=0) >= layout.number_of_frames:
        raise _damaged("NumberOfFrames (0028,0008) is too small")
    if instance.transfer_syntax not in _NATIVE_SYNTAXES:
        return _decoded_frames(instance, layout, numbers)
    row_bytes = layout.columns * layout.bits_allocated / 8
    expected = math.ceil(row_bytes * layout.rows * layout.number_of_frames)
    # Against the standard, some writers start each frame of single bits on a byte of its own.
    frame_bytes = math.ceil(row_bytes * layout.rows)
    if expected + expected % 2 < frame_bytes * layout.number_of_frames <= instance.pixel_length:
        expected = frame_bytes * layout.number_of_frames
    # Writers add some padding, but a spare row means that the size is wrong.
    if not 0 <= instance.pixel_length - expected < max(row_bytes, 4):
        raise _damaged("its length does not fit Rows, Columns, BitsAllocated and NumberOfFrames")
    data = _pixel_bytes(instance)
    if len(data) < expected:
        raise _damaged("it is cut short")
    order = ">" if instance.elements.syntax is BIG_ENDIAN else "<"
    if expected == frame_bytes * layout.number_of_frames:
        return (_native_frame(data[n * frame_bytes :], layout, order, 0) for n in numbers)
    return (_native_frame(data, layout, order, number) for number in numbers)


def _pixel_bytes(instance: Instance) -> Buffer:
    """Return the value of PixelData in one piece, inflated if the file is deflated."""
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
def _read_layout(elements: Elements) -> _Layout:
    """Return how an image's pixels are stored. Raises `Decline` unless they are valid greys."""
    bits, signed = elements.integer("BitsAllocated") or 0, elements.integer("PixelRepresentation")
    stored = elements.integer("BitsStored") or bits
    if bits not in (1, 8, 16, 32) or not 0 < stored <= bits or signed not in (0, 1):
        raise _damaged("BitsAllocated, BitsStored or PixelRepresentation is invalid")
    if elements.integer("SamplesPerPixel") not in (1, None):
        raise _damaged("SamplesPerPixel is not 1")
    rows, columns = elements.integer("Rows") or 0, elements.integer("Columns") or 0
    return _Layout(rows, columns, elements.integer("NumberOfFrames") or 1, bits, stored, signed)


def _native_frame(data: Buffer, layout: _Layout, order: str, number: int) -> np.ndarray:
    """Return one frame of uncompressed pixel data, whose byte order is `order`."""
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


def _decoded_frames(
    instance: Instance, layout: _Layout, numbers: Sequence[int]
) -> Iterator[np.ndarray]:
    """Yield the frames with these numbers from compressed pixel data."""
    is_12_bit_jpeg = instance.transfer_syntax == uid.JPEGExtended12Bit and layout.bits_stored > 8
    if instance.transfer_syntax not in (*_PLUGINS, _DEFLATED_FRAMES):
        raise Decline(
            f"The transfer syntax {uid.UID(instance.transfer_syntax[:64], 0).name} cannot be "
            "decoded. Send the series uncompressed.",
            "unsupported_transfer_syntax",
        )
    syntax, data = uid.UID(instance.transfer_syntax), bytes(_pixel_bytes(instance))
    options: dict[str, Any] = layout._asdict() | {
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "bits_allocated": max(layout.bits_allocated, 8),  # A decoder gives each bit a byte.
        "decoding_plugin": _PLUGINS.get(syntax),
    }
    try:
        streams = list(generate_frames(data, number_of_frames=layout.number_of_frames))
        for number in numbers:
            if syntax == _DEFLATED_FRAMES:
                yield _inflate_frame(streams[number], layout)
                continue
            stream = checked_stream(streams[number], syntax, layout.rows, layout.columns)
            if is_12_bit_jpeg:
                yield _decode_12_bit_jpeg(stream, layout)
            else:
                yield get_decoder(syntax).as_array(encapsulate([stream]), **options)[0]
    except Exception as error:  # Each decoder has exceptions of its own.
        raise _damaged(f"it cannot be decoded as {syntax.name}") from error


def _inflate_frame(stream: bytes, layout: _Layout) -> np.ndarray:
    """Decode a frame of Deflated Image Frame Compression, which is meant for segmentations."""
    size = math.ceil(layout.rows * layout.columns * layout.bits_allocated / 8)
    return _native_frame(
        zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream, size), layout, "<", 0
    )


def _decode_12_bit_jpeg(stream: bytes, layout: _Layout) -> np.ndarray:
    """Decode a frame of JPEG Extended with GDCM, which can do so although pydicom won't ask it."""
    import gdcm

    fragment, fragments = gdcm.Fragment(), gdcm.SequenceOfFragments.New()
    fragment.SetByteStringValue(stream)
    fragments.AddFragment(fragment)
    pixel_data = gdcm.DataElement(gdcm.Tag(PIXEL_DATA))
    pixel_data.SetValue(fragments.__ref__())
    image, colours = gdcm.Image(), gdcm.PhotometricInterpretation
    image.SetNumberOfDimensions(2)
    image.SetDimensions((layout.columns, layout.rows, 1))
    image.SetDataElement(pixel_data)
    image.SetPhotometricInterpretation(colours(colours.MONOCHROME2))
    image.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGExtendedProcess2_4))
    # With 12 bits allocated, GDCM goes straight to its 12-bit codec. It returns 16 for each pixel.
    image.SetPixelFormat(gdcm.PixelFormat(1, 12, 12, 11, 0))
    data = image.GetBuffer().encode("utf-8", "surrogateescape")  # Its bytes come as a string.
    is_signed = layout.pixel_representation
    # Loss can push an unsigned value past BitsStored, and clearing that bit would make it black.
    unpacked = layout._replace(
        bits_allocated=16, bits_stored=min(layout.bits_stored, 12) if is_signed else 12
    )
    return _native_frame(data, unpacked, "=", 0)


def _damaged(why: str) -> Decline:
    return Decline(
        f"An image's PixelData (7FE0,0010) is damaged: {why}. Send it again.", "damaged_pixels"
    )
