"""What one update from replay costs, and what a full buffer adds to that. Use a quiet machine."""

import statistics
import timeit
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import envs
from trainers import algorithms
from trainers.config.run_settings import RunSettings
from trainers.experience.replay import ReplayBuffer
from trainers.training import hardware

ROWS, AGENTS = 1_000_000, 1000
TASKS = {"sac": "Hopper-v5", "rainbow": "CartPole-v1", "dqn": "CartPole-v1"}


def seconds(work: Callable[[], Any], calls: int = 50) -> float:
    return statistics.median(timeit.repeat(work, number=calls, repeat=7)) / calls


def filled(learner: Any) -> tuple[ReplayBuffer, float]:
    """A full buffer, and its size over that of observations, actions, rewards and end flags."""
    [(name, sensor)] = learner.policy.spec.observations.items()
    observed = np.random.default_rng(0).standard_normal((AGENTS, *sensor.shape), np.float32)
    step = envs.Step(np.arange(AGENTS), {name: observed}, observed[:, 0], np.zeros(0, bool))
    choices = np.zeros((AGENTS, learner.policy.spec.action_width), np.float32)
    tracemalloc.start()
    replay = ReplayBuffer(learner.policy.buffer_spec(), learner.policy, learner.settings)
    for _ in range(ROWS // AGENTS):
        replay.add(step)
        replay.tape.record(step.slots, choices)
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return replay, taken / (ROWS * (observed[0].nbytes + choices[0].nbytes + 4 + 1))


def line(algorithm: str, task: str) -> str:
    with envs.make(task, 1) as env:
        [spec] = env.specs.values()
    algorithm_class: Any = algorithms.find(algorithm)
    generator = torch.Generator().manual_seed(0)
    learner: Any = algorithm_class(
        spec, algorithm_class.Settings(prioritized=True, buffer_size=ROWS), generator
    )
    (replay, size), batches = filled(learner), list[Any]()

    def update(batch: Any = None) -> Any:
        batches.append(batch or batches.pop())
        return learner.update(batches[-1], 0)

    def run_batches(learn: Callable[[Any], Any], count: int) -> None:
        for batch in replay.batches(0, count, None):
            replay.feedback(learn(batch))

    with hardware.choose(RunSettings(device="cpu"), [learner.policy], None, True).in_use():
        run_batches(update, 2)
        priorities, rows = replay.priorities, learner.settings.batch_size
        assert priorities
        learning, sampling = (
            seconds(update),
            seconds(lambda: priorities.sample(rows, replay.random)),
        )
        errors = {"error": update()["error"]}
        serving = seconds(lambda: run_batches(lambda _: errors, 1))
        cells = (
            *(f"`{algorithm}`, {task}", f"{1e3 * learning:.2f} ms"),
            *(f"{sampling / learning:.1%}", f"{serving / learning:.1%}", f"{size:.2f}x"),
        )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    print("| | Update | Sampling | Buffer total | Memory |\n" + "|---" * 5 + "|")
    for algorithm, task in TASKS.items():
        print(line(algorithm, task), flush=True)


if __name__ == "__main__":
    main()
