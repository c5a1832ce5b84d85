import numpy as np
import pytest

from envs import Step
from tests.trainers.crews import report
from trainers.cluster.trajectory import Trajectory, merge_ticks


def rows(step, place=lambda slot: slot):
    """Endings, and then the rest, with the defaults written out."""
    count, endings = len(step.slots), len(step.terminated)
    masks = np.ones((count, 2), bool) if step.masks is None else step.masks
    shaping = np.zeros(count) if step.shaping is None else step.shaping
    columns = place(step.slots), step.observations["x"], step.rewards, masks, shaping
    terminated = [*step.terminated, *[None] * count]
    table = [*zip(*(column.tolist() for column in columns), terminated, strict=False)]
    return table[:endings], table[endings:]


@pytest.mark.parametrize("seed", range(20))
def test_workers_ticks_come_back_side_by_side_with_endings_first(seed):
    random = np.random.default_rng(seed)
    trajectories, wanted = [Trajectory() for _ in range(3)], [([], [], []) for _ in range(5)]
    for worker, trajectory in enumerate(trajectories):
        for chosen, ended, waiting in wanted[: random.integers(6)]:
            slots = random.permutation(4)[: random.integers(1, 5)]
            trajectory.add_choices(slots, choices := random.random((len(slots), 1)))
            chosen += zip((3 * slots + worker).tolist(), choices.tolist(), strict=True)
            step = Step(
                slots,
                {"x": random.random((len(slots), 2))},
                random.random(len(slots)),
                random.random(random.integers(len(slots) + 1)) < 0.5,
                random.random((len(slots), 2)) < 0.5 if random.random() < 0.5 else None,
                random.random(len(slots)) if random.random() < 0.5 else None,
            )
            trajectory.add_step(step)
            own = rows(step, lambda slot, worker=worker: 3 * slot + worker)
            ended += own[0]
            waiting += own[1]
    got = [
        ([*zip(chosen["slots"].tolist(), chosen["choices"].tolist(), strict=True)], *rows(step))
        for chosen, step in merge_ticks([trajectory.tables() for trajectory in trajectories])
    ]
    assert got == [tick for tick in wanted if tick[0]]


def test_groups_of_different_workers_stay_apart():
    trajectory = Trajectory()
    trajectory.add_step(report([(0, 1, 0, 0), (1, 1, 0, 0), (2, 2, 0, 0), (3, 0, 0, 0)]))
    [(_, step)] = merge_ticks([trajectory.tables()] * 2)
    assert step.groups.tolist() == [2, 2, 4, 0, 3, 3, 5, 0]
