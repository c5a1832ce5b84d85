"""A run's learning curves, read from its metrics, and their average over seeds."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import Cells, metrics_log
from .progress_csv import number

_MAX_POINTS = 500
_SAME_END = 0.98  # a run stops at the end of an update, so seeds of one budget end a little apart


class Series(NamedTuple):
    steps: np.ndarray
    returns: np.ndarray


class Curve(NamedTuple):
    """One behavior's scores in one run."""

    training: Series | None
    evaluation: Series | None
    unit: str  # of the steps: "frames", or "updates" in an offline run
    last_row: Cells

    @property
    def score(self) -> Series | None:
        return self.evaluation or self.training


class Band(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    std: np.ndarray  # between seeds
    complete: np.ndarray  # whether every seed has a value there


def curves_in(folder: Path) -> dict[str, Curve]:
    """The learning curve of each behavior in a run."""
    points: dict[str, list[list[float]]] = {}
    last_rows: dict[str, Cells] = {}
    for row in metrics_log.read(folder, ("behavior", "frames", "return_mean")):
        columns = "frames", "updates", "return_mean", "eval_return_mean"
        points.setdefault(row["behavior"], []).append([number(row.get(key, "")) for key in columns])
        last_rows[row["behavior"]] = row
    return {name: _curve(np.array(points[name]), row) for name, row in last_rows.items()}


def band(seeds: Sequence[Series]) -> Band:
    """The mean and standard deviation at each step, over the seeds that span it.

    Seeds are not scored at the same steps, so each is interpolated between its own points.
    """
    steps = np.unique(np.concatenate([seed.steps for seed in seeds]))
    if len(steps) > _MAX_POINTS:
        steps = steps[np.linspace(0, len(steps) - 1, _MAX_POINTS).round().astype(int)]
    returns = np.array([np.interp(steps, *seed) for seed in seeds])
    for values, seed in zip(returns, seeds, strict=True):
        values[(steps < _SAME_END * seed.steps[0]) | (_SAME_END * steps > seed.steps[-1])] = (
            math.nan
        )
    counts, mean = np.isfinite(returns).sum(0), np.nanmean(returns, 0)
    std = np.sqrt(np.nansum((returns - mean) ** 2, 0) / np.maximum(counts - 1, 1))
    return Band(steps, mean, std, counts == len(seeds))


def _curve(points: np.ndarray, last_row: Cells) -> Curve:
    frames, updates, training, evaluation = points.T
    steps, unit = (frames, "frames") if frames.any() else (updates, "updates")
    return Curve(_series(steps, training), _series(steps, evaluation), unit, last_row)


def _series(steps: np.ndarray, returns: np.ndarray) -> Series | None:
    order = np.argsort(steps, kind="stable")
    known = order[(np.isfinite(steps) & np.isfinite(returns))[order]]
    return Series(steps[known], returns[known]) if len(known) else None
