"""The amyloid route and its settings."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Self

import xxhash
from pydantic import Field, model_validator

from inference.amyloid.centiloid import TRACERS
from inference.errors import InputError
from inference.pipeline import EARLIER_SCAN, BodyRegion, InputRole, Route, RouteOutcome, Settings

SITE_FILES = ("cortex_mask", "cerebellum_mask", "template", "calibration")
"""The settings that name a file on which a model's inputs depend."""


class AmyloidSettings(Settings):
    """The table `[pipelines.amyloid]` of the configuration."""

    negative_below: float = Field(
        default=10, description="A scan under this many Centiloids is negative."
    )
    positive_above: float = Field(
        default=30, description="A scan over this many Centiloids is positive."
    )
    smoothing_fwhm_mm: float = Field(
        default=0,
        ge=0,
        le=12,
        description="Gaussian smoothing of a CNN's input. SUVR is always measured without it.",
    )
    harmonise_fwhm_mm: dict[str, Annotated[float, Field(ge=0, le=12)]] = Field(
        default={},
        description="More smoothing of one CNN's input, by the bundle's name, if this site's scans "
        "are sharper than those that it was trained on: { name = 3 }.",
    )
    cortex_mask: Path | None = Field(
        default=None,
        description="GAAIN's standard cortex mask (voi_ctx_2mm.nii), in place of the built-in one.",
    )
    cerebellum_mask: Path | None = Field(
        default=None,
        description="GAAIN's whole cerebellum (voi_WhlCbl_2mm.nii), in place of the built-in one.",
    )
    template: Path | None = Field(
        default=None, description="The site's own template, from `dicom-node calibrate template`."
    )
    calibration: Path | None = Field(
        default=None, description="The site's Centiloid lines, from `dicom-node calibrate level1`."
    )
    normals: Path | None = Field(
        default=None, description="The site's normal values, from `dicom-node calibrate normals`."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.negative_below > self.positive_above:
            raise ValueError("negative_below must not be greater than positive_above")
        if (self.cortex_mask is None) != (self.cerebellum_mask is None):
            raise ValueError("cortex_mask and cerebellum_mask must be given together")
        return self

    def pinned(self) -> dict[str, Any]:
        """Return what model inputs depend on. A file stands as its digest, or "" if unset."""
        digests = {name: _digest(name, getattr(self, name)) for name in SITE_FILES}
        return {"smoothing_fwhm_mm": self.smoothing_fwhm_mm, "bias_corrected": True, **digests}


def _digest(name: str, path: Path | None) -> str:
    """Return a hash of the file that the setting `name` names, or "" if it names none."""
    try:
        return xxhash.xxh3_64_hexdigest(path.read_bytes()) if path else ""
    except OSError as error:
        raise InputError(f"Cannot read {path}. Correct or remove the setting `{name}`.") from error


ROUTES = (
    Route(
        name="amyloid",
        title="Amyloid PET",
        modality="PT",
        module="inference.amyloid.pipeline",
        section="amyloid",
        settings=AmyloidSettings,
        automatic=True,
        tracers=tuple(TRACERS),
        takes_dynamic=True,
        frame_choice="inference.amyloid.frames:frames_to_read",
        body_region=BodyRegion.HEAD,
        outcome=RouteOutcome("amyloid positivity", "positive", "negative"),
        recipes="inference.amyloid.recipes:BOOK",
        applies_bundles=True,
        inputs={EARLIER_SCAN: InputRole.PRIOR},
        method_version=2,
    ),
)
