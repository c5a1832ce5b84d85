"""Plots of groups of runs: their learning curves, and the intervals of their final scores."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from ..files import atomic_writer
from .bootstrap import Estimate
from .curves import Curve as Curve
from .curves import Series, band
from .curves import curves_in as curves_in

_MAX_LARGE_PANELS, _MAX_COMPARED_PANELS = 16, 4
_MAX_LABEL = 64  # characters
_MAX_MARKERS = 40
_EVALUATION: dict[str, Any] = {"marker": "o", "markersize": 4}
_BEHIND: dict[str, Any] = {"alpha": 0.35, "linewidth": 1, "zorder": 1}

Groups = Mapping[str, Sequence[Mapping[str, Curve]]]  # under each label, each seed's curves
Panel = Mapping[str, Sequence[Curve]]  # one behavior's curves: each seed's, under each label
Panels = Mapping[tuple[str, str], Panel]  # by behavior, and by the unit of the x-axis


def draw(groups: Groups, columns: int = 1) -> Figure:
    """A panel for each behavior, with a line for each group and a band over its seeds."""
    panels = _by_behavior(groups)
    if len(panels) > _MAX_LARGE_PANELS:
        return _small_panels(panels)
    columns = min(columns, len(panels))
    size = 4 + 4 * columns, 4.5 * math.ceil(len(panels) / columns)
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    _large_panels(figure, panels, columns)
    return figure


def draw_comparison(
    groups: Groups,
    scores: Sequence[Sequence[float]],
    estimates: Mapping[str, Sequence[Estimate]],
    notes: Sequence[str],
) -> Figure:
    """The curves, and beside them each group's final `scores` and its estimate of each kind."""
    panels = _by_behavior(groups)
    if len(panels) > _MAX_COMPARED_PANELS:
        notes = [*notes, f"These are {_MAX_COMPARED_PANELS} of {len(panels)} behaviors' curves."]
        panels = dict([*panels.items()][:_MAX_COMPARED_PANELS])
    lines = [line for note in notes for line in textwrap.wrap(note, 190, max_lines=2)]
    height = max(4.5, 3 * len(panels), 0.5 * len(groups)) + 0.16 * len(lines)
    figure = Figure(figsize=(13, height), dpi=130, layout="constrained")
    grid = figure.add_gridspec(1, 2)
    _large_panels(figure.add_subfigure(grid[0]), panels, 1)
    side = figure.add_subfigure(grid[1])
    side.supxlabel("Final score: each seed, and the 95% bootstrap interval", size="medium")
    row = side.subplots(1, len(estimates), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, column) in zip(row, estimates.items(), strict=True):
        _draw_intervals(axes, title, scores, column)
    labels = [textwrap.fill(_shortened(label), 22) for label in groups]
    row[0].set_yticks(range(len(groups)), labels, parse_math=False)
    row[0].set_ylim(len(groups) - 0.5, -0.5)
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", size=8, parse_math=False)
    return figure


def write(figure: Figure, path: Path) -> None:
    with atomic_writer(path) as file:
        figure.savefig(file, format="png")


def _by_behavior(groups: Groups) -> Panels:
    panels: dict[tuple[str, str], dict[str, list[Curve]]] = {}
    for label, seeds in groups.items():
        for behavior, curve in (item for run in seeds for item in run.items()):
            if curve.score:
                empty: dict[str, list[Curve]] = {name: [] for name in groups}
                panels.setdefault((behavior, curve.unit), empty)[label].append(curve)
    return panels


