"""Gymnasium's vector environments give the same episodes as their copies do by themselves."""

import contextlib
from collections import defaultdict
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

import envs
from envs import UserError
from envs.gymnasium import infos
from envs.gymnasium.objects import vector_infos

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Countdown(gymnasium.Env):
    """Sees its step count. Each step pays that plus the action. An even length terminates."""

    observation_space, action_space = Box(0, 99, (1,)), Discrete(3, start=5)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.float32([0]), {"count": -100}

    def step(self, action):
        self.count += 1
        is_over, is_even = self.count == self.length, self.length % 2 == 0
        info = {"count": self.count, "cost": 0.5, "is_success": np.bool_(is_over and is_even)}
        outcome = self.count + float(action), is_over and is_even, is_over and not is_even
        return np.float32([self.count]), *outcome, info


def countdowns(mode, lengths=(1, 2, 3), vector=SyncVectorEnv, **options):
    return vector([partial(Countdown, n) for n in lengths], autoreset_mode=mode, **options)


def episodes(env, ticks=12):
    """Each slot's episodes, as ([(observation, reward, cost), ...], terminated, success)."""
    finished, open_rows, step = defaultdict(list), defaultdict(list), env.reset()["agent"]
    for _ in range(ticks):
        endings = len(step.terminated)
        for row, slot in enumerate(step.slots.tolist()):
            seen = step.observations["observation"][row].ravel().tolist()
            cost = 0 if step.costs is None else step.costs[row]
            open_rows[slot].append((seen, step.rewards[row], cost))
            if row < endings:
                ending = step.terminated[row], step.successes[row]
                finished[slot].append((open_rows.pop(slot), *ending))
        waiting = step.slots[endings:, None].astype(np.float32) % 3
        step = env.step({"agent": waiting} if len(waiting) else {})["agent"]
    return finished


def check(env, lengths, limit=99, scale=1):
    found = episodes(env)
    for slot, length in enumerate(lengths):
        counts = range(1, min(length, limit) + 1)
        rows = [([0], 0, 0), *(([scale * count], count + 5 + slot, 0.5) for count in counts)]
        terminated = length % 2 == 0 and length <= limit
        assert len(found[slot]) >= 2
        assert found[slot] == [(rows, terminated, terminated)] * len(found[slot])


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"copy": False},
        {"vector": AsyncVectorEnv},
        {"vector": AsyncVectorEnv, "shared_memory": False},
    ],
    ids=["sync", "reused buffer", "async", "piped"],
)
def test_every_episode_is_whole_in_every_autoreset_mode_and_on_every_use(mode, options):
    with contextlib.closing(countdowns(mode, (4, 2, 3), **options)) as vector:
        for limit in (None, 2, 3, None):
            with envs.make(vector, max_steps=limit) as env:
                assert env.make_eval_env(0, 4) is None
                check(env, (4, 2, 3), limit or 99)
                assert env.statistics()["info/count"] >= 1  # which no reset's info has lowered
            assert not vector.closed


@pytest.mark.parametrize("mode", AutoresetMode)
def test_copies_may_all_end_on_one_tick(mode):
    with envs.make(countdowns(mode, (1, 1))) as env:
        check(env, (1, 1))
        assert env.statistics() == {"info/count": 1, "info/cost": 0.5, "info/is_success": 0}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_wrappers_are_in_effect(mode):
    vector, scale = wrappers.RecordEpisodeStatistics(countdowns(mode)), 1
    if mode is not AutoresetMode.SAME_STEP:  # which Gymnasium's observation wrappers refuse
        vector, scale = wrappers.TransformObservation(vector, lambda seen: 2 * seen), 2
    with envs.make(wrappers.DictInfoToList(vector)) as env:
        check(env, (1, 2, 3), scale=scale)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_frames_are_stacked_within_an_episode(mode):
    with envs.make(countdowns(mode), frame_stack=2) as env:
        assert env.specs["agent"].observations["observation"].shape == (2, 1)
        rows, *_ = episodes(env)[2][1]
    assert [seen for seen, *_ in rows] == [[0, 0], [0, 1], [1, 2], [2, 3]]


