"""Time troupe beside mlagents-envs and mlagents-learn, on one replaying player.

The peers listen on every interface, so run this in a network namespace, as docs/speed.md shows.

Usage:
  unity MLAGENTS_LEARN [--rounds N]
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


def measure(trainer: list[str], warm_up: int, timed: int) -> float:
    """Exchanges a second, by the player's own clock."""
    player = [sys.executable, "-m", "benchmarks.replay", "--mlagents-port", str(PORT)]
    player += ["--warm-up", str(warm_up), "--timed", str(timed)]
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        run = Dependent(trainer, cwd=scratch, env=variables, stdout=log, stderr=log)
        done = subprocess.run(player, env=variables, capture_output=True, text=True)
        run.stop(wait=0)  # with its workers, which would keep the port
        if done.returncode or not done.stdout:
            log.seek(0)
            sys.exit(f"{trainer} failed:\n{log.read()}\n{done.stderr}")
    return float(done.stdout)


def compare(
    unit: str, each: int, commands: dict[str, list[str]], rounds: int, warm_up: int, timed: int
) -> None:
    rates: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            rates[name].append(each * measure(command, warm_up, timed))
            print(f"{rates[name][-1]:8,.0f} {unit}  {name}", file=sys.stderr)
    ours, theirs = map(statistics.median, rates.values())
    for name, runs in rates.items():
        span = f"{min(runs):,.0f} to {max(runs):,.0f}"
        print(f"{name}: {statistics.median(runs):,.0f} {unit} ({span})")
    print(f"troupe is {ours / theirs:.1f}x\n", flush=True)


def main() -> None:
    flags = docopt(__doc__)
    if flags["--step-with"]:
        step_with(flags["--step-with"])
        return
    rounds, config = int(flags["--rounds"]), str(ROOT / "benchmarks" / "unity.yaml")
    client = [sys.executable, "-m", "benchmarks.unity", "--step-with"]
    adapters = {name: [*client, name] for name in ("troupe", "mlagents-envs")}
    compare("exchanges/s", 1, adapters, rounds, warm_up=200, timed=2000)
    trainers = {
        "troupe": [sys.executable, str(ROOT / "run.py"), "-u", "--config-file", config],
        "mlagents-learn": [str(Path(flags["MLAGENTS_LEARN"]).absolute()), config],
    }
    # The clock starts half way between two updates, and so covers three of either trainer's.
    compare("agent steps/s", AGENTS, trainers, rounds, ROLLOUT * 3 // 2, ROLLOUT * 3)


if __name__ == "__main__":
    main()
