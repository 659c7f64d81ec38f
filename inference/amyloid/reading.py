"""An SUVR read on the Centiloid scale."""

from __future__ import annotations

from dataclasses import dataclass

from inference.amyloid.calibration import CalibratedLine, read_calibration
from inference.amyloid.centiloid import TRACERS, Line, Status, classify
from inference.amyloid.route import AmyloidSettings
from inference.amyloid.site import SuvrMethod

UNCALIBRATED_MARGIN = 10


@dataclass(frozen=True)
class Reading:
    suvr: float
    tracer: str
    calibrated: CalibratedLine | None
    cutoffs: tuple[float, float]

    @property
    def line(self) -> Line:
        return self.calibrated.line if self.calibrated else TRACERS[self.tracer].line

    @property
    def centiloid(self) -> float:
        return self.line(self.suvr)

    @property
    def margin(self) -> int:
        return 0 if self.calibrated else UNCALIBRATED_MARGIN

    @property
    def status(self) -> Status:
        return classify(self.centiloid, *self.cutoffs)

    @property
    def other_statuses(self) -> list[Status]:
        """Those that lie within the margin."""
        ends = [classify(self.centiloid + side * self.margin, *self.cutoffs) for side in (-1, 1)]
        return [status for status in ends if status != self.status]


def read_suvr(suvr: float, tracer: str, method: SuvrMethod, settings: AmyloidSettings) -> Reading:
    path = settings.calibration
    calibrated = read_calibration(path, method.identity).tracers.get(tracer) if path else None
    return Reading(suvr, tracer, calibrated, (settings.negative_below, settings.positive_above))
