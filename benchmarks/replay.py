"""A Unity player without a game: it replays the Walker's messages, and times their answers.

Usage:
  replay --mlagents-port N --warm-up N --timed N [--work MS]

Options:
  --mlagents-port N  The trainer's port.
  --warm-up N        Exchanges before the clock starts.
  --timed N          Exchanges to time. It prints how many it made a second, and the seconds of
                     the slowest, and then stops.
  --work MS          Processor time to spend on arithmetic before each of those. [default: 0]
"""

import itertools
import time
from contextlib import closing

import numpy as np
from docopt import docopt

import envs
from envs.mujoco.walker.task import Walker
from envs.unity.serving import TrainerClient, report
from envs.unity.transport import protocol

AGENTS = 16
_TICKS = 200


def recording() -> list[bytes]:
    """Ragdolls under random actions. Only the first message introduces their behavior."""
    random, messages = np.random.default_rng(0), []
    with envs.make("walker", AGENTS) as env:
        steps = env.reset()
        for tick in range(_TICKS):
            rows = {Walker.behavior: np.arange(len(steps[Walker.behavior].slots))}
            message = report(env.specs, steps, rows, newcomers=[] if tick else [Walker.behavior])
            messages.append(message.SerializeToString())
            steps = env.step(
                {Walker.behavior: random.uniform(-1, 1, (AGENTS, 39)).astype(np.float32)}
            )
    return messages


def compute(seconds: float) -> None:
    """Keep a core busy. Time in which another thread has that core does not count."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(number * number for number in range(200))


def main() -> None:
    flags = {name: int(value) for name, value in docopt(__doc__).items()}
    first, *rest = recording()
    ticks = itertools.cycle(rest)
    with closing(TrainerClient(flags["--mlagents-port"], wait=90)) as line:
        line.greet()
        while line.exchange(first).rl_input.command == protocol.RESET:
            pass
        for message in itertools.islice(ticks, flags["--warm-up"]):
            line.exchange(message)
        start, slowest = time.perf_counter(), 0.0
        for message in itertools.islice(ticks, flags["--timed"]):
            compute(flags["--work"] / 1000)
            sent = time.perf_counter()
            line.exchange(message)
            slowest = max(slowest, time.perf_counter() - sent)
        print(flags["--timed"] / (time.perf_counter() - start), slowest)


if __name__ == "__main__":
    main()
