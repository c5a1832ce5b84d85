"""No algorithm's defaults depend on the unit of the reward."""

import numpy as np
import pytest
import torch

import trainers
from envs import Step
from tests.trainers import toys
from tests.trainers.algorithms.test_replay_learning import Pictured
from trainers import algorithms
from trainers.config.merge import Layer, merge
from trainers.experience.replay import ReplayBuffer
from trainers.experience.returns import ReturnScale

FROM_REWARDS = [name for name in algorithms.CLASSES if name not in toys.IMITATION]
SMALL = {"progress": False, "eval_episodes": 0, "hidden": [8], "batch_size": 16, "rollout": 4}


def paying(name, unit):
    continuous = "continuous" in algorithms.find(name).actions
    env = (Pictured if name in toys.FROM_IMAGES else toys.Echo)(continuous, (2,) * (not continuous))
    usual = env.reward
    env.reward = lambda seen, actions: unit * usual(seen, actions)
    return env


def weights_after_learning(name, unit, **settings):
    settings |= SMALL | {"updates": 4}
    if algorithms.find(name).Settings.FAMILY == "off_policy":
        settings |= {"updates": 12, "prefill_steps": 64, "updates_per_frame": 0.125}
    if name == "qs":
        del settings["hidden"]
    policy = trainers.train(paying(name, unit), name, **settings).policy
    return torch.cat([weight.flatten() for weight in policy.parameters()]).detach()


@pytest.mark.parametrize("name", FROM_REWARDS)
def test_rewards_of_any_size_give_the_same_weights(name):
    """Powers of two round alike, so any difference is a constant in the reward's units."""
    units = 2.0**-7, 2.0**10
    small, large = (weights_after_learning(name, unit) for unit in units)
    if name == "qs":  # whose entries are returns
        small, large = small / units[0], large / units[1]
    assert small.abs().max() > 0
    torch.testing.assert_close(small, large, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["sac", "c51", "aoc"])
def test_without_normalization_they_give_other_weights(name):
    small, large = (
        weights_after_learning(name, unit, normalize_rewards=False) for unit in (0.01, 1e3)
    )
    assert (small - large).abs().max() > 1e-4


def test_the_largest_return_goes_on_past_a_time_limit_and_ends_at_a_terminal_state():
    def largest_after(terminated):
        scale, seen = ReturnScale(), {"observation": np.zeros((2, 1))}
        for _ in range(2):  # slot 3 ends an episode, and begins the next
            step = Step(np.array([3, 3]), seen, np.float32([-8, 0]), np.array([terminated]))
            scale.add(step, step.rewards, gamma=0.5)
        return scale.largest

    assert (largest_after(terminated=False), largest_after(terminated=True)) == (12, 8)


def test_a_bonus_sets_the_scale_when_it_outweighs_the_reward():
    settings = SMALL | {"updates": 30, "prefill_steps": 64, "curiosity": 0.5}
    [row] = trainers.train(paying("dqn", 1e-6), "dqn", **settings).history[-1:]
    assert 1 < row["reward_spread"] < 50  # a bonus of 0.5 for 100 steps, over 10


@pytest.mark.parametrize(
    ("name", "given", "normalizes"),
    [
        ("c51", {}, True),
        ("c51", {"support": [-2, 2]}, False),
        ("c51", {"support": [0, 100], "normalize_rewards": True}, True),
        ("sql", {"alpha": 0.5}, False),
        ("sac", {"alpha": 0.5}, True),
        ("sac", {"alpha": 0.5, "tune_alpha": False}, False),
        ("sac", {"gail_weight": 1, "demos": "a.npz"}, False),
        ("aoc", {"deliberation_cost": 0.1}, False),
    ],
)
def test_a_value_given_in_the_rewards_units_keeps_them(name, given, normalizes):
    config = merge("task", "gymnasium", [Layer({"algorithm": name, **given})])
    assert config.settings.normalize_rewards is normalizes


@pytest.mark.parametrize("normalizes", [False, True])
def test_fine_tuning_keeps_the_units_of_the_critics(normalizes):
    settings = SMALL | {"updates": 2, "prefill_steps": 64}
    first = trainers.train(paying("sac", 1), "sac", normalize_rewards=normalizes, **settings)
    [row] = trainers.train(paying("sac", 1), load=first.policy, **settings).history[-1:]
    assert ("reward_spread" in row) is normalizes


def replayed(paid, actions=40, **settings):
    """The rewards that one agent's replay stores, and their divisor."""
    sac = toys.build("sac", toys.spec(3, actions), automatic=("reward_clip",), **settings)
    replay = ReplayBuffer(sac.policy.buffer_spec(), sac.policy, sac.settings)
    seen = {"observation": np.zeros((1, 3), np.float32)}
    for reward in paid:
        replay.add(Step(np.zeros(1, int), seen, np.float32([reward]), np.zeros(0, bool)))
    return replay.tape.rewards[: len(paid)], replay.scale.divisor


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_goals_bonus_does_not_hide_the_other_rewards_in_replay_however_often_it_comes(unit):
    episode = [*[0.1] * 1000, 5, 100, *[0.1] * 500, 1000]
    stored, divisor = replayed(unit * np.array(episode * 3))
    for rewards in stored.reshape(3, -1) / unit:
        assert rewards[[0, 1000, 1001, -1]] == pytest.approx([0.1, 5, 19.94, 28.16], rel=1e-3)
    assert divisor / unit == pytest.approx(3.8, abs=0.1)  # and 101 with the whole bonus


@pytest.mark.parametrize(
    ("usual", "rare", "settings"),
    [
        (0, 1000, {}),
        (-0.1, 1000, {}),
        (0.1, -1000, {}),
        (0.1, 1000, {"actions": 10}),
        (0.1, 1000, {"gamma": 0.999}),
    ],
)
def test_replay_shrinks_no_other_large_reward(usual, rare, settings):
    assert replayed([*[usual] * 1000, rare], **settings)[0][-1] == rare


def test_unitys_preset_shrinks_bonuses_for_replay_too():
    config = merge("Build", "unity", [Layer({"algorithm": "xqc"})])
    assert "reward_clip" in config.settings.automatic
