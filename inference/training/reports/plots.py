"""Draws the figures of the reports as SVG."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import cycle
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from inference.training.stats import roc
from inference.training.stats.agreement import BlandAltman
from inference.training.stats.calibration import CalibrationStatistics
from inference.training.stats.survival import KaplanMeier
from inference.training.validation.performance import DecisionCurve, Scored

# Okabe and Ito's, which colour-blind readers can tell apart
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
_GUIDE: dict[str, Any] = {"color": "#9aa3ad", "linewidth": 0.8, "linestyle": "--", "zorder": 0}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names are users' text.
    "svg.hashsalt": "dicom-node",  # The same plot gives the same bytes.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(linestyle=("-", "--", ":")) * cycler(color=_COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_LONGEST_NAME = 70

P = ParamSpec("P")


def _as_svg(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, bytes]:
    """Turn a function that draws on axes into one that returns the picture as SVG."""

    @wraps(draw)
    def picture(*arguments: P.args, **keywords: P.kwargs) -> bytes:
        svg = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The tables have the name in full.
            figure = Figure(figsize=(4.6, 3.5))
            axes = figure.add_subplot()
            draw(axes, *arguments, **keywords)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(loc="upper left", bbox_to_anchor=(-0.03, -0.15))
            figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
        return svg.getvalue()

    return picture


def _name(text: str) -> str:
    """Make a user's text fit for a legend, which would hide one that starts with an underscore."""
    printable = "".join(filter(str.isprintable, text)).lstrip("_")
    return printable if len(printable) <= _LONGEST_NAME else f"{printable[:_LONGEST_NAME]}…"


def _unit_square(axes: Axes, across: str, up: str) -> None:
    """Set up axes from 0 to 1, with the diagonal and these labels."""
    axes.plot((0, 1), (0, 1), **_GUIDE)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)


@_as_svg
def roc_curves(axes: Axes, curves: Mapping[str, Scored]) -> None:
    """Draw the ROC curve of each named predictor. A yes-or-no call is one point."""
    _unit_square(axes, "1 − specificity", "Sensitivity")
    for name, scored in curves.items():
        _, sensitivity, specificity = roc.curve(scored.labels, scored.scores, scored.weights)
        label = f"{_name(name)}: AUC {scored.auc().value:.2f}"
        if len(sensitivity) == 3:
            axes.plot(1 - specificity[1], sensitivity[1], "o", label=label)
        else:
            axes.plot(1 - specificity, sensitivity, label=label)


def _error_bars(estimates: Sequence[roc.Estimate]) -> np.ndarray:
    """Return each interval's reach below and above its value, as matplotlib takes them."""
    reach = [(one.value - one.low, one.high - one.value) for one in estimates]
    return np.nan_to_num(reach).clip(0).T


@_as_svg
def calibration(axes: Axes, models: Mapping[str, CalibrationStatistics]) -> None:
    """Draw each model's observed against its predicted risk, by groups of risk."""
    _unit_square(axes, "Predicted", "Observed")
    for name, model in models.items():
        observed = [group.observed for group in model.groups]
        axes.errorbar(
            [group.predicted for group in model.groups],
            [share.value for share in observed],
            _error_bars(observed),
            marker="o",
            markersize=4,
            elinewidth=0.6,
            label=_name(name),
        )


@_as_svg
def decision_curves(axes: Axes, curves: Mapping[str, DecisionCurve]) -> None:
    """Draw each model's net benefit, beside that of acting on all cases and on none."""
    for name, curve in curves.items():
        axes.plot(curve.thresholds, curve.net_benefit, label=_name(name))
    first = next(iter(curves.values()))
    axes.plot(first.thresholds, first.treat_all, color="#888888", label="Act on all")
    axes.axhline(0, color="black", linewidth=0.8, label="Act on none")
    top = max(0.05, *(max(curve.net_benefit) for curve in curves.values()), *first.treat_all)
    axes.set(
        xlabel="Threshold probability",
        ylabel="Net benefit",
        xlim=(0, 1),
        ylim=(-top / 4, 1.1 * top),
    )


