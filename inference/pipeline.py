"""How a pipeline declares its routes.

A pipeline's `route.py` holds `ROUTES` and imports nothing heavy, since the receiving process
reads it. An outside package names such a tuple under the entry point `dicom_node.routes`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from inference.case import Case
    from inference.findings import Findings
    from inference.imaging.volume import Volume
    from inference.models.bundle import Bundle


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
    takes_ct: bool = False
    takes_clinical: bool = False  # Clinical variables, order text and earlier scans
    sequences: tuple[str, ...] = ()  # The MR sequences that it waits for
    contours: Need = Need.NONE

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