def test_nested_spaces_are_batched():
    class Mirror(gymnasium.Env):
        observation_space = action_space = Dict(a=Discrete(3), b=Tuple([Box(-1, 1, (2,))]))

        def reset(self, *, seed=None, options=None):
            return {"a": 0, "b": (np.zeros(2, np.float32),)}, {}

        def step(self, action):
            return action, 0, True, False, {}

    with envs.make(SyncVectorEnv([Mirror] * 2, autoreset_mode=AutoresetMode.SAME_STEP)) as env:
        env.reset()
        seen = env.step({"agent": np.float32([[0.5, -1, 2], [1, 0, 1]])})["agent"].observations
    assert seen["a"].tolist() == [2, 1, 0, 0]
    assert seen["b.0"].tolist() == [[0.5, -1], [1, 0], [0, 0], [0, 0]]


def test_a_natively_batched_and_normalized_cartpole_pays_one_for_each_step():
    vector = wrappers.NormalizeObservation(gymnasium.make_vec("CartPole-v1", 4))
    with envs.make(vector) as env:
        step, ended, endings = env.reset()["agent"], {0, 1, 2, 3}, 0
        for _ in range(50):
            assert step.rewards.tolist() == [slot not in ended for slot in step.slots]
            ended = {*step.slots[: len(step.terminated)]}
            endings += len(ended)
            step = env.step({"agent": np.ones((4 - len(ended), 1), np.float32)})["agent"]
    assert endings >= 12


@pytest.mark.parametrize("setting", ["max_steps", "action_repeat", "idle_steps"])
def test_a_setting_that_needs_single_copies_is_refused(setting):
    vector = gymnasium.make_vec("CartPole-v1", 2)
    with pytest.raises(UserError, match=f"{setting} cannot be applied.*give a function"):
        envs.make(vector, **{setting: 2})
    assert not vector.closed


@pytest.mark.parametrize("seed", range(5))
def test_the_infos_of_all_copies_sum_as_those_of_each_do(seed):
    random, vector, batched = np.random.default_rng(seed), countdowns("NextStep", (1,) * 6), {}
    expected, found, counted = {}, {}, random.random(6) < 0.7
    for index, number in enumerate(random.normal(size=6)):
        info = {
            "float": number if index else np.nan,
            "env_id": index,
            "flag": np.bool_(number > 0),
            "single": np.array([number]),
            "several": np.ones(6),
            "text": "a",
            "is_success": True,
            "inner": {"float": number, "deeper": {"float": number}},
        }
        info = {key: value for key, value in info.items() if random.random() < 0.7}
        batched = vector._add_info(batched, info, index)
        infos.add(expected, info if counted[index] else {})
    vector_infos.add(found, batched, counted)
    assert found == {name: pytest.approx(entry) for name, entry in expected.items()} != {}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_command_trains_resumes_and_tests_a_file_that_returns_one(troupe, mode):
    flags = "--set rollout=8 --set video_seconds=0 --set eval_episodes=3 --set epochs=1"
    line = f"-e {__file__}:countdowns --set env_kwargs.mode={mode.value} -t 1 -n run {flags}"
    status, out, _ = troupe(line)
    assert status == 0
    assert "3 episodes" in out
    assert "length 2.0" in out  # of episodes of 1, 2 and 3 steps
    assert troupe("--resume -t 2")[0] == 0
    assert "length 2.0" in troupe("-i --load run --iter 6")[1]


def test_a_closed_one_is_refused():
    (vector := countdowns("NextStep")).close()
    with pytest.raises(UserError, match="has been closed"):
        envs.make(vector)


def test_a_maker_keeps_its_own_copies_and_its_results_are_closed(caplog):
    made = []

    def maker():
        made.append(gymnasium.make_vec("Pendulum-v1", 3, "sync"))
        return made[-1]

    with envs.make(maker, 16, seed=4) as env, env.make_eval_env(0, 8) as other:
        assert env.options["copies"] == 3
        other.reset()
        other.reseed(4)
        np.testing.assert_equal(*(each.reset()["agent"].observations for each in (env, other)))
        assert env.render().shape == (500, 500, 3)
    assert all(vector.closed for vector in made)
    assert caplog.messages == ["<python>:maker makes its own 3 copies, so there are not 16."]
