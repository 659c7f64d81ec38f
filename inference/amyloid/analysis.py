"""Reads a normalised amyloid PET as a whole and by region, for reports and models alike."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from inference.amyloid.centiloid import Status
from inference.amyloid.measure import NormalisedScan
from inference.amyloid.normals import read_normals
from inference.amyloid.reading import Reading, read_scan
from inference.amyloid.references import ReferenceVerdict, judge_references
from inference.amyloid.regional import RegionalValue, raised_in_words, regional_values
from inference.amyloid.route import AmyloidSettings


@dataclass(frozen=True)
class AmyloidAnalysis:
    """A scan in MNI space, and what it shows."""

    scan: NormalisedScan
    reading: Reading
    references: ReferenceVerdict
    regional: tuple[RegionalValue, ...]
    z_scores: Mapping[str, float]  # By `RegionalValue.key`; empty without the site's normal values

    @property
    def raised_regions(self) -> str:
        """The raised regions in words, or "" if there is none."""
        return raised_in_words(self.regional)

    @property
    def status(self) -> Status:
        """The scan's status. A scan with a raised region is never called negative."""
        if self.references.status is Status.NEGATIVE and self.raised_regions:
            return Status.INTERMEDIATE
        return self.references.status


def analyse(scan: NormalisedScan, settings: AmyloidSettings) -> AmyloidAnalysis:
    """Read a normalised scan as a whole and region by region."""
    reading = read_scan(scan, settings)
    references = judge_references(scan, reading)
    regional = regional_values(scan, reading.line)
    if not references.cerebellum_holds:  # Every region then seems raised.
        regional = tuple(replace(value, is_raised=False) for value in regional)
        return AmyloidAnalysis(scan, reading, references, regional, {})
    by_tracer = (
        read_normals(settings.normals, scan.method.identity).tracers if settings.normals else {}
    )
    normals = by_tracer.get(scan.tracer)
    z_scores = normals.z_scores(regional) if normals else {}
    return AmyloidAnalysis(scan, reading, references, regional, z_scores)
