"""Training several seeds in parallel. Each is an ordinary run, in a subfolder of the group."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..callbacks.base import BuiltinCallback
from ..callbacks.custom import find_callback, load_callback
from ..checkpoint import recovery
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..cluster import launcher
from ..cluster.launcher import Launcher, Outcome
from ..config.schema import Config
from ..contract import interruptible, warn
from ..fit import fit
from . import report
from .plan import Plan
from .report import Output, Summary, summary
from .train import explain_resuming, opened_run

MAX_RUNS_PER_CORE = 4  # further seeds wait, to save memory
_START = "start.pt"  # the checkpoint that every seed starts from, with --load


def train(plan: Plan, output: Output) -> None:
    run = plan.config.run
    at_most = limit(plan.config, "seeds") or run.models
    with (
        interruptible(),
        launcher.opened(plan.flags.ray, run.device, at_most, MAX_RUNS_PER_CORE) as runs,
        opened_group(plan) as (group, shared),
    ):
        warn(f"Training {run.models} seeds of {run.algorithm} on {run.env}, in {group.path}")
        seeds = {
            group.seed(seed): partial(train_one, _with_seed(shared, seed))
            for seed in range(run.seed, run.seed + run.models)
        }
        outcomes: dict[RunFolder, Outcome] = {}
        runs.run(seeds.items(), partial(_note_outcome, outcomes, runs))
        results = {key: result for key in seeds if isinstance(result := outcomes.get(key), dict)}
        if results:
            report.seeds(results, output, plan.flags.json)
        for folder, outcome in outcomes.items():
            if isinstance(outcome, Exception):
                outcome.args = (f"{folder.path.name}: {outcome}",)
                raise outcome
        if len(results) < len(seeds):
            raise KeyboardInterrupt


def limit(config: Config, runs: str) -> int | None:
    """One copy of a user's own environment may be all that there can be, as with a robot."""
    run = config.run
    if run.copies > 1 or ":" not in run.env or config.player:
        return None
    if not run.workers:
        warn(f"With -c 1, {runs} run one at a time. If they can overlap, give --set workers=N.")
    return run.workers or 1


@contextlib.contextmanager
def opened_group(
    plan: Plan,
    write_more: Callable[[RunFolder], None] = lambda group: None,
    has_runs: Callable[[RunFolder], object] = RunFolder.seeds,
    discard: Callable[[RunFolder], None] = RunFolder.discard,
) -> Iterator[tuple[RunFolder, Plan]]:
    """Yield the locked folder of several runs, and the plan that each of them starts from."""

    def fill(folder: RunFolder) -> None:
        folder.mark_as_group()
        folder.write_config(plan.config.as_yaml())
        if plan.start and not plan.folder:  # for a seed that starts only after a resume
            replace(plan.start, in_flight=None).write(folder.path / _START)
        write_more(folder)

    for name in plan.config.run.callbacks:  # refuse a wrong name once, and not for each run
        find_callback(name)
    store, is_locked = Store(Path(plan.flags.store_dir)), False
    with store.setting_aside(plan.flags.name if plan.flags.force and not plan.folder else None):
        group = plan.folder or store.create(plan.flags.name, fill, plan.config.run)
        try:
            with contextlib.nullcontext() if plan.folder else group.locked():
                is_locked = True
                if plan.folder:
                    fill(group)
                start = (
                    recovery.read(group.path / _START) if (group.path / _START).exists() else None
                )
                yield group, replace(plan, start=start, folder=None)
        except BaseException as error:
            if plan.folder or has_runs(group) or not isinstance(error, Exception):
                explain_resuming(group, plan.flags)
            elif is_locked:
                discard(group)
            raise


def train_one(
    plan: Plan, path: Path, more: Sequence[BuiltinCallback] = (), progress: bool = True
) -> Summary:
    """This runs in a process of its own, on this machine or on a Ray node."""
    folder, resume = RunFolder(path), path.exists()
    flags = replace(plan.flags, store_dir=str(path.parent), name=path.name, resume=resume, ray=None)
    flags = replace(flags, force=False)  # which was for the group
    callbacks = [*map(load_callback, plan.config.run.callbacks), *more]
    with folder.locked() if resume else contextlib.nullcontext():
        start = recovery.read(folder.checkpoint(), resume=True) if resume else plan.start
        plan = replace(plan, flags=flags, start=start, folder=folder if resume else None)
        with opened_run(plan) as (trainer, folder):
            return summary(fit(trainer, folder, progress, flags.command, callbacks, history=False))


def _with_seed(plan: Plan, seed: int) -> Plan:
    run = replace(plan.config.run, seed=seed, models=1)
    return replace(plan, config=replace(plan.config, run=run))


def _note_outcome(
    outcomes: dict[RunFolder, Outcome], runs: Launcher, folder: RunFolder, outcome: Outcome
) -> None:
    outcomes[folder] = outcome
    if isinstance(outcome, Exception) and runs.running:
        # A failure before the folder exists is common to all, so it is told once.
        cause = outcome if folder.path.exists() else ""
        warn(f"{folder.path.name} has failed. {cause}".strip())
