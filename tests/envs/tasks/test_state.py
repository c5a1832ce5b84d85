import numpy as np
import pytest

import envs
from tests.envs.tasks.toys import Ball, Busy, play, step, stored

SAMPLED = {"size": ("uniform", 1, 9), "action_delay": ("uniform", 0, 4)}


@pytest.mark.parametrize("frame_stack", [1, 3])
@pytest.mark.parametrize("ticks", [0, 1, 7, 11])
def test_an_environment_of_another_seed_goes_on_exactly_from_a_snapshot(ticks, frame_stack, caplog):
    options = {"parameters": SAMPLED, "frame_stack": frame_stack}
    with envs.make(Busy, 3, seed=1, **options) as env, envs.make(Busy, 3, 2, **options) as other:
        env.reset()
        for _ in range(ticks):
            step(env, 0.5)
        assert other.rewind(stored(env.snapshot()))
        assert play(other, 20) == play(env, 20)
    assert not caplog.messages


@pytest.mark.parametrize("frame_stack", [1, 2])
def test_a_reseeded_environment_is_as_a_new_one(frame_stack):
    options = {"parameters": SAMPLED, "frame_stack": frame_stack}
    with envs.make(Busy, 3, 1, **options) as used, envs.make(Busy, 3, 2, **options) as new:
        used.reset()
        first = play(used, 10)
        used.reseed(2)
        used.reset(), new.reset()
        assert play(used, 10) == play(new, 10) != first


def test_a_snapshot_leaves_constants_to_the_code():
    class Weighted(Ball):
        weight = 1.0

        def setup(self, sim):
            self.table, self.total = np.ones(100_000), 0.0

        def reward(self, sim, actions):
            self.total += 1
            return np.full(sim.copies, self.weight * self.total)

    with envs.make(Weighted, 1) as env, envs.make(Weighted, 1, env_kwargs={"weight": 10}) as edited:
        env.reset(), step(env)
        assert env.snapshot()["task"] == {"": {"total": 1.0}}
        assert edited.rewind(stored(env.snapshot()))
        assert step(edited).rewards == [20]


def test_a_snapshot_of_a_task_with_other_attributes_is_refused():
    with envs.make(Busy, 2) as env, envs.make(Ball, 2) as other:
        env.reset(), step(env, 1)
        assert not other.rewind(stored(env.snapshot()))


def test_state_that_cannot_be_saved_is_warned_of_once(caplog):
    class Legacy(Ball):
        def setup(self, sim):
            self.unused, self.noise = np.random.RandomState(0), np.random.RandomState(0)

        def reward(self, sim, actions):
            return self.noise.rand(sim.copies)

    with envs.make(Legacy, 2) as env:
        env.reset(), step(env), env.snapshot(), env.snapshot()
    [message] = caplog.messages
    assert message.startswith("Legacy.noise changes in a way that cannot be saved")


def test_an_instance_is_left_as_it_was():
    task = Busy()
    with envs.make(task, 2) as env:
        env.reset(), step(env)
    assert (vars(task), Busy.ends) == ({}, [])
