"""Defines the `[routing]` table of the configuration file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, PrivateAttr, StringConstraints, field_validator

from inference.dicom.mr.names import SequenceName
from inference.pipeline import Settings, all_routes

# Without a letter or a digit, a phrase would match every text.
Phrase = Annotated[str, StringConstraints(pattern=r"[^\W_]")]


class OrderRule(Settings):
    """Asks for a route when certain words stand in a study's order text."""

    route: str = Field(description="The route that the rule asks for.")
    all_of: tuple[Phrase, ...] = Field(
        min_length=1, description="Words or phrases that must all stand in the order text."
    )
    none_of: tuple[Phrase, ...] = Field(default=(), description="Words or phrases that must not.")

    @field_validator("route")
    @classmethod
    def _is_installed(cls, name: str) -> str:
        """Refuse a rule that names no installed route."""
        if name not in all_routes():
            raise ValueError(f"{name!r} is no route; the routes are {', '.join(all_routes())}")
        return name


class RoutingSettings(Settings):
    """Holds a site's choices of what to wait for, what to prefer and what to skip."""

    quiet_s: float = Field(
        default=5,
        ge=0,
        description="Seconds without an instance after which a series is complete, if its headers "
        "give no count or instances were corrected.",
    )
    gap_s: float = Field(
        default=60,
        ge=0,
        description="Seconds without an instance after which a series with a gap is declined.",
    )
    request_s: float = Field(
        default=600,
        ge=0,
        description="Seconds that a requested route waits for a missing series or contour, and any "
        "route for a CT that it measures, before it declines. The report still follows if that "
        "comes later.",
    )
    contour_days: float = Field(
        default=14,
        ge=0,
        description="Days that MR images and contours wait for each other, in silence.",
    )
    reconstructions: tuple[Phrase, ...] = Field(
        default=("EARL1", "EARL", "EARL2"),
        description="Which PET reconstruction to analyse, best first, by words in its description "
        "or reconstruction method.",
    )
    reconstruction_s: float = Field(
        default=0,
        ge=0,
        description="Seconds to wait for the first of `reconstructions` when another is there.",
    )
    order_rules: tuple[OrderRule, ...] = Field(
        default=(),
        description="Routes to ask for by words in the study's and the order's descriptions.",
    )
    sequences: dict[Phrase, SequenceName] = Field(
        default={},
        description="The site's own MR series descriptions, or words in them, and the sequence "
        "that each is. They overrule recognition.",
    )
    lesion_names: tuple[Phrase, ...] = Field(
        default=(), description="The site's own names for lesion contours, beside the usual ones."
    )
    skip_phantoms: bool = Field(
        default=False, description="Analyse a study that `phantom_words` mark only when asked to."
    )
    phantom_words: tuple[Phrase, ...] = Field(
        default=("phantom", "fantom", "fantome", "fantoom", "NEMA IQ", "daily QC", "daily QA"),
        description="Words in the patient's name or ID, or the study's description, that mark a "
        "phantom.",
    )
    max_study_age_days: float | None = Field(
        default=None,
        gt=0,
        description="Analyse an older study, such as a prior, only when asked to.",
    )
    max_voxels: int = Field(default=300_000_000, gt=0, description="A larger series is declined.")

    _required_inputs: dict[str, tuple[str, ...]] = PrivateAttr(default_factory=dict)

    def with_pipelines(self, pipelines: Mapping[str, Settings]) -> RoutingSettings:
        """Return these settings with what routing must know of each route's own, given by name."""
        labels = [label for table in pipelines.values() for label in table.contour_labels()]
        names = tuple(dict.fromkeys((*self.lesion_names, *labels)))
        informed = self.model_copy(update={"lesion_names": names})
        informed._required_inputs = {
            name: required
            for name, table in pipelines.items()
            if (required := table.required_inputs(name))
        }
        return informed

    def required_inputs(self, route: str) -> tuple[str, ...]:
        """Return the optional inputs that a route cannot do without, given its settings."""
        return self._required_inputs.get(route, ())