@_as_svg
def aucs_by_site(
    axes: Axes, sites: Sequence[str], aucs: Mapping[str, Mapping[str, roc.Estimate]]
) -> None:
    """Draw each AUC with its interval. `aucs` is keyed by predictor, then by site."""
    axes.figure.set_figheight(max(3.5, 0.14 * len(sites) * (len(aucs) + 1)))  # type: ignore[union-attr]
    for place, (name, by_site) in enumerate(aucs.items()):
        shift = 0.6 * ((place + 0.5) / len(aucs) - 0.5)
        estimates = list(by_site.values())
        axes.errorbar(
            [area.value for area in estimates],
            [sites.index(site) + shift for site in by_site],
            xerr=_error_bars(estimates),
            fmt="o",
            markersize=4,
            elinewidth=0.8,
            label=_name(name),
        )
    axes.axvline(0.5, **_GUIDE)
    axes.set_yticks(range(len(sites)), list(map(_name, sites)))
    axes.set(xlabel="AUC", xlim=(None, 1.02), ylim=(len(sites) - 0.5, -0.5))


@_as_svg
def kaplan_meier(
    axes: Axes,
    groups: Mapping[str, tuple[KaplanMeier, KaplanMeier]],
    quantity: str,
    horizon_months: float,
) -> None:
    """Draw each predictor's low-risk and high-risk curve."""
    ticks = np.linspace(0, horizon_months, 5)
    for colour, (name, curves) in zip(cycle(_COLOURS), groups.items()):
        for risk, style, curve in zip(("low", "high"), ("-", "--"), curves, strict=True):
            at_risk = ", ".join(str(curve.still_at_risk(month)) for month in ticks)
            axes.step(
                np.append(0, curve.times),
                np.append(1, curve.survival),
                where="post",
                color=colour,
                linestyle=style,
                label=f"{_name(name)}, {risk} risk (at risk: {at_risk})",
            )
    axes.set(xlabel="Months", ylabel=quantity, xticks=ticks, ylim=(-0.02, 1.02))


@_as_svg
def bars(axes: Axes, values: Mapping[str, float], quantity: str) -> None:
    """Draw a horizontal bar for each named value."""
    axes.figure.set_figheight(0.6 + 0.24 * len(values))  # type: ignore[union-attr]
    colours = [_COLOURS[value < 0] for value in values.values()]
    axes.barh(range(len(values)), list(values.values()), color=colours)
    axes.set_yticks(range(len(values)), list(map(_name, values)))
    axes.set(xlabel=quantity, ylim=(len(values) - 0.5, -0.5))


@_as_svg
def auc_by_feature_count(axes: Axes, curves: Mapping[str, np.ndarray]) -> None:
    """Draw the AUC against the number of features for each search, and ring the best point."""
    for (name, aucs), style in zip(curves.items(), cycle(("-", "-", "-", "-", ":", ":"))):
        axes.plot(np.arange(1, len(aucs) + 1), aucs, linestyle=style, marker=".", label=name)
    best = max(curves.values(), key=np.max)
    axes.plot(best.argmax() + 1, best.max(), "o", markersize=10, color="black", fillstyle="none")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Features", ylabel="Mean AUC over the inner folds")


@_as_svg
def differences(
    axes: Axes, automatic_ml: np.ndarray, reference_ml: np.ndarray, limits: BlandAltman
) -> None:
    """Draw the Bland-Altman plot of automatic against reference volumes."""
    axes.plot((automatic_ml + reference_ml) / 2, automatic_ml - reference_ml, "o", markersize=3.5)
    axes.axhline(limits.bias, color="black", linewidth=0.8)
    for limit in filter(np.isfinite, (limits.low, limits.high)):
        axes.axhline(limit, **_GUIDE)
    axes.set(xlabel="Mean of both, mL", ylabel="Automatic − reference, mL")


@_as_svg
def scatter(axes: Axes, points: np.ndarray, sites: Sequence[str], labels: np.ndarray) -> None:
    """Draw the cases in two dimensions, coloured by site. Positive cases are filled."""
    for colour, site in zip(cycle(_COLOURS), sorted(set(sites))):
        for label, fill in enumerate(("none", "full")):
            inside = (np.array(sites) == site) & (labels == label)
            name = _name(site) if label else None
            axes.plot(
                *points[inside].T, "o", markersize=4, color=colour, fillstyle=fill, label=name
            )
    axes.set(xticks=(), yticks=(), xlabel="Filled: positive. Open: negative.")
