"""Learning curves as a picture: a line for each group of runs, with a band over its seeds."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ..errors import UserError
from ..files import whole
from . import table

_POINTS = 500
_MOST_PANELS = 16


class Curve(NamedTuple):
    frames: np.ndarray
    returns: np.ndarray


class Band(NamedTuple):
    frames: np.ndarray
    mean: np.ndarray
    spread: np.ndarray  # the standard deviation between seeds
    whole: np.ndarray  # whether every seed has a figure there


def curves_in(path: Path) -> dict[str, Curve]:
    """Each behavior's mean return by its frames, from a progress.csv."""
    header, rows = table.read(path)
    if not {"behavior", "frames", "return_mean"} <= {*header}:
        raise UserError(
            f"{path} has no columns behavior, frames and return_mean. "
            "Save it as UTF-8, with commas between the cells."
        )
    points: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        point = table.number(row["frames"]), table.number(row["return_mean"])
        if all(map(math.isfinite, point)):
            points.setdefault(table.behavior_of(row), []).append(point)
    return {behavior: Curve(*np.array(sorted(each)).T) for behavior, each in points.items()}


def band(curves: Sequence[Curve]) -> Band:
    """Each point is over the seeds that have got so far."""
    first, last = max(it.frames[0] for it in curves), max(it.frames[-1] for it in curves)
    frames = np.linspace(first, last, _POINTS)
    returns = np.array([np.interp(frames, *curve, right=np.nan) for curve in curves])
    seeds, mean = np.isfinite(returns).sum(0), np.nanmean(returns, 0)
    spread = np.sqrt(np.nansum((returns - mean) ** 2, 0) / np.maximum(seeds - 1, 1))
    return Band(frames, mean, spread, seeds == len(curves))


def draw(groups: Mapping[str, Sequence[Mapping[str, Curve]]], columns: int = 1) -> Figure:
    """`groups` has, under each label, each seed's curves. Each behavior gets a panel."""
    runs = [run for seeds in groups.values() for run in seeds]
    behaviors = [*dict.fromkeys(name for run in runs for name in run)]
    if len(behaviors) > _MOST_PANELS:
        raise UserError(f"These runs have over {_MOST_PANELS} behaviors. Plot fewer at a time.")
    columns = min(columns, len(behaviors))
    rows = math.ceil(len(behaviors) / columns)
    figure = Figure(figsize=(4 + 4 * columns, 4.5 * rows), dpi=130, layout="constrained")
    for place, behavior in enumerate(behaviors, 1):
        axes = figure.add_subplot(rows, columns, place)
        lines = {
            label: [run[behavior] for run in seeds if behavior in run]
            for label, seeds in groups.items()
        }
        _draw_panel(axes, behavior, lines)
    return figure


def write(figure: Figure, path: Path) -> None:
    with whole(path) as file:
        figure.savefig(file, format="png")


def _draw_panel(axes: Axes, behavior: str, groups: Mapping[str, Sequence[Curve]]) -> None:
    lines, labels = [], []
    for number, (label, curves) in enumerate(groups.items()):
        if curves:
            (frames, mean, spread, whole), color = band(curves), f"C{number}"
            marker = "o" * int(frames[0] == frames[-1])
            lines += axes.plot(frames[whole], mean[whole], color=color, marker=marker)
            axes.plot(frames[~whole], mean[~whole], color=color, marker=marker, linestyle="--")
            axes.fill_between(frames, mean - spread, mean + spread, color=color, alpha=0.2, lw=0)
            labels.append(f"{label} ({len(curves)} seeds)" if len(curves) > 1 else label)
    for text in axes.legend(lines, ["."] * len(lines), frameon=False).get_texts():
        text.set(text=labels.pop(0), parse_math=False)  # $ and a leading _ would mean something
    axes.set_title("" if behavior == "agent" else behavior, parse_math=False)
    axes.set(xlabel="Frames", ylabel="Mean return of the last 100 episodes", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
