"""Time troupe beside Stable-Baselines3 and SBX, on identical work. Run it on a quiet Linux machine.

Usage:
  speed [--rounds N] [--updates N]

Options:
  --rounds N   Timings of each trainer, taken in turn. The median counts. [default: 3]
  --updates N  Updates in a timing. [default: 12]
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from docopt import docopt

from envs.runtime.system import cores

from .workload import Trial

TASKS = ("Hopper-v5", "HalfCheetah-v5")
Timings = dict[Trial, list[dict[str, float]]]


def measure(trial: Trial) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.trial", json.dumps(asdict(trial))]
    environ = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    with tempfile.TemporaryDirectory() as scratch:  # peers leave logs where they run
        done = subprocess.run(command, capture_output=True, text=True, cwd=scratch, env=environ)
    if done.returncode:
        sys.exit(f"{trial} failed:\n{done.stderr}")
    metrics: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    print(f"{metrics['rate']:8,.0f} steps/s  {trial}", file=sys.stderr)
    return metrics


def fastest_variant(trial: Trial, vectors: list[str]) -> Trial:
    """The peer with whichever thread count and vector environment is fastest in a short trial."""
    choices = [replace(trial, threads=n, vector=vector) for n in {1, cores()} for vector in vectors]
    return max(choices, key=lambda choice: measure(replace(choice, updates=3))["rate"])


def all_trials(updates: int) -> list[Trial]:
    trials = []
    for env in TASKS:
        for algorithm in ("ppo", "trpo"):
            trials.append(Trial("troupe", algorithm, env, updates))
            trials.append(
                fastest_variant(Trial("sb3", algorithm, env, updates), ["dummy", "subproc"])
            )
        trials.append(fastest_variant(Trial("sbx", "ppo", env, updates), ["envpool"]))
        trials.append(Trial("physics", "", env, updates))
    return trials


def report(timings: Timings) -> None:
    def median(trial: Trial, metric: str) -> float:
        return statistics.median(timing[metric] for timing in timings[trial])

    ours = {(trial.env, trial.algorithm): trial for trial in timings if trial.trainer == "troupe"}
    ratios: dict[str, list[float]] = {}
    print("| Task | Trainer | Steps/s (range) | troupe is | Peak MB | Notes |\n" + "|---" * 6 + "|")
    for trial, runs in timings.items():
        name, ratio, notes = f"{trial.trainer} {trial.algorithm}".strip(), "", ""
        if trial.trainer == "troupe":
            parts = ("physics", "acting", "learning")
            notes = ", ".join(f"{part} {median(trial, part):.0%}" for part in parts)
        elif trial.vector:
            gain = median(ours[trial.env, trial.algorithm], "rate") / median(trial, "rate")
            ratios.setdefault(name, []).append(gain)
            ratio, notes = f"{gain:.1f}x", f"{trial.vector}, threads: {trial.threads}"
        rates = [timing["rate"] for timing in runs]
        speed = f"{median(trial, 'rate'):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"
        peak = max(timing["megabytes"] for timing in runs)
        print(f"| {trial.env} | {name} | {speed} | {ratio} | {peak:.0f} | {notes} |")
    print()
    for name, gains in ratios.items():
        print(f"Geometric mean over {name}: {statistics.geometric_mean(gains):.1f}x")


def main() -> None:
    flags = docopt(__doc__)
    if not all(map(importlib.util.find_spec, ("sb3_contrib", "sbx", "envpool"))):
        sys.exit("The peers are missing. Run: pip install -r benchmarks/requirements.txt")
    updates = int(flags["--updates"])
    timings: Timings = {trial: [] for trial in all_trials(updates)}
    for _ in range(int(flags["--rounds"])):
        for trial, runs in timings.items():
            runs.append(measure(trial))
    report(timings)
    long = Trial("troupe", "ppo", TASKS[-1], 25 * updates)
    print(f"Peak MB of a run 25 times as long: {measure(long)['megabytes']:.0f}")


if __name__ == "__main__":
    main()
