"""Timing troupe and its peers in turn on the same workloads, and printing the table."""

import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from multiprocessing import get_context

from envs.runtime.system import cores

from .trial import measure
from .workload import Trial, Workload

Timings = dict[Trial, list[dict[str, float]]]
Timer = Callable[[Trial], dict[str, float]]
_HEADINGS = "Workload", "Trainer", "Frames/s (range)", "troupe is", "Peak MB", "Notes"


@contextmanager
def busy_process() -> Iterator[None]:
    """Keep one core busy. The process also ends by itself if this one is killed."""
    loop = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with subprocess.Popen([sys.executable, "-c", loop]) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def trainer_processes() -> Iterator[Timer]:
    """Each trainer gets one process for all of its timings, so that it is imported only once."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        processes: dict[str, ProcessPoolExecutor] = defaultdict(
            lambda: stack.enter_context(  # peers leave logs where they run
                ProcessPoolExecutor(1, get_context("spawn"), os.chdir, (scratch,))
            )
        )

        def timer(trial: Trial) -> dict[str, float]:
            with busy_process() if trial.busy else ExitStack():
                metrics = processes[trial.trainer].submit(measure, trial).result()
            name = f"{trial.trainer}{', busy' * trial.busy} {_variant(trial)}"
            print(f"{metrics['rate']:8,.0f}/s {metrics['seconds']:5.1f} s  {name}", file=sys.stderr)
            return metrics

        yield timer


def fastest_variant(trial: Trial, timer: Timer) -> Trial:
    """A peer's best thread count in short trials, and then its best vector environment."""
    work = replace(trial.work, warm_up=-(-trial.work.warm_up // 2))
    work = replace(work, updates=max(work.updates // 6, 1))
    vector = "envpool" if trial.trainer == "sbx" else "dummy"
    rates: dict[Trial, float] = {}

    def best_with(*variants: Trial) -> Trial:
        rates.update({choice: timer(replace(choice, work=work))["rate"] for choice in variants})
        return max(rates, key=rates.__getitem__)

    best = best_with(*(replace(trial, threads=n, vector=vector) for n in sorted({1, cores()})))
    if vector == "envpool" or work.updates_per_frame:  # off-policy, stepping is a few percent
        return best
    return best_with(replace(best, vector="subproc"))


def time_in_turn(work: Workload, others: Sequence[str], rounds: int, busy: bool) -> Timings:
    """`others` are the trainers beside troupe. With `busy`, it also runs beside a busy process."""
    with trainer_processes() as timer:
        trials = [Trial("troupe", work), *[Trial("troupe", work, busy=True)] * busy]
        for other in others:
            trial = Trial(other, work)
            trials.append(trial if other == "physics" else fastest_variant(trial, timer))
        timings: Timings = {trial: [] for trial in trials}
        for _ in range(rounds):
            for trial in trials:
                timings[trial].append(timer(trial))
    return timings


def compare(
    rows: Mapping[str, tuple[Workload, Sequence[str]]], rounds: int, busy: bool = False
) -> dict[tuple[str, str], float]:
    """Print each row's timings. Return troupe's speed over each other trainer's, by both names."""
    require_peers("sb3_contrib", *("sbx" for _, others in rows.values() if "sbx" in others))
    print(f"| {' | '.join(_HEADINGS)} |\n" + "|---" * len(_HEADINGS) + "|")
    gains = {}
    for name, (work, others) in rows.items():
        timings = time_in_turn(work, others, rounds, busy)
        ours = _median(timings[Trial("troupe", work)], "rate")
        for trial, runs in timings.items():
            rate, ratio, notes = _median(runs, "rate"), "", _variant(trial)
            if trial.busy:
                notes = f"keeps {rate / ours:.0%} beside a busy process"
            elif trial.trainer == "troupe":
                parts = ("physics", "acting", "learning")
                notes = ", ".join(f"{part} {_median(runs, part):.0%}" for part in parts)
            else:
                gains[name, trial.trainer] = ours / rate
                ratio = format(ours / rate, ".0%" if trial.trainer == "physics" else ".2f")
                ratio += "x" * (trial.trainer != "physics")
            rates = [run["rate"] for run in runs]
            speed = f"{rate:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"
            peak = "" if trial.busy else f"{runs[0]['megabytes']:.0f}"  # later ones share a process
            print(
                f"| {name} | {trial.trainer} | {speed} | {ratio} | {peak} | {notes} |", flush=True
            )
    return gains


def require_peers(*modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        sys.exit("The peers are missing. Run: pip install -r benchmarks/requirements.txt")


def choose(rows: Mapping[str, object], prefixes: Sequence[str]) -> list[str]:
    """The names that begin with one of the prefixes, or all of them if there is none."""
    if unknown := [start for start in prefixes if not any(it.startswith(start) for it in rows)]:
        sys.exit(f"No row is named {unknown[0]}. Choose from {', '.join(rows)}.")
    return [name for name in rows if name.startswith(tuple(prefixes) or "")]


def _median(runs: list[dict[str, float]], metric: str) -> float:
    return statistics.median(run[metric] for run in runs)


def _variant(trial: Trial) -> str:
    return f"{trial.vector}, threads: {trial.threads}" if trial.vector else ""
