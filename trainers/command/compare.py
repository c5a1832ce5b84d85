"""--compare: a table and a plot of the final scores of runs and seed groups."""

import json
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..checkpoint.run_folder import RunFolder
from ..config import yaml_file
from ..config.run_settings import BUDGETS
from ..contract import is_unnamed, without_team
from ..reports import bootstrap, plot
from ..reports.bootstrap import Estimate
from ..reports.curves import Curve
from ..reports.progress_csv import number
from .flags import Flags
from .plot import Group, curves_by_label, image_path, read_groups

_ENOUGH_SEEDS = 10  # for a percentile interval to cover about as often as it claims
_NEARLY = 0.9  # of a budget; the last row may come a little before the end of a run
# A score means something else if one of these differs.
_TASK = ("env", "scene", "env_kwargs", "max_steps", "action_repeat", "environment_parameters")


@dataclass(frozen=True)
class _Seed:
    folder: RunFolder
    curves: Mapping[str, Curve]
    config: Mapping[str, Any]  # with values as text; empty if only the metrics were copied

    @property
    def score(self) -> float:
        scores = [curve.score for curve in self.curves.values()]
        return statistics.fmean(score.returns[-1] for score in scores if score)

    @property
    def sources(self) -> set[str]:
        scored = [curve for curve in self.curves.values() if curve.score]
        return {"evaluation" if curve.evaluation else "training" for curve in scored}

    def total(self, counter: str) -> float:
        counts = [_count(curve, counter) for curve in self.curves.values()]
        return max(counts) if counter == "seconds" else sum(counts)

    def task(self) -> dict[str, Any]:
        task = {key: self.config.get(key) or None for key in _TASK}
        task["action_repeat"] = task["action_repeat"] or "1"
        is_unity = "time_scale" in self.config
        task["sample"] = str(self.config.get("sample") or is_unity).lower()
        return task if self.config else {}

    def is_unfinished(self) -> bool:
        """Whether it has a budget, and has reached neither that nor another reason to stop."""
        target = number(str(self.config.get("target_score")))
        ends_evaluated = all(each.last_row.get("eval_return_mean") for each in self.curves.values())
        if self.score >= target or ("patience" in self.config and ends_evaluated):
            return False
        limits = {counter: _positive(self.config, counter) for counter in BUDGETS}
        spent = {name: self.total(name) / limit for name, limit in limits.items() if limit}
        own = {name: limit for name in self.curves if (limit := self._own_budget(name))}
        if own:
            spent["own"] = min(_count(self.curves[name], "frames") / own[name] for name in own)
        return bool(spent) and all(
            fraction < (_NEARLY if name == "seconds" or len(self.curves) > 1 else 1)
            for name, fraction in spent.items()
        )

    def has_lessons(self) -> bool:
        parameters = self.config.get("environment_parameters")
        values = parameters.values() if isinstance(parameters, dict) else ()
        return any(isinstance(value, dict) and "curriculum" in value for value in values)

    def is_incomplete(self) -> bool:
        return any(_count(curve, "eval_incomplete") for curve in self.curves.values())

    def has_old_evaluation(self) -> bool:
        return any(
            curve.evaluation.steps[-1] < _NEARLY * _count(curve, curve.unit)
            for curve in self.curves.values()
            if curve.evaluation
        )

    def _own_budget(self, behavior: str) -> float:
        if not isinstance(sections := self.config.get("behaviors"), dict):
            return 0
        section = (
            sections.get(behavior) or sections.get(without_team(behavior)) or sections.get("*")
        )
        return _positive(section, "frames") if isinstance(section, dict) else 0


@dataclass(frozen=True)
class _Row:
    name: str
    seeds: list[_Seed]  # those that have a score
    unscored: int
    mean: Estimate
    iqm: Estimate

    @classmethod
    def of(cls, group: Group) -> "_Row":
        seeds = [_Seed(run, curves, _config(run)) for run, curves in group.seeds.items()]
        scored = [seed for seed in seeds if seed.sources]
        planned = int(_positive(_config(group.folders[0]), "models"))
        scores = [seed.score for seed in scored]
        mean = bootstrap.estimate(bootstrap.mean, scores)
        iqm = bootstrap.estimate(bootstrap.interquartile_mean, scores)
        return cls(group.label, scored, max(len(seeds), planned) - len(scored), mean, iqm)

    @property
    def scores(self) -> list[float]:
        return [seed.score for seed in self.seeds]

    def as_data(self) -> dict[str, Any]:
        sources = {source for seed in self.seeds for source in seed.sources}
        places = (seed.config.get("scene") or seed.config.get("env") for seed in self.seeds)
        return {
            "name": self.name,
            "env": ", ".join(dict.fromkeys(str(place) for place in places if place)) or None,
            "seeds": len(self.seeds),
            "frames": round(statistics.fmean(seed.total("frames") for seed in self.seeds)),
            "source": sources.pop() if len(sources) == 1 else "mixed",
            "mean": self.mean.value,
            "mean_interval": self.mean.interval,
            "iqm": self.iqm.value,
            "iqm_interval": self.iqm.interval,
            "scores": self.scores,
        }


