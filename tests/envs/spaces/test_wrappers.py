"""The statistics in wrappers, as an Env reports, restores and freezes them."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import envs
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.wrapper_state import Moments, Standardization, WrapperState
from tests.envs.spaces.habits import Gauge, normalized, single_file_ppo

KNOWN = WrapperState({"obs_rms": Moments((0.0, 0.0), (1e6, 1.0), 50.0)})  # so pressures are near 1


def play(env, ticks):
    steps = [env.step({"agent": np.ones((env.copies, 1), np.float32)}) for _ in range(ticks)]
    return [
        (step["agent"].observations["observation"].tolist(), step["agent"].rewards.tolist())
        for step in steps
    ]


def moments_of(rows):
    return Moments(tuple(rows.mean(0)), tuple(rows.var(0)), len(rows))


@pytest.mark.parametrize("seed", range(5))
def test_pooled_moments_are_those_of_all_the_samples(seed):
    random = np.random.default_rng(seed)
    parts = [random.normal(index, 2, (random.integers(1, 30), 3)) for index in range(4)]
    pooled, whole = Moments.pooled([*map(moments_of, parts)]), moments_of(np.vstack(parts))
    assert pooled.mean + pooled.variance == pytest.approx(whole.mean + whole.variance)


def test_wrappers_rewind_exactly_into_another_number_of_processes():
    factory = EnvFactory("Toy", maker=single_file_ppo)
    with VectorEnv(factory, 3, processes=1) as env, VectorEnv(factory, 3, 9, processes=2) as other:
        env.reset()
        play(env, 8)
        env.share_wrappers(env.wrapper_state())
        assert other.rewind(env.snapshot())
        assert play(other, 8) == play(env, 8)
        assert other.wrapper_state() == env.wrapper_state()
        assert env.wrapper_state().moments["obs_rms"].mean == pytest.approx((1000, 5), rel=0.1)
        check_freezing(other)


def check_freezing(env):
    env.reset()
    own = env.wrapper_state().moments["obs_rms"]
    env.freeze_wrappers(KNOWN)
    env.reset()
    seen = np.vstack([rows for rows, _ in play(env, 2)])[:, 0]
    assert abs(seen - 1) == pytest.approx(0.1, abs=0.05)
    assert env.wrapper_state().moments["obs_rms"] == KNOWN.moments["obs_rms"]
    env.freeze_wrappers(None)
    assert env.wrapper_state().moments["obs_rms"] == own
    env.load_wrappers(KNOWN)
    env.reset()
    assert 50 < env.wrapper_state().moments["obs_rms"].count < 55


class OwnNormalizer(gymnasium.ObservationWrapper):
    """As copied from the old gym, which has no way to stop it."""

    def __init__(self, env):
        super().__init__(env)
        self.obs_rms = wrappers.utils.RunningMeanStd(shape=(2,))

    def observation(self, observation):
        self.obs_rms.update(observation[None])
        return (observation - self.obs_rms.mean) / np.sqrt(self.obs_rms.var + 1e-8)


@pytest.mark.parametrize(
    "source",
    [
        normalized,
        lambda: OwnNormalizer(Gauge()),
        lambda: SyncVectorEnv([normalized] * 2),
        lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([Gauge] * 2)),
        pytest.param(
            lambda: AsyncVectorEnv([normalized] * 2, context="spawn"), marks=pytest.mark.slow
        ),
    ],
)
def test_frozen_wrappers_keep_the_given_statistics_and_then_get_back_their_own(source):
    made = source()
    with envs.make(made) as env:
        check_freezing(env)
    made.close()


def transformed(function):
    return lambda env: wrappers.TransformObservation(env, function, None)


@pytest.mark.parametrize(
    ("outer", "expected"),
    [
        (wrappers.NormalizeReward, Standardization(1e-8)),
        (wrappers.FlattenObservation, Standardization(1e-8)),
        (lambda env: wrappers.FrameStackObservation(env, 3), Standardization(1e-8)),
        (transformed(lambda x: np.clip(x, -5, 10)), Standardization(1e-8, -5, 10)),
        (lambda env: wrappers.FrameStackObservation(env, 3, padding_type="zero"), None),
        (lambda env: wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 9)), None),
        (transformed(np.tanh), None),
        (transformed(lambda x: x[::-1]), None),
        (wrappers.NormalizeObservation, None),
    ],
)
def test_only_clipping_reshaping_and_stacking_can_join_a_standardization(outer, expected):
    with envs.make(outer(normalized())) as env:
        assert env.wrapper_state().standardization == expected


def test_a_plain_task_has_no_wrapper_state():
    with envs.make(Gauge, 2) as env:
        assert env.wrapper_state() is None


def test_probing_a_wrapper_leaves_its_state_alone():
    class ByLargest(gymnasium.ObservationWrapper):
        largest = 1.0

        def observation(self, values):
            self.largest = max(self.largest, abs(values).max())
            return values / self.largest

    with envs.make(instance := ByLargest(normalized())) as env:
        assert (instance.largest, env.wrapper_state().standardization) == (1, None)


def test_own_statistics_are_found_in_a_dictionary_and_in_a_reward_wrapper():
    def make():
        inner = gymnasium.Wrapper(Gauge())
        inner.by_key = {"gauge": wrappers.utils.RunningMeanStd(shape=(2,))}
        outer = gymnasium.RewardWrapper(inner)
        outer.rms = wrappers.utils.RunningMeanStd()
        return outer

    with envs.make(instance := make()) as env:
        state = env.wrapper_state()
        assert ([*state.observation_moments], state.scales_rewards) == (["by_key_gauge"], True)
        env.freeze_wrappers(WrapperState({"by_key_gauge": KNOWN.moments["obs_rms"]}))
        instance.env.by_key["gauge"].update(np.ones((1, 2)))
        assert instance.env.by_key["gauge"].var.tolist() == [1e6, 1]
