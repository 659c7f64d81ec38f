"""What a reader has added to a study in the console. It is an input of a job, like the images.

All of it is plain values, which the ledger keeps as JSON after the images are gone.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from typing import Any

from inference.imaging.packed import PackedMask

Point = tuple[float, float, float]
"""A place in the patient, in DICOM's LPS coordinates and in millimetres."""


@dataclass(frozen=True)
class TypedSuvInputs:
    """The inputs of the SUV that a reader has typed. Each takes the place of the header's."""

    weight_kg: float | None = None
    dose_mbq: float | None = None  # At the time of injection
    injected_at: time | None = None  # By the scanner's clock
    author: str = ""

    @property
    def phrases(self) -> list[str]:
        """The values that are typed, in words."""
        phrases = [
            self.weight_kg and f"weight {self.weight_kg:g} kg",
            self.dose_mbq and f"dose {self.dose_mbq:g} MBq",
            self.injected_at and f"injection at {self.injected_at}",
        ]
        return [phrase for phrase in phrases if phrase]


@dataclass(frozen=True)
class MaskEdit:
    """The voxels of a PET on which a reader has decided in one save."""

    counted: PackedMask
    dropped: PackedMask
    author: str
    # The contour objects that the reader saw applied. Any other is applied after this edit.
    follows: tuple[str, ...] = ()


@dataclass(frozen=True)
class MovedReference:
    """The centre that a reader has given to the sphere of a reference organ."""

    centre_lps: Point
    author: str


@dataclass(frozen=True)
class ConsoleLesion:
    """A lesion that a reader has outlined on an MR series."""

    name: str
    series_uid: str
    mask: PackedMask  # With the slices between the drawn ones filled in
    drawn: PackedMask  # Only the slices that were drawn or proposed
    author: str


@dataclass(frozen=True)
class Signature:
    """A reader's word for one result. It holds only for the inputs and the report that they saw."""

    reader: str
    at: datetime
    inputs: str  # A digest of all that the result was made from
    report: tuple[Mapping[str, Any], ...]  # Its entries of findings.json


@dataclass(frozen=True)
class ReaderWork:
    """All that readers have entered for one result."""

    typed: TypedSuvInputs = TypedSuvInputs()
    edits: tuple[MaskEdit, ...] = ()  # Oldest first
    references: Mapping[str, MovedReference] = field(default_factory=dict)  # By organ
    # The PET at the last save: its frame of reference, and the digest of its SUVs
    frame_of_reference_uid: str = ""
    pet_digest: str = ""
    lesions: tuple[ConsoleLesion, ...] = ()
    # What the signing reader has chosen in place of a proposal, by `Choice.name`
    overruled: Mapping[str, str] = field(default_factory=dict)
    signature: Signature | None = None

    def in_frame(self, frame_of_reference_uid: str) -> ReaderWork:
        """Return the work without any corrections that were made in another frame of reference."""
        if self.frame_of_reference_uid == frame_of_reference_uid:
            return self
        return replace(self, edits=(), references={})
