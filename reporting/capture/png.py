"""PNG without row filters (ISO 15948). Pillow tries each filter on each row, in twice the time."""

import zlib
from struct import pack

import numpy as np

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TRUECOLOUR = 2


def encode_png(pixels: np.ndarray) -> bytes:
    height, width, _ = pixels.shape
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # A leading 0 says "no filter".
    chunks = (
        b"IHDR" + pack(">IIBBxxx", width, height, 8, _TRUECOLOUR),
        b"IDAT" + zlib.compress(rows.data, level=1),
        b"IEND",
    )
    framed = (
        pack(">I", len(chunk) - 4) + chunk + pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return _SIGNATURE + b"".join(framed)
