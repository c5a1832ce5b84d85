"""Learning curves: a line for each group of runs, with a band over its seeds."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from ..files import atomic_writer
from . import metrics_log
from .progress_csv import number

_POINTS = 500
_MAX_LARGE_PANELS = 16
_Y_LABEL = "Mean return of the last 100 episodes"


class Curve(NamedTuple):
    frames: np.ndarray
    returns: np.ndarray


Panel = Mapping[str, Sequence[Curve]]  # one behavior's curves: each seed's, under each label


class Band(NamedTuple):
    frames: np.ndarray
    mean: np.ndarray
    std: np.ndarray  # between seeds
    complete: np.ndarray  # whether every seed has a value there


def curves_in(folder: Path) -> dict[str, Curve]:
    """The learning curve of each behavior in a run."""
    points: dict[str, list[tuple[float, float]]] = {}
    for row in metrics_log.read(folder, ("behavior", "frames", "return_mean")):
        point = number(row.get("frames", "")), number(row.get("return_mean", ""))
        if all(map(math.isfinite, point)):
            points.setdefault(row["behavior"], []).append(point)
    return {behavior: Curve(*np.array(sorted(curve)).T) for behavior, curve in points.items()}


def band(curves: Sequence[Curve]) -> Band:
    """The mean and standard deviation at each point, over the seeds that have reached it."""
    first = max(curve.frames[0] for curve in curves)
    frames = np.linspace(first, max(curve.frames[-1] for curve in curves), _POINTS)
    returns = np.array([np.interp(frames, *curve, right=np.nan) for curve in curves])
    seeds, mean = np.isfinite(returns).sum(0), np.nanmean(returns, 0)
    std = np.sqrt(np.nansum((returns - mean) ** 2, 0) / np.maximum(seeds - 1, 1))
    return Band(frames, mean, std, seeds == len(curves))


def draw(groups: Mapping[str, Sequence[Mapping[str, Curve]]], columns: int = 1) -> Figure:
    """`groups` has, under each label, each seed's curves. Each behavior gets a panel."""
    panels: dict[str, dict[str, list[Curve]]] = {}
    for label, seeds in groups.items():
        for run in seeds:
            for behavior, curve in run.items():
                panels.setdefault(behavior, {name: [] for name in groups})[label].append(curve)
    return _small_panels(panels) if len(panels) > _MAX_LARGE_PANELS else _panels(panels, columns)


def write(figure: Figure, path: Path) -> None:
    with atomic_writer(path) as file:
        figure.savefig(file, format="png")


def _panels(panels: Mapping[str, Panel], columns: int) -> Figure:
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4 + 4 * columns, 4.5 * rows), dpi=130, layout="constrained")
    for index, (behavior, panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index, xlabel="Frames", ylabel=_Y_LABEL)
        _add_legend(axes, _draw_panel(axes, behavior, panel))
    return figure


def _small_panels(panels: Mapping[str, Panel]) -> Figure:
    """A grid with one legend. Its spacing is fixed, since fitting hundreds would take minutes."""
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    width, height = 2.4 * columns + 1.2, 1.8 * rows + 1.6  # inches
    figure = Figure(figsize=(width, height), dpi=90)
    margins = {"left": 1 / width, "bottom": 0.8 / height, "top": 1 - 0.9 / height}
    grid = figure.add_gridspec(rows, columns, right=1 - 0.2 / width, **margins)
    grid.update(wspace=0.3, hspace=0.55)
    lines: dict[str, Line2D] = {}
    for index, (behavior, panel) in enumerate(panels.items()):
        axes = figure.add_subplot(grid[index])
        axes.locator_params(nbins=2)
        lines |= _draw_panel(axes, behavior, panel)
    figure.supxlabel("Frames", y=0.1 / height)
    figure.supylabel(_Y_LABEL, x=0.1 / width)
    _add_legend(figure, lines, loc="upper center", ncols=4)
    return figure


def _draw_panel(axes: Axes, behavior: str, panel: Panel) -> dict[str, Line2D]:
    """Draw one behavior's curves, and return the lines by label."""
    lines = {}
    for index, (label, curves) in enumerate(panel.items()):
        if curves:
            (frames, mean, std, complete), color = band(curves), f"C{index}"
            marker = "o" if frames[0] == frames[-1] else ""
            (line,) = axes.plot(frames[complete], mean[complete], color=color, marker=marker)
            axes.plot(frames[~complete], mean[~complete], color=color, marker=marker, ls="--")
            axes.fill_between(frames, mean - std, mean + std, color=color, alpha=0.2, lw=0)
            lines[f"{label} ({len(curves)} seeds)" if len(curves) > 1 else label] = line
    axes.set_title("" if behavior == "agent" else behavior, y=1, parse_math=False)
    axes.set_xlim(0, None)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return lines


def _add_legend(owner: Axes | Figure, lines: Mapping[str, Line2D], **options: Any) -> None:
    legend = owner.legend(lines.values(), ["."] * len(lines), frameon=False, **options)
    for text, label in zip(legend.get_texts(), lines, strict=True):
        text.set(text=label, parse_math=False)  # matplotlib treats $ and a leading _ specially
