"""Measures a lesion's features on each sequence of a case."""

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
    """A lesion's features on all the sequences on which it could be measured."""

    features: Mapping[str, float]  # Their names are `<sequence>_<name in PyRadiomics>`.
    kept: Mapping[str, float]  # For each measured sequence, the share that resegmentation left
    declines: Mapping[str, Decline]  # For each other sequence, why it could not be measured

    @property
    def reason_code(self) -> str:
        """The reason code of the first sequence that could not be measured."""
        return next(iter(self.declines.values())).code


@dataclass(frozen=True)
class LesionMeasurer:
    """Measures the lesions of one case, and prepares each image only once for all of them."""

    case: Case
    _prepared: dict[tuple[str, ExtractionSettings], Signal] = field(default_factory=dict)

    def measure(
        self,
        lesion: DrawnLesion,
        extraction: ExtractionSettings,
        names: Collection[str] | None = None,
        with_original: bool = False,
    ) -> MeasuredLesion:
        """Return a lesion's features: all of them, or only those in `names`.

        `with_original` adds all features of the unfiltered images to `names`.
        """
        features: dict[str, float] = {}
        kept, declines = {}, {}
        for sequence, image in self.case.volumes.items():
            only = None if names is None else _features_wanted_of(sequence, names, with_original)
            if only == set():
                continue
            try:
                mask = as_acquired(lesion.mask_on(sequence, image.grid))
                region = region_of(
                    self._prepared_image(sequence, extraction), mask.array, extraction
                )
                values = features_of(region, extraction, only)
            except Decline as decline:
                declines[sequence] = decline.with_traceback(None)  # Frees the arrays
                continue
            features |= {f"{sequence}_{name}": value for name, value in values.items()}
            kept[sequence] = float(region.inside.sum() / region.outline.sum())
        return MeasuredLesion(features, kept, declines)

    def _prepared_image(self, sequence: str, extraction: ExtractionSettings) -> Signal:
        """Return a sequence's image after the steps that take the whole image."""
        if (key := (sequence, extraction)) not in self._prepared:
            self._prepared[key] = harmonised(as_acquired(self.case.volumes[sequence]), *key)
        return self._prepared[key]


def split_name(name: str) -> tuple[str, str]:
    """Split a feature's name into its sequence and its name in PyRadiomics."""
    sequence = name.rsplit("_", 3)[0]
    return sequence, name.removeprefix(f"{sequence}_")


def _features_wanted_of(sequence: str, names: Collection[str], with_original: bool) -> set[str]:
    """Return those of `names` that belong to a sequence, in the form that `features_of` takes."""
    own = {feature for owner, feature in map(split_name, names) if owner == sequence}
    return own | {ORIGINAL} if with_original else own
