"""--tune: starting or resuming a search, and printing what it found."""

import json
import shutil
from dataclasses import replace
from functools import partial

from ..checkpoint.run_folder import RunFolder
from ..cluster import launcher
from ..config.parse import Layer, is_given
from ..config.schema import Config
from ..contract import UserError, interruptible, warn, without_warnings
from ..errors import require_extra
from ..plan import sources
from ..tuning import configs, space
from ..tuning.evaluation import TrialEvaluator
from ..tuning.folder import COMPLETE, SearchFolder, SearchRecord
from . import seeds
from .flags import Flags
from .plan import Plan
from .report import Output

FRESH_SEEDS = 3  # for confirmation, unless -m is given


def prepared(flags: Flags) -> Flags:
    """Make the flags of a new search those of a seed group, as which it is checked."""
    if flags.resume or not flags.tune:
        return flags
    configs.refuse_editor(flags.settings.get("env"))  # or the refusal would be about -m
    if is_given("models", [Layer(flags.assignments)]):
        return flags
    return replace(flags, settings={"models": FRESH_SEEDS, **flags.settings})


def is_search(plan: Plan) -> bool:
    if plan.folder and SearchFolder(plan.folder.path).exists():
        return True
    if plan.folder and (plan.flags.tune or plan.flags.space):
        raise UserError(f"{plan.folder.path} is not a search. Start one from it with --load.")
    return bool(plan.flags.tune)


def tune(plan: Plan, output: Output) -> None:
    configs.require_searchable(plan.config)
    record, searched = _resumed(plan) if plan.folder else _new(plan)
    require_extra("optuna", "--tune")
    from ..tuning import confirmation, search, summary

    run, flags = plan.config.run, plan.flags
    at_most = seeds.limit(plan.config, "trials") or run.workers
    at_most = at_most or max(record.total, run.models * (confirmation.FINALISTS + 1))
    with (
        interruptible(),
        launcher.opened(flags.ray, run.device, at_most, per_core=1) as runs,
        seeds.opened_group(
            plan, lambda group: SearchFolder(group.path).write(record), _has_runs, _discard
        ) as (group, shared),
    ):
        folder = SearchFolder(group.path)
        folder.wait_for_runs()
        what = f"{configs.algorithm_of(plan.config)} on {run.env}"
        warn(f"Tuning {what}, with trials {runs.capacity} at a time, in {group.path}")
        for name, dimension in searched.items():
            warn("  %s: %s", name, dimension)
        job = partial(_job, shared)
        started = search.Search(folder, record, searched, plan.config, runs, job, flags.debug)
        started.run_trials()
        finalists = confirmation.confirm(started)
    for line in summary.lines(started, finalists):
        output(line)
    if flags.json:
        output(json.dumps(summary.as_data(started, finalists)))


def _new(plan: Plan) -> tuple[SearchRecord, space.Space]:
    flags = plan.flags
    assert flags.tune
    with without_warnings():  # the plan has given them
        given = sources.given_by_user(flags, plan.start)
    searched = configs.choose_space(plan.config, flags.space, given, loads=bool(plan.start))
    return SearchRecord(flags.tune, plan.config.as_data(), space.as_data(searched)), searched


def _resumed(plan: Plan) -> tuple[SearchRecord, space.Space]:
    assert plan.folder
    folder, algorithm = SearchFolder(plan.folder.path), configs.algorithm_of(plan.config)
    record = folder.read()
    configs.require_unchanged(plan.config, record.config)
    searched = space.parse(Layer(record.space, str(folder.record)), algorithm)
    if (file := plan.flags.space) and space.read(file, algorithm) != searched:
        raise UserError(f"The search began with another space than {file}. Leave out --space.")
    if any(value not in searched[name] for name, value in record.drawn()):
        raise folder.damaged()
    record.total = plan.flags.tune or record.total
    return record, searched


def _job(plan: Plan, config: Config) -> launcher.Job:
    own = replace(plan, config=config)
    return partial(seeds.train_one, own, more=[TrialEvaluator()], progress=False)


def _has_runs(group: RunFolder) -> bool:
    """The defaults keep their folder once they have made an update, or have a log to read."""
    folder = SearchFolder(group.path)
    states = [trial.state for trial in folder.read().trials]
    return folder.trial(0).path.exists() or COMPLETE in states


def _discard(group: RunFolder) -> None:
    shutil.rmtree(group.path, ignore_errors=True)