def run(flags: Flags, output: Callable[[str], None]) -> None:
    groups = read_groups(flags)
    rows = [*map(_Row.of, groups)]
    data, notes = [row.as_data() for row in rows], [*_task_notes(rows), *_seed_notes(rows)]
    output(_table(data))
    for note in notes:
        output(f"Note: {_printable(note)}")
    estimates = {"Mean": [row.mean for row in rows], "IQM": [row.iqm for row in rows]}
    scores, path = [row.scores for row in rows], image_path(flags, groups, "comparison", "compare-")
    plot.write(plot.draw_comparison(curves_by_label(groups), scores, estimates, notes), path)
    output(f"Plot: {path}")
    if flags.json:
        output(json.dumps({"runs": data, "notes": notes, "plot": str(path)}))


def _task_notes(rows: Sequence[_Row]) -> Iterator[str]:
    """The reasons why the scores may not measure the same thing."""
    seeds = [seed for row in rows for seed in row.seeds]
    tasks = [task for seed in seeds if (task := seed.task())]
    differing = [key for task in tasks for key in task if task[key] != tasks[0][key]]
    if len({frozenset(map(without_team, seed.curves)) for seed in seeds}) > 1:
        differing.append("their behaviors")
    if differing:
        yield (
            f"The runs differ in {', '.join(dict.fromkeys(differing))}, so their scores are of "
            "different tasks and cannot be ranked."
        )
    if len(tasks) < len(seeds):
        yield "Some runs have no config.yaml, so their environments and budgets were not checked."
    if len(rows) > 1 and any(is_unnamed(task["env"]) for task in tasks):
        yield "Some environments were made in Python, so the runs may be of different tasks."
    if any(seed.has_lessons() for seed in seeds):
        yield "A score is of the lesson that its run reached. Compare the lessons in TensorBoard."
    if trained := _names(rows, lambda row: any("training" in seed.sources for seed in row.seeds)):
        yield f"The training score stands in where there is no evaluation: {trained}."
        if any("evaluation" in seed.sources for seed in seeds):
            yield "Evaluations and training scores are mixed. The latter include exploration."
    if any(curve.last_row.get("elo") for seed in seeds for curve in seed.curves.values()):
        yield "In self-play each run has its own opponents, so returns do not rank the runs."
    frames = [seed.total("frames") for seed in seeds]
    unit = "frames" if any(frames) else "updates"
    steps = [seed.total(unit) for seed in seeds]
    if min(steps) < 0.95 * max(steps):
        yield f"The budgets differ, from {min(steps):,.0f} to {max(steps):,.0f} {unit} a seed."


def _seed_notes(rows: Sequence[_Row]) -> Iterator[str]:
    """The reasons why a row's numbers may be less certain than they look."""
    for row in rows:
        if row.unscored:
            total = row.unscored + len(row.seeds)
            yield f"Left out, with no score yet: {row.unscored} of the {total} seeds of {row.name}."
    seeds = [seed for row in rows for seed in row.seeds]
    if unfinished := [str(seed.folder.path) for seed in seeds if seed.is_unfinished()]:
        yield f"Unfinished, and counted with the latest score: {', '.join(unfinished)}."
    if old := [str(seed.folder.path) for seed in seeds if seed.has_old_evaluation()]:
        yield f"Trained further since the evaluation that is counted: {', '.join(old)}."
    if cut := [str(seed.folder.path) for seed in seeds if seed.is_incomplete()]:
        yield f"Episodes were cut short, and count with their return so far: {', '.join(cut)}."
    if single := _names(rows, lambda row: len(row.seeds) == 1):
        yield f"One seed gives no interval over seeds: {single}. Train several with -m."
    if few := _names(rows, lambda row: 1 < len(row.seeds) < _ENOUGH_SEEDS):
        yield f"With fewer than {_ENOUGH_SEEDS} seeds, the intervals are too narrow: {few}."
    if tied := _names(rows, lambda row: len(row.seeds) > 1 and len({*row.scores}) == 1):
        yield f"Every seed has the same score, so the interval hides any rarer outcome: {tied}."


def _names(rows: Sequence[_Row], condition: Callable[[_Row], bool]) -> str:
    return "; ".join(row.name for row in rows if condition(row))


def _table(data: Sequence[Mapping[str, Any]]) -> str:
    largest = max(abs(score) for row in data for score in row["scores"]) or 1
    decimals = max(2, 2 - math.floor(math.log10(largest)))  # for at least three digits

    def estimate(row: Mapping[str, Any], key: str) -> tuple[str, str]:
        ends = [f"{end:.{decimals}f}" for end in row[f"{key}_interval"] or ()]
        return f"{row[key]:.{decimals}f}", " to ".join(ends) or "none"

    interval = "95% interval"
    lines = [("Run", "Environment", "Score", "Seeds", "Frames", "Mean", interval, "IQM", interval)]
    for row in data:
        name, env = _printable(row["name"]), _printable(row["env"] or "unknown")
        counts = str(row["seeds"]), f"{row['frames']:,}"
        numbers = *counts, *estimate(row, "mean"), *estimate(row, "iqm")
        lines.append((name, env, row["source"], *numbers))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([*map(str.ljust, line[:3], widths), *map(str.rjust, line[3:], widths[3:])])
        for line in lines
    )


def _printable(text: str) -> str:
    """With line breaks and a terminal's control characters written as escapes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _config(folder: RunFolder) -> Mapping[str, Any]:
    return yaml_file.read(folder.config) if folder.config.exists() else {}


def _positive(values: Mapping[str, Any], name: str) -> float:
    """0 if it is missing, or is not a positive number."""
    return value if 0 < (value := number(str(values.get(name)))) < math.inf else 0


def _count(curve: Curve, counter: str) -> float:
    return _positive(curve.last_row, counter)
