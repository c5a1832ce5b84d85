"""The scores that a command prints, as text and as JSON."""

import json
import statistics
from collections.abc import Callable
from typing import Any

from ..checkpoint.run_folder import RunFolder
from ..fit import Result
from ..training.episodes import mean_or_none

Output = Callable[[str], None]  # prints a line of results
Summary = dict[str, Any]  # what --json prints
SUMMARY = ("frames", "seconds", "episodes", "return_mean", "return_std", "length_mean")


def summary(result: Result) -> Summary:
    return {name: getattr(result, name) for name in SUMMARY}


def training(result: Result, output: Output, as_json: bool) -> None:
    if as_json:
        output(json.dumps(summary(result)))


def seeds(results: dict[RunFolder, Summary], output: Output, as_json: bool) -> None:
    def values_of(metric: str) -> list[float]:
        return [result[metric] for result in results.values() if result[metric] is not None]

    for folder, result in results.items():
        score = "-" if result["return_mean"] is None else f"{result['return_mean']:.2f}"
        frames = f"{result['frames']:,} frames"
        output(f"{folder.path.name}: return {score}, {frames}, {folder.checkpoint()}")
    returns = values_of("return_mean")
    mean, std = mean_or_none(returns), statistics.stdev(returns) if len(returns) > 1 else None
    if std is not None:
        span = f"from {min(returns):.2f} to {max(returns):.2f}"
        output(f"{len(returns)} seeds: return {mean:.2f} +- {std:.2f}, {span}")
    if as_json:
        totals = {
            "frames": sum(values_of("frames")),
            "seconds": max(values_of("seconds")),
            "episodes": sum(values_of("episodes")),
            "return_mean": mean,
            "return_std": std,
            "length_mean": mean_or_none(values_of("length_mean")),
            "seeds": {folder.path.name: result for folder, result in results.items()},
        }
        output(json.dumps(totals))
