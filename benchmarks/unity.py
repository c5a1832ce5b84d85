"""Time troupe beside mlagents-envs and mlagents-learn, on one replaying player.

The peers listen on every interface, so run this in a network namespace, as docs/speed.md shows.
With --pace there are no peers: it measures how much troupe slows a game that has work to do.

Usage:
  unity MLAGENTS_LEARN [--rounds N]
  unity --pace [--rounds N]
  unity --step-with CLIENT

Options:
  --rounds N          Timings of each, taken in turn. The median counts. [default: 3]
  --step-with CLIENT  Only answer the player with zeros, through troupe or mlagents-envs.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from docopt import docopt

import envs
from envs.runtime.system import Dependent
from envs.unity.transport import compat

from .replay import AGENTS

ROOT = Path(__file__).parents[1]
PORT = 5004
ROLLOUT = 20480 // AGENTS  # exchanges between updates
WORK = 5  # milliseconds that the game computes for each tick, with --pace
CONFIG = str(ROOT / "benchmarks" / "unity.yaml")
TROUPE = [sys.executable, str(ROOT / "run.py"), "-u", "--config-file", CONFIG]


def step_with(client: str) -> None:
    zeros = np.zeros((AGENTS, 39), np.float32)
    if client == "troupe":
        with envs.make("unity", port=PORT) as env, suppress(EOFError):
            env.reset()
            while True:
                env.step({"Walker": zeros})
        return
    theirs = compat.load("environment").UnityEnvironment(base_port=PORT, timeout_wait=300)
    actions = compat.load("base_env").ActionTuple
    with suppress(compat.load("exception").UnityCommunicatorStoppedException):
        theirs.reset()
        while True:
            theirs.get_steps("Walker?team=0")
            theirs.set_actions("Walker?team=0", actions(zeros))
            theirs.step()


def measure(trainer: list[str], warm_up: int, timed: int, work: int = 0) -> tuple[float, float]:
    """Exchanges a second, and the seconds of the slowest, by the player's own clock."""
    player = [sys.executable, "-m", "benchmarks.replay", "--mlagents-port", str(PORT)]
    player += ["--warm-up", str(warm_up), "--timed", str(timed), "--work", str(work)]
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        run = Dependent(trainer, cwd=scratch, env=variables, stdout=log, stderr=log)
        done = subprocess.run(player, env=variables, capture_output=True, text=True)
        run.stop(wait=0)  # with its workers, which would keep the port
        if done.returncode or not done.stdout:
            log.seek(0)
            sys.exit(f"{trainer} failed:\n{log.read()}\n{done.stderr}")
    rate, slowest = map(float, done.stdout.split())
    return rate, slowest


def compare(
    unit: str, each: int, commands: dict[str, list[str]], rounds: int, warm_up: int, timed: int
) -> None:
    rates: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            rates[name].append(each * measure(command, warm_up, timed)[0])
            print(f"{rates[name][-1]:8,.0f} {unit}  {name}", file=sys.stderr)
    ours, theirs = map(statistics.median, rates.values())
    for name, runs in rates.items():
        span = f"{min(runs):,.0f} to {max(runs):,.0f}"
        print(f"{name}: {statistics.median(runs):,.0f} {unit} ({span})")
    print(f"troupe is {ours / theirs:.1f}x\n", flush=True)


def pace(rounds: int) -> None:
    commands = {
        "no learning": [*TROUPE, "--set", "buffer_size=200000"],  # which it never fills
        "learning in the background": TROUPE,
        "learning in turn": [*TROUPE, "--set", "overlap=false"],
    }
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            # The clock starts just after an update has come due, and covers two whole ones.
            runs[name].append(measure(command, 2 * ROLLOUT + 2, 2 * ROLLOUT, WORK))
            print(f"{runs[name][-1][0]:6.1f} ticks/s  {name}", file=sys.stderr)
    medians = {name: statistics.median(rate for rate, _ in own) for name, own in runs.items()}
    # A buffer that never empties stalls once, to grow. That must not flatter the others.
    medians["no learning"] = statistics.median(
        1 / (1 / rate - slowest / (2 * ROLLOUT)) for rate, slowest in runs["no learning"]
    )
    for name, rate in medians.items():
        print(
            f"{name}: {rate:.0f} ticks/s, {rate / medians['no learning']:.1%} of the pace with no "
            f"learning, {rate * WORK / 1000:.1%} of the game's own. The longest wait was "
            f"{max(slowest for _, slowest in runs[name]) * 1000:,.0f} ms."
        )


def main() -> None:
    flags = docopt(__doc__)
    if flags["--step-with"]:
        step_with(flags["--step-with"])
        return
    rounds = int(flags["--rounds"])
    if flags["--pace"]:
        pace(rounds)
        return
    client = [sys.executable, "-m", "benchmarks.unity", "--step-with"]
    adapters = {name: [*client, name] for name in ("troupe", "mlagents-envs")}
    compare("exchanges/s", 1, adapters, rounds, warm_up=200, timed=2000)
    trainers = {
        "troupe": TROUPE,
        "mlagents-learn": [str(Path(flags["MLAGENTS_LEARN"]).absolute()), CONFIG],
    }
    # The clock starts half way between two updates, and so covers three of either trainer's. By
    # then the first, which also compiles, has ended even if it ran in the background.
    compare("agent steps/s", AGENTS, trainers, rounds, ROLLOUT * 5 // 2, ROLLOUT * 3)


if __name__ == "__main__":
    main()
