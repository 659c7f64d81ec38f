"""The `fdg` and `lymphoma` routes, and their settings."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from inference.case import CT
from inference.pipeline import EARLIER_SCAN, BodyRegion, InputRole, Need, Route, Settings

INPUT_FIELD = "{input}"
OUTPUT_FIELD = "{output}"

Limits = tuple[float, float]


class Thresholds(Settings):
    suv_threshold: float = Field(
        default=4.0, ge=2.0, le=10.0, description="Voxels of this SUV or more can be lesions."
    )
    min_lesion_ml: float = Field(
        default=3.0, ge=0.1, le=100.0, description="Smaller components are not counted."
    )


class Preprocessing(Thresholds):
    """What a bundle pins. A key that it leaves out has the default, whatever the site's setting."""

    mip_top: Literal["head", "feet"] = "head"
    mip_coronal_left: Literal["right", "left"] = "right"  # The patient's side at the left edge
    mip_sagittal_left: Literal["front", "back"] = "front"
    mip_padding: Literal["both", "below", "above"] = "both"  # Where a short scan gets its zeros
    mip_suv_cap: float = Field(default=40.0, gt=0)


class LymphomaSettings(Thresholds):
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
    liver_suv: Limits = Field(
        default=(1.3, 3.0), description="The lowest and highest liver SUVmean that pass."
    )
    activity_percent: Limits = Field(
        default=(50.0, 80.0), description="The least and most of the dose in the image that pass."
    )
    uptake_min: Limits = Field(
        default=(55.0, 75.0), description="The shortest and longest uptake time that pass."
    )
    follow_up_words: tuple[str, ...] = Field(
        default=(
            "interim",
            "restag",
            "response",
            "follow up",
            "subsequent",
            "relaps",
            "recurren",
            "surveillance",
            "end of treatment",
            "end of therapy",
            "eot",
            "post treatment",
            "post therapy",
            "post chemo",
            "after chemo",
            "mid treatment",
        ),
        description="An order with a word that starts like one of these is not for a baseline "
        "scan. Case, spaces and hyphens are ignored.",
    )

    @field_validator("liver_suv", "activity_percent", "uptake_min")
    @classmethod
    def _rising(cls, limits: Limits) -> Limits:
        if not 0 <= limits[0] < limits[1]:
            raise ValueError("give [lowest, highest], with 0 ≤ lowest < highest")
        return limits

    @model_validator(mode="after")
    def _segmenter_names_its_files(self) -> Self:
        arguments = " ".join(self.segmenter[1:])
        if self.segmenter and not (INPUT_FIELD in arguments and OUTPUT_FIELD in arguments):
            raise ValueError(
                f'segmenter must be a list such as ["program", "{INPUT_FIELD}", "{OUTPUT_FIELD}"]'
            )
        return self

    def contour_labels(self) -> tuple[str, ...]:
        return self.lesion_labels

    def pinned(self) -> dict[str, Any]:
        """The settings that model inputs depend on."""
        return Preprocessing(**self.model_dump(include=set(Thresholds.model_fields))).model_dump()


def _route(name: str, title: str, **rest: Any) -> Route:
    return Route(
        name=name,
        title=title,
        modality="PT",
        module="inference.lymphoma.pipeline",
        section="lymphoma",
        settings=LymphomaSettings,
        tracers=("fdg",),
        needs_suv=True,
        body_region=BodyRegion.WHOLE_BODY,
        contours=Need.OPTIONAL,
        **rest,
    )


FDG = _route("fdg", "FDG PET tumour burden", automatic=True, inputs={CT: InputRole.BACKDROP})
LYMPHOMA = _route(
    "lymphoma",
    "Lymphoma: baseline FDG PET",
    replaces="fdg",
    takes_clinical=True,
    inputs={CT: InputRole.BACKDROP, EARLIER_SCAN: InputRole.PRIOR},
)
ROUTES = (FDG, LYMPHOMA)