def _large_panels(figure: Figure | SubFigure, panels: Panels, columns: int) -> None:
    rows = math.ceil(len(panels) / columns)
    for index, ((behavior, unit), panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set(xlabel=unit.capitalize(), ylabel=_y_label([panel]))
        _add_legend(axes, _draw_panel(axes, behavior, panel) | _line_styles([panel]))


def _small_panels(panels: Panels) -> Figure:
    """A grid with one legend. Its spacing is fixed, since fitting hundreds would take minutes."""
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    width, height = 2.4 * columns + 1.2, 1.8 * rows + 1.6  # inches
    figure = Figure(figsize=(width, height), dpi=90)
    margins = {"left": 1 / width, "bottom": 0.8 / height, "top": 1 - 0.9 / height}
    grid = figure.add_gridspec(rows, columns, right=1 - 0.2 / width, **margins)
    grid.update(wspace=0.3, hspace=0.55)
    lines: dict[str, Line2D] = {}
    units = sorted({unit for _, unit in panels})
    for index, ((behavior, unit), panel) in enumerate(panels.items()):
        axes = figure.add_subplot(grid[index])
        axes.locator_params(nbins=2)
        lines |= _draw_panel(axes, behavior if len(units) == 1 else f"{behavior}, {unit}", panel)
    figure.supxlabel(" or ".join(units).capitalize(), y=0.1 / height)
    figure.supylabel(_y_label([*panels.values()]), x=0.1 / width)
    _add_legend(figure, lines | _line_styles([*panels.values()]), loc="upper center", ncols=4)
    return figure


def _draw_panel(axes: Axes, behavior: str, panel: Panel) -> dict[str, Line2D]:
    """Draw one behavior's curves, and return the main lines by label."""
    lines = {}
    for index, (label, curves) in enumerate(panel.items()):
        if not curves:
            continue
        training = [curve.training for curve in curves if curve.training]
        evaluations = [curve.evaluation for curve in curves if curve.evaluation]
        line = _draw_band(axes, evaluations or training, f"C{index}", bool(evaluations))
        if evaluations and training:
            axes.plot(*band(training)[:2], color=f"C{index}", **_BEHIND)
        details = [f"{len(curves)} seeds"] if len(curves) > 1 else []
        if 0 < len(evaluations) < len(curves):
            details.append(f"{len(evaluations)} evaluated")
        elif not evaluations and any(curve.evaluation for curve in _curves([panel])):
            details.append("training score")
        lines[f"{label} ({', '.join(details)})" if details else label] = line
    axes.set_title("" if behavior == "agent" else behavior, y=1, parse_math=False)
    axes.set_xlim(0, None)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return lines


def _draw_band(axes: Axes, seeds: Sequence[Series], color: str, is_evaluation: bool) -> Line2D:
    """The line is dashed where some seeds have no score. Markers show how often there is one."""
    steps, mean, std, complete = band(seeds)
    count = min(max(len(seed.steps) for seed in seeds), _MAX_MARKERS)
    marked = np.zeros(len(steps), bool)
    marked[np.linspace(len(steps) - 1, 0, count).round().astype(int)] = True
    style = _EVALUATION if is_evaluation or count == 1 else {}
    (line,) = axes.plot(
        steps[complete], mean[complete], color=color, markevery=marked[complete], **style
    )
    if not complete.all():
        axes.plot(steps, mean, color=color, ls="--", lw=1, markevery=marked, **style)
    axes.fill_between(steps, mean - std, mean + std, color=color, alpha=0.2, lw=0)
    return line


def _draw_intervals(
    axes: Axes, title: str, scores: Sequence[Sequence[float]], estimates: Sequence[Estimate]
) -> None:
    for row, (seeds, (value, interval)) in enumerate(zip(scores, estimates, strict=True)):
        if interval:
            axes.plot(
                interval, [row, row], color=f"C{row}", lw=14, alpha=0.5, solid_capstyle="butt"
            )
        axes.plot(seeds, [row] * len(seeds), ".", color=f"C{row}")
        axes.plot(value, row, "k|", markersize=18)
    axes.set_title(title)
    axes.locator_params("x", nbins=4)
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def _curves(panels: Sequence[Panel]) -> list[Curve]:
    return [curve for panel in panels for curves in panel.values() for curve in curves]


def _y_label(panels: Sequence[Panel]) -> str:
    if not any(curve.evaluation for curve in _curves(panels)):
        return "Training score (mean return)"
    return "Mean return" if _line_styles(panels) else "Mean return in evaluation"


def _line_styles(panels: Sequence[Panel]) -> dict[str, Line2D]:
    """Legend entries that tell the two kinds of score apart, if both are drawn."""
    curves = _curves(panels)
    if not (any(each.evaluation for each in curves) and any(each.training for each in curves)):
        return {}
    styles = {"Evaluation": _EVALUATION, "Training score": _BEHIND}
    return {label: Line2D([], [], color="0.2", **style) for label, style in styles.items()}


def _shortened(label: str) -> str:
    half = _MAX_LABEL // 2
    return label if len(label) <= _MAX_LABEL else f"{label[:half]}...{label[-half:]}"


def _add_legend(owner: Axes | Figure, lines: Mapping[str, Line2D], **options: Any) -> None:
    options |= {"frameon": False, "fontsize": "small"}
    legend = owner.legend(lines.values(), ["."] * len(lines), **options)
    for text, label in zip(legend.get_texts(), lines, strict=True):
        # matplotlib treats $ and a leading _ specially.
        text.set(text=_shortened(label), parse_math=False)
