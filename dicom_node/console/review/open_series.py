"""One MR series that a reader has open: what its page shows, and the lesions to save."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dicom_node.console.review.drafts import OutlineDraft
from dicom_node.console.review.subjects import SeriesSubject
from dicom_node.spool.location import read
from inference.case import ConsoleLesion
from inference.figures import Role
from inference.imaging.reader import Image, read_image
from inference.imaging.voxels import Voxels
from inference.review.display import Display
from inference.review.outlining import LesionEditor, Suggestion, suggestions_from
from reporting import strings
from reporting.colours import web_colour

_WHITE_PERCENTILE = 99.5  # MR has no scale of its own, so this value of the series is shown as 1.


@dataclass(frozen=True)
class _LoadedSeries:
    """A series' image, with the outlines that other objects suggest for it."""

    image: Image
    display: Display
    suggestions: Sequence[Suggestion]


class OpenSeries:
    """The image of one series, loaded once. Each public method answers one kind of question."""

    def __init__(self) -> None:
        self._loaded: _LoadedSeries | None = None
        self._editors: dict[str, tuple[str, LesionEditor]] = {}  # By reader, with what they saw

    @property
    def size_bytes(self) -> int:
        """The memory that its image takes."""
        return self._loaded.image.volume.array.nbytes if self._loaded else 0

    def state(self, subject: SeriesSubject, reader: str, draft: OutlineDraft) -> dict[str, Any]:
        """Return what the page shows for a draft."""
        loaded = self._load(subject)
        display, grid = loaded.display, loaded.image.volume.grid
        lesions, refused = self._editor(subject, reader).lesions_after(draft.steps)
        outlined = Voxels.union((one.voxels for one in lesions.values()), grid)
        suggestions = [one for one in loaded.suggestions if not len(one.voxels & outlined)]
        shown = display.volume.grid
        axis = int(np.abs(grid.normal @ shown.affine[:3, :3] / shown.spacing_mm).argmax())
        return {
            "seen": subject.seen,
            "refused": refused,
            "imageKey": subject.key,
            "geometry": display.geometry,
            "sliceAxis": axis,  # The axis of `geometry` along which its slices were acquired
            "lesions": [
                _region(name, one.voxels)
                | {"drawnSlices": np.unique(display.index_of(one.drawn)[:, axis]).tolist()}
                for name, one in lesions.items()
            ],
            "suggestions": [
                _region(one.label, one.voxels) | {"isProposal": one.is_proposal}
                for one in suggestions
            ],
            "colours": {"lesion": web_colour(Role.LESION), "suggestion": web_colour(Role.DOUBTFUL)},
            "runs": display.runs(
                [one.voxels for one in lesions.values()] + [one.voxels for one in suggestions]
            ),
        }

    def image(self, subject: SeriesSubject, reader: str, draft: OutlineDraft) -> bytes:
        """Return the series' pixels as the page shows them."""
        display = self._load(subject).display
        white = float(np.percentile(display.volume.array[:, ::3, ::3], _WHITE_PERCENTILE))
        return display.pixels(white if white > 0 else 1.0)

    def saved_lesions(
        self, subject: SeriesSubject, reader: str, draft: OutlineDraft
    ) -> tuple[ConsoleLesion, ...]:
        """Return the series' lesions after a draft."""
        return self._editor(subject, reader).stored_after(draft.steps)

    def _load(self, subject: SeriesSubject) -> _LoadedSeries:
        if not self._loaded:
            image = read_image(subject.image_uids, lambda uid: read(subject.instances[uid]))
            objects = [read(subject.instances[uid]) for uid in subject.contour_uids]
            suggestions = list(suggestions_from(objects, image, subject.lesion_names))
            self._loaded = _LoadedSeries(image, Display.of(image.volume), suggestions)
        return self._loaded

    def _editor(self, subject: SeriesSubject, reader: str) -> LesionEditor:
        """Return a reader's editor, which starts from the lesions that are saved now."""
        loaded = self._load(subject)
        if reader not in self._editors or self._editors[reader][0] != subject.seen:
            editor = LesionEditor(loaded.image, subject.lesions, loaded.suggestions, reader)
            self._editors[reader] = subject.seen, editor
        return self._editors[reader][1]


def _region(name: str, voxels: Voxels) -> dict[str, Any]:
    """Return a lesion or a suggestion as a row of the page's list, with a point inside it."""
    index = np.transpose(voxels.index)
    offsets = (index - index.mean(axis=0)) * voxels.grid.spacing_mm
    inner = index[np.linalg.norm(offsets, axis=1).argmin()]
    volume = f"{strings.number(voxels.volume_ml, 1)} mL"
    return {"name": name, "volume": volume, "at": voxels.grid.to_patient(inner).tolist()}
