"""A site's normal values: the mean and spread of each region's SUVR in its negative scans."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal

from pydantic import Field

from inference.amyloid.regional import RegionalValue
from inference.amyloid.site_files import SiteFile, read_site_file
from inference.errors import InputError
from inference.pipeline import Settings

LEAST_SCANS = 20
"""With fewer scans, a standard deviation is uncertain by more than a sixth of itself."""
LEAST_SD = 0.01
"""Different people's regions vary by more than this, so a smaller spread means copies of a scan."""


class NormalRange(Settings):
    """The mean and standard deviation of one region's SUVR."""

    mean: float
    sd: float = Field(gt=0)


class TracerNormals(Settings):
    """The normal values of one tracer, by `RegionalValue.key`."""

    scans: int
    regions: Mapping[str, NormalRange]

    def z_scores(self, values: Sequence[RegionalValue]) -> dict[str, float]:
        """Return how many standard deviations each value lies above the site's mean."""
        return {
            value.key: (value.suvr - normal.mean) / normal.sd
            for value in values
            if (normal := self.regions.get(value.key))
        }


class SiteNormals(SiteFile):
    """The content of a site's file of normal values."""

    kind: Literal["normals"]
    tracers: Mapping[str, TracerNormals]


def read_normals(path: Path, method: str) -> SiteNormals:
    """Read a file of normal values. Raises `InputError` unless it was made with `method`."""
    return read_site_file(path, SiteNormals, "normals", method)


def normals_of(scans: Sequence[Sequence[RegionalValue]]) -> TracerNormals:
    """Return the normal values of some negative scans, given each one's regional values."""
    if len(scans) < LEAST_SCANS:
        raise InputError(
            f"Normal values need at least {LEAST_SCANS} negative scans, and there are {len(scans)}."
        )
    suvrs = {same[0].key: [value.suvr for value in same] for same in zip(*scans, strict=True)}
    if min(map(stdev, suvrs.values())) < LEAST_SD:
        raise InputError("The scans hardly differ. Give one scan of each person, and no copies.")
    regions = {key: NormalRange(mean=fmean(each), sd=stdev(each)) for key, each in suvrs.items()}
    return TracerNormals(scans=len(scans), regions=regions)
