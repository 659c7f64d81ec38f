"""What goes into `reporting.build` and what comes out. The receiving process imports this."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import TYPE_CHECKING, Literal
from uuid import UUID

if TYPE_CHECKING:
    from reporting.style import SeriesStyle

Kind = Literal["capture", "sr", "seg"]

PRODUCT = "dicom-node"
"""The ManufacturerModelName, by which our results are recognised when they come back."""
DISCLAIMER = "Automatic, not reviewed; research use, not a medical device"
DEMONSTRATION = "DEMONSTRATION: a model trained on synthetic data; no clinical meaning"


@dataclass(frozen=True)
class Reference:
    sop_class_uid: str
    sop_uid: str
    series_uid: str


@dataclass(frozen=True)
class Issue:
    """One publication of some findings."""

    uid_seed: str  # Every UID derives from it and from `part`.
    revision: int  # From 1
    created: datetime
    software_version: str
    device_uid: str
    style: SeriesStyle
    part: int = 0  # Which of a job's findings, where each lesion has its own
    supersedes: tuple[Reference, ...] = ()  # The previous revision's objects
    series_created: datetime | None = None  # For pages added later: their revision's `created`

    def uid(self, *purpose: object) -> str:
        """The same UID for the same seed, part and purpose, under the UUID root (PS3.5 B.2)."""
        digest = sha256(repr((self.uid_seed, self.part, *purpose)).encode()).digest()
        return f"2.25.{UUID(bytes=digest[:16], version=5).int}"

    @property
    def edition(self) -> str:
        if self.revision == 1:
            return "Revision 1"
        return f"Revision {self.revision}, supersedes revision {self.revision - 1}"


@dataclass(frozen=True)
class Result:
    kind: Kind
    sop_class_uid: str
    sop_uid: str
    series_uid: str
    data: bytes = field(repr=False)  # A Part 10 file in Explicit VR Little Endian
    png: bytes | None = field(default=None, repr=False)  # Of a capture

    @property
    def reference(self) -> Reference:
        return Reference(self.sop_class_uid, self.sop_uid, self.series_uid)
