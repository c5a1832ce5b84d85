"""The scores that a command prints, as text and as JSON."""

import json
import math
import statistics
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..checkpoint.run_folder import RunFolder
from ..fit import Result
from ..training.scores.summary import EVALUATION, Scores, mean_or_none

Output = Callable[[str], None]  # prints a line of results
Summary = dict[str, Any]  # what --json prints
_MEANS = ["return_mean", "length_mean", "success_rate", "group_return_mean", "elo", "incomplete"]
_MEANS += ["ended_early"]
_SCORES = [*_MEANS, "return_std", "return_min"]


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
        score += f" ({result['incomplete']:.0%} incomplete)" if result["incomplete"] else ""
        output(f"{folder.path.name}: {label} {score}, {frames}, {folder.checkpoint()}")
    group(results, output, as_json)


def group(results: Mapping[RunFolder, Summary], output: Output, as_json: bool) -> None:
    each = [*results.values()]
    pooled, returns = _pooled(each), _values(each, "return_mean")
    if (std := pooled["return_std"]) is not None:
        span = f"from {min(returns):.2f} to {max(returns):.2f}"
        output(f"{len(returns)} seeds: return {pooled['return_mean']:.2f} +- {std:.2f}, {span}")
    if as_json:
        infos, behaviors = _values(each, "info"), _values(each, "behaviors")
        sources = {result["source"] for result in each}
        totals = {
            "frames": sum(_values(each, "frames")),
            "seconds": max(_values(each, "seconds"), default=None),
            **pooled,
            "train_return_mean": mean_or_none(_values(each, "train_return_mean")),
            "source": sources.pop() if len(sources) == 1 else "mixed",
            "info": {name: mean_or_none(_values(infos, name)) for name in ChainMap(*infos)},
            "behaviors": {name: _pooled(_values(behaviors, name)) for name in ChainMap(*behaviors)},
            "seeds": {folder.path.name: result for folder, result in results.items()},
        }
        output(json.dumps(totals))


def _pooled(seeds: Sequence[Summary]) -> Summary:
    """A group's standard deviation is between its seeds."""
    returns = _values(seeds, "return_mean")
    return {
        "episodes": sum(_values(seeds, "episodes")),
        **{name: mean_or_none(_values(seeds, name)) for name in _MEANS},
        "return_std": statistics.stdev(returns) if len(returns) > 1 else None,
        "return_min": min(_values(seeds, "return_min"), default=None),
    }


def _values(summaries: Sequence[Summary], name: str) -> list[Any]:
    return [value for summary in summaries if (value := summary.get(name)) is not None]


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
