"""Measures a cohort behind a progress bar, for the commands that need its images."""

from __future__ import annotations

from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from dicom_node.config.model import Config
from inference.errors import InputError
from inference.models.bundle import Bundle
from inference.pipeline import route_named
from inference.training.cohorts.cohort import IMAGES, Cohort
from inference.training.extraction.case import CohortMethod
from inference.training.extraction.extract import CohortInputs, extract_cohort


def measure(
    cohort: Cohort,
    route_name: str,
    site: Config,
    cache_dir: Path,
    tracer: str | None = None,
    bundle: Bundle | None = None,
    workers: int | None = None,
) -> CohortInputs:
    """Measure a cohort's images with the site's settings, or with those that `bundle` pins."""
    route = route_named(route_name)
    if not route.takes_models:
        raise InputError(f"The route {route.name} gives no features: it has no `extract`.")
    if bundle and bundle.route != route.name:
        raise InputError(f"{bundle.name} is for the route {bundle.route}, not {route.name}.")
    if tracer and tracer.lower() not in route.tracers:
        raise InputError(
            f"The route {route.name} takes: {', '.join(route.tracers) or 'no tracer'}."
        )
    if not cohort.has_images:
        raise InputError(
            f'{cohort.table.path.name} names no images. Give it a column "dicom" of folders, '
            f"or columns of NIfTI files: {', '.join(IMAGES)}."
        )
    method = CohortMethod(
        route, site.settings_for(route), site.routing, tracer and tracer.lower(), bundle
    )
    with progress_bar() as bar:
        task = bar.add_task("Measuring", total=len(cohort.members))
        return extract_cohort(cohort.members, method, cache_dir, workers, lambda: bar.advance(task))


def progress_bar() -> Progress:
    """Return a bar on standard error, which leaves standard output to `--json`."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True))
