"""The settings of every route that measures tumour burden. The receiving process imports this."""

from __future__ import annotations

from typing import Self

from pydantic import Field, field_validator, model_validator

from inference.pipeline import Settings

INPUT_FIELD = "{input}"
OUTPUT_FIELD = "{output}"

Limits = tuple[float, float]


class Thresholds(Settings):
    """What makes a lesion. The defaults are those of Boellaard, J Nucl Med 2024;65:1343."""

    suv_threshold: float = Field(
        default=4.0, ge=2.0, le=10.0, description="Voxels of this SUV or more can be lesions."
    )
    min_lesion_ml: float = Field(
        default=3.0, ge=0.1, le=100.0, description="Smaller components are not counted."
    )


class BurdenSettings(Thresholds):
    """Where the lesions of a PET come from: thresholds, a reader, or an outside segmenter."""

    lesion_labels: tuple[str, ...] = Field(
        default=(),
        description="Names of contours that replace the automatic mask, besides 'Counted lesions'.",
    )
    segmenter: tuple[str, ...] = Field(
        default=(),
        description="An outside segmenter's program and arguments. It reads the SUV volume from "
        "{input} and writes a lesion mask to {output}, both NIfTI files.",
    )
    segmenter_limit_s: float = Field(
        default=240.0, gt=0, description="The outside segmenter is stopped after this time."
    )

    @model_validator(mode="after")
    def _segmenter_names_its_files(self) -> Self:
        """Refuse a segmenter that is not told where to read and where to write."""
        arguments = " ".join(self.segmenter[1:])
        if self.segmenter and not (INPUT_FIELD in arguments and OUTPUT_FIELD in arguments):
            raise ValueError(
                f'segmenter must be a list such as ["program", "{INPUT_FIELD}", "{OUTPUT_FIELD}"]'
            )
        return self

    def contour_labels(self) -> tuple[str, ...]:
        """Return the site's own names for contours that replace the automatic mask."""
        return self.lesion_labels


class FdgSettings(BurdenSettings):
    """The settings for FDG, which add the ranges of its quality checks."""

    liver_suv: Limits = Field(
        default=(1.3, 3.0), description="The lowest and highest liver SUVmean that pass."
    )
    activity_percent: Limits = Field(
        default=(50.0, 80.0), description="The least and most of the dose in the image that pass."
    )
    uptake_min: Limits = Field(
        default=(55.0, 75.0), description="The shortest and longest uptake time that pass."
    )

    @field_validator("liver_suv", "activity_percent", "uptake_min")
    @classmethod
    def _limits_rise(cls, limits: Limits) -> Limits:
        """Refuse a range that is negative or back to front."""
        if not 0 <= limits[0] < limits[1]:
            raise ValueError("give [lowest, highest], with 0 ≤ lowest < highest")
        return limits
