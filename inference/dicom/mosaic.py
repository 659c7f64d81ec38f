"""Takes apart a Siemens mosaic: an MR image that holds all slices of a volume as tiles.

The layout is that of nibabel's "Siemens mosaic format" and "Siemens format DICOM with CSA header"
(https://nipy.org/nibabel/dicom/dicom.html).
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass

import numpy as np

from inference.dicom.elements import Elements, PrivateTag, depends_on

_CSA_IMAGE_HEADER = PrivateTag(0x0029, "SIEMENS CSA HEADER", 0x10, maker="SIEMENS")
_MOST_CSA_BYTES = 1 << 16  # Real ones have about 12 kB.
_CSA_ENTRY = struct.Struct("<64s12xl4x")  # Its name, and the number of its items
_CSA_ITEM = struct.Struct("<4xl8x")  # The length of the text that follows
_MOST_TILES = 1024
_WIDEST_STEP_MM = 100


@dataclass(frozen=True)
class Mosaic:
    """Says how a mosaic's tiles are laid out, and where in the patient each one lies."""

    count: int
    step_lps: tuple[float, ...]  # From one tile's slice to the next, in mm

    @property
    def side(self) -> int:
        """The number of tiles in a row, and of rows."""
        return math.ceil(math.sqrt(self.count))

    def tile(self, image: np.ndarray, number: int) -> np.ndarray:
        """Return the tile with this number, counted from 0 along the rows."""
        row, column = divmod(number, self.side)
        rows, columns = (length // self.side for length in image.shape)
        return image[row * rows : (row + 1) * rows, column * columns : (column + 1) * columns]


@depends_on("ImageType")
def is_mosaic(elements: Elements) -> bool:
    """Return whether an image says that it is a mosaic."""
    return "MOSAIC" in elements.texts("ImageType")


def read_mosaic(elements: Elements) -> Mosaic | None:
    """Return a mosaic's layout, or None if Siemens' private header is missing or does not fit.

    No other attribute says in which direction the slices follow each other.
    """
    entries = _csa_numbers(elements.raw(_CSA_IMAGE_HEADER, _MOST_CSA_BYTES))
    counts, normal = entries.get(b"NumberOfImagesInMosaic"), entries.get(b"SliceNormalVector", [])
    spacing_mm = abs(elements.number("SpacingBetweenSlices") or 0)
    cosines = elements.numbers("ImageOrientationPatient")
    if not (counts and 1 <= counts[0] <= _MOST_TILES and 0 < spacing_mm <= _WIDEST_STEP_MM):
        return None
    if len(normal) != 3 or len(cosines) != 6:
        return None
    perpendicular = np.cross(cosines[:3], cosines[3:])
    alignment = float(perpendicular @ normal)
    mosaic = Mosaic(
        int(counts[0]), tuple((perpendicular * np.sign(alignment) * spacing_mm).tolist())
    )
    fits = not any((elements.integer(name) or 0) % mosaic.side for name in ("Rows", "Columns"))
    return mosaic if fits and abs(abs(alignment) - 1) < 0.01 else None


def _csa_numbers(csa: bytes) -> dict[bytes, list[float]]:
    """Return the numbers of the two entries that place the tiles, by name, if they are sound."""
    found = {}
    for name in (b"NumberOfImagesInMosaic", b"SliceNormalVector"):
        try:
            at = csa.index(name + b"\0", csa.index(b"SV10"))
            _, item_count = _CSA_ENTRY.unpack_from(csa, at)
            at += _CSA_ENTRY.size
            texts = []
            for _ in range(min(item_count, 3)):
                (length,) = _CSA_ITEM.unpack_from(csa, at)
                at += _CSA_ITEM.size
                texts.append(csa[at : at + length].partition(b"\0")[0].strip())
                at += length + -length % 4
            found[name] = [float(text) for text in texts if text]
        except (ValueError, struct.error):
            continue
    return found
