"""How a pipeline declares its routes.

A pipeline's `route.py` holds `ROUTES` and imports nothing heavy, since the receiving process
reads it. An outside package names such a tuple under the entry point `dicom_node.routes`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from inference.case import Case
    from inference.findings import Findings
    from inference.imaging.volume import Volume
    from inference.models.bundle import Bundle

_Value = TypeVar("_Value")


class Settings(BaseModel):
    """A table of the configuration file. Each key has a default; unknown keys are mistakes."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def pinned(self) -> dict[str, Any]:
        """The settings that model inputs depend on. A bundle keeps them as `preprocessing`."""
        return {}

    def contour_labels(self) -> tuple[str, ...]:
        """Names of contours that the pipeline wants, which routing then knows as lesions."""
        return ()


class Need(Enum):
    NONE = auto()
    OPTIONAL = auto()
    REQUIRED = auto()


class InputRole(Enum):
    """What an input means for a route's result."""

    MEASURED = auto()  # The numbers come from it, so a change in it makes a revision.
    BACKDROP = auto()  # It is only drawn behind the pictures, and a job can do without it.
    PRIOR = auto()  # It is an earlier scan of the same patient.


EARLIER_SCAN = "earlier scan"
"""The name under which a route declares that it takes the patient's earlier scans."""


class BodyRegion(StrEnum):
    """The part of the body that a route's images show."""

    ANY = "any"
    WHOLE_BODY = "whole body"
    HEAD = "head"
    SPINE = "spine"


@dataclass(frozen=True)
class ModelInputs:
    """What the models of a route see of one case, in serving and in training alike."""

    features: Mapping[str, float]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # A network's inputs
    mask: Volume | None = None  # The lesions that were measured
    mask_is_drawn: bool = False


@dataclass(frozen=True)
class Route:
    name: str
    title: str
    modality: str
    module: str  # Has `run`, `extract` and `warm_up`, as called below.
    section: str  # Its settings are the table `[pipelines.<section>]`.
    settings: type[Settings]
    automatic: bool = False  # Chosen by modality and tracer, with no request
    replaces: str | None = None  # The automatic route whose place it takes when asked for
    tracers: tuple[str, ...] = ()
    needs_suv: bool = False
    takes_dynamic: bool = False
    takes_clinical: bool = False  # It reads the clinical variables and the order's text.
    sequences: tuple[str, ...] = ()  # The MR sequences that it waits for
    contours: Need = Need.NONE
    # The inputs that it takes besides the images of its modality, by their key in `Case.volumes`
    inputs: Mapping[str, InputRole] = field(default_factory=dict, hash=False)
    body_region: BodyRegion = BodyRegion.ANY
    method_version: int = 1  # Raise it whenever the same input would give other numbers.

    def role_of(self, name: str) -> InputRole:
        """Return the role of the input `name`. An input that is not declared is measured."""
        return self.inputs.get(name, InputRole.MEASURED)

    def measured(self, volumes: Mapping[str, _Value]) -> dict[str, _Value]:
        """Return the entries of a case's or a manifest's `volumes` that the numbers come from."""
        return {
            name: value
            for name, value in volumes.items()
            if self.role_of(name) is InputRole.MEASURED
        }

    @property
    def family(self) -> str:
        """Of the routes of one family, a patient's study takes one at a time."""
        return self.replaces or self.name

    def run(self, case: Case, settings: Settings, bundles: Sequence[Bundle]) -> Sequence[Findings]:
        """One `Findings`, or one for each lesion. Raises `Decline`."""
        return self._function("run")(case, settings, bundles)

    def extract(self, case: Case, settings: Settings, bundle: Bundle | None = None) -> ModelInputs:
        """All model inputs, or those of `bundle` as it pins them. Raises `Decline`."""
        return self._function("extract")(case, settings, bundle)

    def warm_up(self) -> None:
        """Load what the first job would otherwise wait for."""
        self._function("warm_up")()

    def _function(self, name: str) -> Any:
        return resolve_name(f"{self.module}:{name}")


@cache
def all_routes() -> Mapping[str, Route]:
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/route.py"))
    declared = [import_module(f"inference.{folder}.route").ROUTES for folder in folders]
    declared += [point.load() for point in entry_points(group="dicom_node.routes")]
    return {route.name: route for routes in declared for route in routes}
