"""The scores that a command prints, as text and as JSON."""

import json
import math
import statistics
from collections.abc import Callable, Mapping
from typing import Any

from ..checkpoint.run_folder import RunFolder
from ..fit import Result
from ..training.scores.summary import EVALUATION, Scores, mean_or_none

Output = Callable[[str], None]  # prints a line of results
Summary = dict[str, Any]  # what --json prints
_MEANS = ["return_mean", "length_mean", "success_rate", "group_return_mean", "elo", "incomplete"]
_SCORES = [*_MEANS, "return_std", "return_min", "ended_early"]


def summary(result: Result) -> Summary:
    totals = {"frames": result.frames, "seconds": result.seconds, "episodes": result.episodes}
    return totals | _scores(result.scores) | {"train_return_mean": result.train_return_mean}


def test_summary(scores: Scores | None, training: Scores | None, seconds: float | None) -> Summary:
    frames, episodes = (scores.frames, scores.episodes) if scores else (None, None)
    totals = {"frames": frames, "seconds": seconds, "episodes": episodes}
    return totals | _scores(scores) | {"train_return_mean": training and training.return_mean}


def training(result: Result, output: Output, as_json: bool) -> None:
    if scores := result.scores:
        label = "Evaluation" if scores.source == EVALUATION else "Training score"
        for behavior, own in scores.behaviors.items():
            output(f"{label} of {behavior}: {own}")
    if as_json:
        output(json.dumps(summary(result)))


def seeds(results: Mapping[RunFolder, Summary], output: Output, as_json: bool) -> None:
    """Report the training of each seed, and then the group."""
    for folder, result in results.items():
        score = "-" if result["return_mean"] is None else f"{result['return_mean']:.2f}"
        label = "return" if result["source"] in (EVALUATION, None) else "training return"
        frames = f"{result['frames'] or 0:,} frames"
        output(f"{folder.path.name}: {label} {score}, {frames}, {folder.checkpoint()}")
    group(results, output, as_json)


def group(results: Mapping[RunFolder, Summary], output: Output, as_json: bool) -> None:
    """A group's standard deviation is between its seeds."""

    def values_of(metric: str) -> list[float]:
        return [result[metric] for result in results.values() if result[metric] is not None]

    returns = values_of("return_mean")
    std = statistics.stdev(returns) if len(returns) > 1 else None
    if std is not None:
        mean, span = statistics.fmean(returns), f"from {min(returns):.2f} to {max(returns):.2f}"
        output(f"{len(returns)} seeds: return {mean:.2f} +- {std:.2f}, {span}")
    if as_json:
        infos = [result["info"] for result in results.values()]
        sources = {result["source"] for result in results.values()}
        totals = {
            "frames": sum(values_of("frames")),
            "seconds": max(values_of("seconds"), default=None),
            "episodes": sum(values_of("episodes")),
            **{name: mean_or_none(values_of(name)) for name in (*_MEANS, "train_return_mean")},
            "return_std": std,
            "source": sources.pop() if len(sources) == 1 else "mixed",
            "info": {
                name: mean_or_none([info[name] for info in infos if name in info])
                for name in dict.fromkeys(name for info in infos for name in info)
            },
            "seeds": {folder.path.name: result for folder, result in results.items()},
        }
        output(json.dumps(totals))


def _scores(scores: Scores | None) -> Summary:
    def numbers(own: Scores | None) -> Summary:
        return {name: getattr(own, name) if own else None for name in _SCORES}

    behaviors = scores.behaviors if scores else {}
    return numbers(scores) | {
        "source": scores.source if scores else None,
        "info": {k: v for k, v in (scores.info if scores else {}).items() if math.isfinite(v)},
        "behaviors": {
            name: numbers(own) | {"episodes": own.episodes} for name, own in behaviors.items()
        },
    }
