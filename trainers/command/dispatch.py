"""Running the job that a command line asks for. Each job imports only what it needs."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..contract import warn
from ..files import print_result
from ..reports.about import troupe_version
from .flags import Flags, parse


def read(usage: str, arguments: Sequence[str]) -> Flags:
    """Parse a command line, with whatever its trainer file adds to it."""
    flags = parse(usage, arguments)
    if flags.help or flags.version or flags.list or flags.plot or flags.compare:
        return flags
    from ..plan import job  # which loads torch

    return job.settled(flags, flags.typed)


def run(usage: str, flags: Flags) -> None:
    flags = _with_searches_resolved(flags)
    if flags.help:
        print_result(usage.strip())
    elif flags.version:
        print_result(f"troupe {troupe_version()}")
    elif flags.list:
        print_result(_algorithm_table())
    elif flags.plot:
        from . import plot

        print_result(f"Plot: {plot.draw(flags)}")
    elif flags.compare:
        from . import compare

        compare.run(flags, print_result)
    else:
        _train_test_or_export(flags)


def _train_test_or_export(flags: Flags) -> None:
    from . import export, plan, seeds, test, train, tune  # which load torch, in seconds

    if flags.export:
        export.export(flags)
        if not flags.tests:
            return
    if plans := test.plan_seeds(flags):
        with _results_only() as output:
            test.test_seeds(plans, output)
        return
    with plan.claimed(tune.prepared(flags)) as flags:
        planned = plan.make(flags)
        if flags.print_config:
            print_result(planned.config.as_yaml().rstrip("\n"))
            return
        job = test.test if flags.tests else seeds.train if planned.is_group else train.train
        job = tune.tune if tune.is_search(planned) else job
        with _results_only() as output:
            job(planned, output)


@contextlib.contextmanager
def _results_only() -> Iterator[Callable[[str], None]]:
    """Standard output is kept for results. Whatever else is printed goes to standard error."""
    from tqdm.contrib.logging import logging_redirect_tqdm

    output = partial(print_result, file=sys.stdout)
    with contextlib.redirect_stdout(sys.stderr), logging_redirect_tqdm():
        yield output


def _with_searches_resolved(flags: Flags) -> Flags:
    """A search stands for its winner's seed group, beside that of the defaults in a comparison."""
    policy = flags.load or (None if flags.trains else flags.name)
    if not (policy or flags.runs):
        return flags
    from ..tuning.folder import confirmed_groups, winning_run

    store = Path(flags.store_dir)
    runs = tuple(group for run in flags.runs for group in confirmed_groups(store, run) or [run])
    if policy and (groups := confirmed_groups(store, policy)):
        winner = groups[0] if flags.may_test_group else winning_run(store, policy)
        warn("%s is a search. Its winner was trained in %s.", policy, winner)
        flags = replace(flags, load=winner)
    return replace(flags, runs=runs)


def _algorithm_table() -> str:
    from .. import algorithms  # which loads torch

    rows = [("Name", "Actions", "Observations", "Method")]
    for name in algorithms.CLASSES:
        cls = algorithms.find(name)
        actions = (*cls.actions, "hybrid") if len(cls.actions) > 1 else cls.actions
        summary = (inspect.getdoc(cls) or "").partition("\n")[0]
        rows.append((name, ", ".join(actions), cls.observations, summary))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
