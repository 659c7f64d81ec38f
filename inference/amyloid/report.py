"""What the amyloid report says and shows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from inference.amyloid.centiloid import TRACERS, Status
from inference.amyloid.checks import halves
from inference.amyloid.measure import NormalisedScan
from inference.amyloid.reading import Reading
from inference.amyloid.route import ROUTES
from inference.brain.atlas import MNI
from inference.case import PET
from inference.figures import Gauge, Outline, Page, Palette, Picture, Role, Scale, Table
from inference.findings import Check, Code, Conclusion, Findings, Measurement, Prediction, Unit

_CODES = {
    Status.NEGATIVE: Code("260385009", "SCT", "Negative"),
    Status.INTERMEDIATE: Code("11896004", "SCT", "Intermediate"),
    Status.POSITIVE: Code("10828004", "SCT", "Positive"),
}
_SCALE = Scale(0, 2.5, Palette.GREY, "SUVR")
_SLICES = (("z", -36), ("z", -4), ("z", 38), ("x", -6), ("y", 40), ("y", -56))
"""In MNI millimetres: through the cerebellum, the striatum and each part of the cortex."""


def findings(
    scan: NormalisedScan,
    reading: Reading,
    predictions: Sequence[Prediction],
    model_checks: Sequence[Check],
    has_models: bool,
) -> Findings:
    status = reading.status
    conclusions = [
        Conclusion("amyloid_status", "Amyloid", status.value, _CODES[status], headline=True),
        Conclusion("tracer", "Tracer", TRACERS[reading.tracer].label),
    ]
    if not has_models:
        conclusions.append(Conclusion("model", "3D CNN", "no model is installed"))
    return Findings(
        route=ROUTES[0].name,
        title=ROUTES[0].title,
        source=PET,
        measurements=_measurements(scan, reading),
        conclusions=tuple(conclusions),
        predictions=tuple(predictions),
        checks=(*_margin_checks(reading), *model_checks, *scan.checks),
        pages=(_page(scan, reading),),
        provenance=_provenance(scan, reading),
    )


def _measurements(scan: NormalisedScan, reading: Reading) -> tuple[Measurement, ...]:
    label = "Centiloid" if reading.calibrated else f"Centiloid estimate (± {reading.margin})"
    lobar = (
        Measurement(f"suvr_{name}", f"SUVR, {name}", scan.mean(mask), decimals=2, shown=False)
        for name, mask in scan.method.regions.lobes.items()
    )
    return (
        Measurement("centiloid", label, reading.centiloid, Unit.CENTILOID, 0, headline=True),
        Measurement("suvr", "SUVR", reading.suvr, decimals=2, headline=True),
        *lobar,
    )


def _margin_checks(reading: Reading) -> tuple[Check, ...]:
    if not reading.margin:
        return ()
    value = f"{round(reading.centiloid)} ± {reading.margin}"
    if others := " or ".join(reading.other_statuses):
        return (Check("Margin", False, f"{value} crosses a cut-off: the scan may be {others}."),)
    return (Check("Margin", True, f"{value} crosses no cut-off"),)


def _provenance(scan: NormalisedScan, reading: Reading) -> tuple[str, ...]:
    if fit := reading.calibrated:
        basis = (
            f"the site's level-{fit.level} calibration, {fit.scans} scans, R² {fit.r_squared:.3f}"
        )
    else:
        basis = f"{TRACERS[reading.tracer].source}; an estimate, as the site has not calibrated it"
    low, high = reading.cutoffs
    return (
        f"SUVR: cortex over whole cerebellum, from PET alone, with {scan.method.description}",
        f"Centiloid = {reading.line} ({basis})",
        f"Negative under {low:g} Centiloids, positive over {high:g}",
    )


def _page(scan: NormalisedScan, reading: Reading) -> Page:
    gauge = Gauge(
        "Centiloid",
        reading.centiloid,
        low=-20,
        high=150,
        cutoffs=reading.cutoffs,
        zones=tuple(status.value for status in Status),
        margin=reading.margin,
    )
    rows = tuple(
        (name.capitalize(), *(f"{scan.mean(part):.2f}" for part in (mask, *halves(mask))))
        for name, mask in scan.method.regions.lobes.items()
    )
    return Page(
        "Slices in MNI space",
        tuple(_picture(scan, axis, place_mm) for axis, place_mm in _SLICES),
        columns=3,
        legend={Role.OTHER: "Cortex", Role.REFERENCE: "Cerebellum (reference)"},
        charts=(gauge, Table("SUVR by region", ("Region", "Both", "Right", "Left"), rows)),
    )


def _picture(scan: NormalisedScan, axis: str, place_mm: int) -> Picture:
    slice_, row, column = MNI.to_index([-place_mm, -place_mm, place_mm]).round().astype(int)
    plane, letters, cut = {
        "z": ("Axial", "RLAP", np.s_[slice_, 5:116, 4:101]),
        "y": ("Coronal", "RLHF", np.s_[::-1, row, 4:101]),
        "x": ("Sagittal", "APHF", np.s_[::-1, 5:116, column]),
    }[axis]
    regions = scan.method.regions
    return Picture(
        np.nan_to_num(scan.image[cut]),
        (2, 2),
        _SCALE,
        f"{plane}, {axis} = {place_mm} mm".replace("-", "−"),
        letters,
        (
            Outline(regions.cortex[cut], Role.OTHER),
            Outline(regions.cerebellum[cut], Role.REFERENCE),
        ),
    )
