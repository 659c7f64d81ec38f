"""An analysis in the words, numbers and regions of `Findings`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from inference.burden import pages
from inference.burden.analysis import BurdenAnalysis
from inference.burden.measure import LesionValues, measure
from inference.burden.quality import Quality
from inference.case import CT, LESION_LABEL, PET, Case
from inference.figures import Role, Table
from inference.findings import Check, Code, Conclusion, Findings, Lesion, Measurement, Segment, Unit
from inference.imaging.voxels import Voxels

MOST_IN_TABLE, MOST_IN_SR = 12, 200

SUV_BW = Code("126401", "DCM", "SUVbw")
VOLUME = Code("118565006", "SCT", "Volume")
MAXIMUM = Code("56851009", "SCT", "Maximum")
MEAN = Code("373098007", "SCT", "Mean")
PEAK = Code("126031", "DCM", "Peak Value Within ROI")
GLYCOLYSIS = Code("126033", "DCM", "Total Lesion Glycolysis")

_FORMS = {
    form.name: form
    for form in (
        Measurement("tmtv_ml", "TMTV", 0, Unit.ML, headline=True),
        Measurement("suv_max", "SUVmax", 0, Unit.SUV, 2, SUV_BW, MAXIMUM, headline=True),
        Measurement("suv_peak", "SUVpeak", 0, Unit.SUV, 2, SUV_BW, PEAK, headline=True),
        Measurement("dmax_bulk_mm", "Dmaxbulk", 0, Unit.MM, 0, headline=True),
        Measurement("tmtv_automatic_ml", "Automatic TMTV", 0, Unit.ML),
        Measurement("tmtv_without_doubtful_ml", "TMTV without doubtful uptake", 0, Unit.ML),
        Measurement("tmtv_with_doubtful_ml", "TMTV with doubtful uptake", 0, Unit.ML),
        Measurement("lesion_count", "Lesions", 0, decimals=0),
        Measurement("volume_ml", "Volume", 0, Unit.ML, code=VOLUME),
        Measurement("suv_mean", "SUVmean", 0, Unit.SUV, 2, SUV_BW, MEAN),
        Measurement("tlg_g", "TLG", 0, Unit.GRAM, 0, GLYCOLYSIS),
        Measurement("dmax_mm", "Dmax", 0, Unit.MM, 0),
        Measurement("liver_suv_mean", "Liver SUVmean", 0, Unit.SUV, 2, shown=False),
        Measurement("activity_percent", "Activity in the image", 0, Unit.PERCENT, 0, shown=False),
        Measurement("uptake_min", "Uptake time", 0, Unit.MINUTE, 0, shown=False),
    )
}


def findings(case: Case, title: str, analysis: BurdenAnalysis, quality: Quality) -> Findings:
    lesions, regions = analysis.burden.lesions, list(_regions(analysis))
    layers = [(role, voxels) for _, role, voxels in regions]
    for doubtful in [voxels for role, voxels in layers if role is Role.DOUBTFUL]:
        # One outline would hide the other.
        layers = [(r, voxels - doubtful if r is Role.LESION else voxels) for r, voxels in layers]
    layers += [(Role.OTHER, drawing.voxels) for drawing in analysis.review.others]
    captures = [pages.overview(analysis, layers)]
    if lesions:
        ct = case.volumes.get(CT)
        captures.append(pages.largest_lesions(analysis, layers, ct, _lesion_table(analysis)))
    is_drawn = analysis.review.replacement is not None
    return Findings(
        route=case.route,
        title=title,
        source=PET,
        measurements=(*_totals(case, analysis, quality), *_others(analysis)),
        conclusions=tuple(_conclusions(analysis, quality)),
        checks=(*quality.checks, *_contour_checks(analysis)),
        lesions=tuple(_lesion(analysis, n, one) for n, one in enumerate(lesions[:MOST_IN_SR], 1)),
        segments=tuple(
            Segment(label, role, voxels.mask(), automatic=not (is_drawn and role is Role.LESION))
            for label, role, voxels in sorted(regions, key=lambda r: r[1] is not Role.LESION)
            if len(voxels)
        ),
        pages=tuple(captures),
        provenance=tuple(filter(None, (_method(analysis), case.pet.basis))),
        contours_used=analysis.review.places,
    )


def _regions(analysis: BurdenAnalysis) -> Iterator[tuple[str, Role, Voxels]]:
    """In the order in which they are drawn."""
    found, counted = analysis.segmentation, analysis.burden.voxels
    aside = found.union(doubtful=False, counted=False) - counted
    yield "Set aside as physiological", Role.SET_ASIDE, aside
    yield LESION_LABEL, Role.LESION, counted
    if analysis.is_by_rule:
        yield "Doubtful, counted", Role.DOUBTFUL, found.union(doubtful=True, counted=True)
        yield "Doubtful, not counted", Role.DOUBTFUL, found.union(doubtful=True, counted=False)


def _measurements(values: dict[str, float | None]) -> tuple[Measurement, ...]:
    return tuple(
        replace(form, value=float(value))
        for name, form in _FORMS.items()
        if (value := values.get(name)) is not None
    )


def _totals(case: Case, analysis: BurdenAnalysis, quality: Quality) -> tuple[Measurement, ...]:
    found, tmtv_ml = analysis.segmentation, analysis.burden.tmtv_ml
    values: dict[str, float | None] = {
        **analysis.burden.features(),
        "liver_suv_mean": analysis.liver_suv,
        "activity_percent": quality.activity_percent,
        "uptake_min": case.pet.uptake_min,
    }
    if analysis.review.replacement:
        values["tmtv_automatic_ml"] = analysis.automatic.volume_ml
    if analysis.is_by_rule and any(region.doubtful for region in found.regions):
        counted, aside = (found.union(doubtful=True, counted=c).volume_ml for c in (True, False))
        values["tmtv_without_doubtful_ml"] = max(tmtv_ml - counted, 0)
        values["tmtv_with_doubtful_ml"] = tmtv_ml + aside
    return _measurements(values)


def _others(analysis: BurdenAnalysis) -> Iterator[Measurement]:
    """Contours that replace nothing."""
    for number, drawing in enumerate(analysis.review.others, 1):
        values = measure(analysis.pet, drawing.voxels).features()
        chosen = {"volume_ml": values["tmtv_ml"], "suv_max": values["suv_max"]}
        for one in _measurements({**chosen, "suv_peak": values["suv_peak"]}):
            name, label = f"contour_{number}_{one.name}", f"{drawing.name}: {one.label}"
            yield replace(one, name=name, label=label, headline=False, code=None, derivation=None)


def _conclusions(analysis: BurdenAnalysis, quality: Quality) -> Iterator[Conclusion]:
    if drawing := analysis.review.replacement:
        text = f"A reader's contour ({drawing.name}) replaces the automatic mask, as drawn."
        yield Conclusion("mask", "Mask", text)
    if not analysis.burden.lesions:
        yield Conclusion("lesions", "Lesions", "No avid lesion; disease not excluded.")
    if not quality.coverage.passed:
        yield Conclusion("coverage", "Coverage", "partial")
    if not analysis.is_by_rule:
        return
    aside: Counter[str] = Counter()
    doubtful: Counter[str] = Counter()
    for region in analysis.segmentation.regions:
        if region.doubtful:
            verdict = "counted" if region.counted else "not counted"
            doubtful[f"{region.organ} or disease, {verdict}:"] += len(region.voxels)
        else:
            aside[region.organ] += len(region.voxels)
    for name, label, counts in (
        ("set_aside", "Set aside", aside),
        ("doubtful", "Doubtful", doubtful),
    ):
        volumes = {what: n * analysis.pet.grid.voxel_ml for what, n in counts.items()}
        if said := [f"{what} {ml:.0f} mL" for what, ml in volumes.items() if ml >= 1]:
            yield Conclusion(name, label, "; ".join(said))


def _contour_checks(analysis: BurdenAnalysis) -> Iterator[Check]:
    for drawing in analysis.review.missed:
        yield Check("Contour", False, f"{drawing.name} holds no voxel of the PET, and is not used.")


def _lesion(analysis: BurdenAnalysis, number: int, lesion: LesionValues) -> Lesion:
    names = ("volume_ml", "suv_max", "suv_peak", "suv_mean", "tlg_g")
    x, y, z = analysis.pet.grid.to_patient(lesion.hottest).tolist()
    return Lesion(
        f"Lesion {number}", (x, y, z), _measurements({n: getattr(lesion, n) for n in names})
    )


def _lesion_table(analysis: BurdenAnalysis) -> Table:
    lesions = analysis.burden.lesions
    rows = [
        (
            str(number),
            analysis.segmentation.anatomy.site(lesion.centroid_lps),
            *(f"{value:.1f}" for value in (lesion.volume_ml, lesion.suv_max, lesion.suv_peak)),
            f"{lesion.tlg_g:.0f}",
        )
        for number, lesion in enumerate(lesions[:MOST_IN_TABLE], 1)
    ]
    if rest := lesions[MOST_IN_TABLE:]:
        rows.append(("", f"{len(rest)} more", f"{sum(x.volume_ml for x in rest):.1f}", "", "", ""))
    return Table("Lesions", ("No.", "Level", "mL", "SUVmax", "SUVpeak", "TLG"), tuple(rows))


def _method(analysis: BurdenAnalysis) -> str:
    settings = analysis.settings
    if settings.segmenter:
        return f"Automatic mask: by the outside segmenter {PurePath(settings.segmenter[0]).name}."
    return (
        f"Automatic mask: SUV ≥ {settings.suv_threshold:g} in components of "
        f"{settings.min_lesion_ml:g} mL or more, less physiological uptake, from the PET alone."
    )
