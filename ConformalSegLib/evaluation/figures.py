"""The evaluation's figures."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from scipy import stats

from ConformalSegLib.evaluation.accuracy import Row, risk_curve
from ConformalSegLib.evaluation.measuring import Measured
from ConformalSegLib.reports import palette
from ConformalSegLib.reports.wording import percent

WIDTH_INCHES = 10
OVERLAY = {"correct": palette.OTHERS, "missed": palette.LOWER, "excess": palette.UPPER}
GUIDE: dict[str, Any] = {"color": "0.4", "linewidth": 1, "linestyle": ":"}


def _panels(rows: int, columns: int, inches_a_row: float) -> tuple[Figure, Any]:
    figure = Figure((WIDTH_INCHES, rows * inches_a_row), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _colour(index: int) -> str:
    return palette.css(palette.LINES[index % len(palette.LINES)])


def bland_altman(cases: Sequence[Measured], names: Sequence[str]) -> Figure:
    columns = min(len(names), 3)
    figure, panels = _panels(math.ceil(len(names) / columns), columns, 3.2)
    phases = np.array([case.case.phase or "" for case in cases])
    true, estimate = np.array([[c.entry.record.true_ml, c.entry.record.volume_ml] for c in cases]).transpose(1, 2, 0)
    for panel, name, errors, means in zip(panels.flat, names, estimate - true, (estimate + true) / 2, strict=False):
        for index, phase in enumerate(np.unique(phases)):
            panel.scatter(
                means[phases == phase], errors[phases == phase], 14, _colour(index), marker="o^s"[index], label=phase
            )
        if not len(errors := errors[np.isfinite(errors)]):
            panel.set_title(f"{name}: no label draws it")
            continue
        bias, reach = errors.mean(), 1.96 * errors.std(ddof=min(len(errors) - 1, 1))
        panel.axhline(bias, color="k", linewidth=1)
        for limit in (bias - reach, bias + reach):
            panel.axhline(limit, **GUIDE)
        title = f"{name}: {bias:+.3g} mL ({bias - reach:+.3g} to {bias + reach:+.3g})"
        panel.set(title=title, xlabel="Mean of the two (mL)", ylabel="Estimate minus label (mL)")
    if any(phases):
        panels[0, 0].legend()
    for panel in panels.flat[len(names) :]:
        panel.set_visible(False)
    return figure


def coverage_and_width(rows: Sequence[Row]) -> Figure:
    """Both are means over the structures and phases."""
    figure, ((left, right),) = _panels(1, 2, 4.2)
    lines: dict[tuple[str, float | None], dict[float, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        lines[row["method"], row["leniency"]][row["confidence"]].append(row)
    methods, leniencies = (list(dict.fromkeys(each)) for each in zip(*lines, strict=True))
    for (method, leniency), points in lines.items():
        if leniency is None:
            look = {
                "color": _colour(methods.index(method)),
                "marker": "o^svD*"[methods.index(method) % 6],
                "label": method,
            }
        else:
            look = {"color": _colour(leniencies.index(leniency)), "label": f"{method}, {percent(leniency)}"}
            look |= {"marker": "x", "linestyle": "--"} if methods.index(method) else {"marker": "o"}
        left.plot(list(points), [np.mean([row["coverage"] for row in each]) for each in points.values()], **look)
        right.plot(list(points), [np.mean([row["width"] for row in each]) for each in points.values()], **look)
    left.axline((0.5, 0.5), slope=1, **GUIDE)
    left.set(xlabel="Nominal confidence", ylabel="Empirical coverage")
    right.set(xlabel="Nominal confidence", ylabel="Interval width (mL)", ylim=(0, None))
    if leniencies != [None]:
        right.set(ylabel="Between lower and upper mask (mL)")
        if any(row["width"] > 0 for row in rows):
            right.set(ylim=(None, None), yscale="symlog" if any(row["width"] <= 0 for row in rows) else "log")
            right.autoscale()
            right.yaxis.set_major_formatter("{x:g}")
    for axis in (left.xaxis, left.yaxis, right.xaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    figure.legend(*left.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def coverage_by_group(rows: Sequence[Row], confidence: float) -> Figure:
    figure, ((panel,),) = _panels(1, 1, 0.9 + 0.27 * len(rows))
    places, patients = np.arange(len(rows)), np.array([row["patients"] for row in rows])
    low, high = np.array(stats.binom.interval(0.95, patients, confidence)) / patients
    panel.hlines(places, low, high, "0.85", linewidth=8)
    panel.axvline(confidence, **GUIDE)
    panel.scatter([row["coverage"] for row in rows], places, color=_colour(0), zorder=3)
    panel.set_yticks(places, [f"{row['column'][:30]}, {row['group'][:30]} (n = {row['patients']})" for row in rows])
    panel.set(xlabel="Coverage of the volume intervals", ylim=(len(rows) - 0.5, -0.5))
    panel.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def doubt_and_error(cases: Sequence[Measured], figures: Row) -> Figure:
    figure, ((counts, ranks), (risk, reliability)) = _panels(2, 2, 3.5)
    dice, quality = np.array([[case.mean_dice, case.quality] for case in cases]).T
    counts.scatter([case.heat_map_ml for case in cases], [case.wrong_ml for case in cases], 14, _colour(0))
    title = f"Pearson r = {figures['pearson_variance_with_error']:.2f}"
    counts.set(title=title, xlabel="Summed variance (mL)", ylabel="Wrongly labelled volume (mL)")
    ranks.scatter(quality, dice, 14, _colour(0))
    title = f"Spearman rho = {figures['spearman_quality_with_dice']:.2f}"
    ranks.set(title=title, xlabel="Quality score", ylabel="Mean Dice")

    kept = np.arange(1, len(cases) + 1) / len(cases)
    risk.plot(kept, risk_curve(1 - dice, quality), color=_colour(0), label=f"by quality score: {figures['aurc']:.3f}")
    risk.plot(kept, risk_curve(1 - dice, dice), "--", color=_colour(1), label=f"best order: {figures['aurc_best']:.3f}")
    risk.axhline(figures["aurc_random"], label=f"random order: {figures['aurc_random']:.3f}", **GUIDE)
    risk.set(title="Area under the risk-coverage curve", xlabel="Share of cases kept", ylabel="1 - Dice of those kept")
    risk.legend()

    points = np.array([[each["probability"], each["true"]] for each in figures["reliability"]])
    reliability.plot(*points.T, "o-", color=_colour(0))
    reliability.axline((0, 0), slope=1, **GUIDE)
    title = f"Reliability; Brier score {figures['brier']:.4f}"
    reliability.set(title=title, xlabel="Predicted probability", ylabel="Share of voxels that are true")
    return figure


def overlays(case: Measured, names: Sequence[str]) -> Figure:
    """A row for each structure."""
    figure, panels = _panels(len(case.pictures), 4, 2.6)
    for panel in panels.flat:
        panel.axis("off")
    for row, picture, name in zip(panels, case.pictures, names, strict=False):
        grey, truth = np.repeat(picture.grey[..., None] * 0.85, 3, -1), picture.truth
        for panel, (title, mask) in zip(row, picture.masks.items(), strict=False):
            shown = grey.copy()
            for where, colour in zip((truth & mask, truth & ~mask, mask & ~truth), OVERLAY.values(), strict=True):
                shown[where] = 0.25 * grey[where] + 0.75 * np.array(colour)
            panel.imshow(shown.astype(np.uint8), aspect=picture.aspect, interpolation="nearest")
            panel.set_title(f"{name} {title.lower()}, slice {picture.slice_number}", fontsize=9)
        if case.quality is not None:
            panel = row[len(picture.masks)]
            panel.imshow(np.sqrt(picture.doubt.clip(0), dtype=float), "inferno", vmin=0, aspect=picture.aspect)
            panel.set_title("Uncertainty", fontsize=9)
    handles = [Patch(color=palette.css(colour), label=title) for title, colour in OVERLAY.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure
