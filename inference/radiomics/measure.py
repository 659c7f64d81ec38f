"""A lesion's features on each sequence of a case."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from inference.case import Case
from inference.errors import Decline
from inference.radiomics.features.extract import features_of
from inference.radiomics.features.filters import ORIGINAL
from inference.radiomics.features.preprocess import Signal, as_acquired, harmonised, region_of
from inference.radiomics.lesions import DrawnLesion
from inference.radiomics.route import ExtractionSettings


@dataclass(frozen=True)
class MeasuredLesion:
    features: Mapping[str, float]  # `<sequence>_<PyRadiomics name>`
    kept: Mapping[str, float]  # By measured sequence, the share that resegmentation left
    reasons: Mapping[str, str]  # By sequence that could not be measured


@dataclass(frozen=True)
class Measurer:
    """Prepares each image once for each extraction, however many lesions it has."""

    case: Case
    _signals: dict[tuple[str, ExtractionSettings], Signal] = field(default_factory=dict)

    def measure(
        self,
        lesion: DrawnLesion,
        extraction: ExtractionSettings,
        names: Collection[str] | None = None,
        with_original: bool = False,
    ) -> MeasuredLesion:
        """All features, or those in `names` and perhaps those of the unfiltered images."""
        features: dict[str, float] = {}
        kept, reasons = {}, {}
        for sequence, image in self.case.volumes.items():
            only = None if names is None else _share_of(sequence, names, with_original)
            if only == set():
                continue
            try:
                mask = as_acquired(lesion.mask_on(sequence, image.grid))
                region = region_of(self._signal(sequence, extraction), mask.array, extraction)
                values = features_of(region, extraction, only)
            except Decline as decline:
                reasons[sequence] = str(decline)
                continue
            features |= {f"{sequence}_{name}": value for name, value in values.items()}
            kept[sequence] = float(region.inside.sum() / region.outline.sum())
        return MeasuredLesion(features, kept, reasons)

    def _signal(self, sequence: str, extraction: ExtractionSettings) -> Signal:
        if (key := (sequence, extraction)) not in self._signals:
            self._signals[key] = harmonised(as_acquired(self.case.volumes[sequence]), *key)
        return self._signals[key]


def split_name(name: str) -> tuple[str, str]:
    """The sequence, and PyRadiomics' name."""
    sequence = name.rsplit("_", 3)[0]
    return sequence, name.removeprefix(f"{sequence}_")


def _share_of(sequence: str, names: Collection[str], with_original: bool) -> set[str]:
    own = {feature for owner, feature in map(split_name, names) if owner == sequence}
    return own | {ORIGINAL} if with_original else own
