"""Settings that are given as `auto`, and Unity's preset, which uses them."""

import dataclasses
import math

import numpy as np
import pytest
import torch
import yaml

import trainers
from tests.trainers.toys import Toy, bandit_rollout, build, spec
from trainers import UserError
from trainers.config.merge import Layer, merge
from trainers.policies.automatic import Horizon
from trainers.tuning import configs

AUTO = dict.fromkeys(["gamma", "gae_lambda", "log_std", "adapt_kl", "reward_clip"], "auto")
SMALL = {"hidden": [4], "rollout": 60, "epochs": 1, "progress": False}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Unpaid(Toy):
    def reward(self, seen, actions):
        return np.where(seen[:, 0] > 0.9, 1, -0.01)


def unity(*layers):
    return merge("unity", "editor", [*map(Layer, layers)])


@pytest.mark.parametrize(
    ("env", "gamma", "gae_lambda"),
    [
        (Toy(continuous=10, length=5), 0.99, 0.95),
        (Toy(continuous=0, branches=(2,) * 40, length=5), 0.99, 0.95),
        (Toy(continuous=20, length=5), 0.98, 0.908),
        (Toy(continuous=40, length=5), 0.975, 0.9),
        (Toy(continuous=40, length=50), 0.983, 0.917),  # one ending in a rollout of 60
        (Toy(continuous=40, length=5, terminal=False), 0.99, 0.95),
        (Unpaid(continuous=40, length=5), 0.99, 0.95),
    ],
)
def test_the_horizon_is_short_only_for_many_actions_dense_rewards_and_early_endings(
    env, gamma, gae_lambda
):
    [row] = trainers.train(env, updates=1, **SMALL, **AUTO).history
    assert (row["gamma"], row["gae_lambda"]) == pytest.approx((gamma, gae_lambda), abs=1e-3)


def test_a_short_horizon_grows_to_the_usual_one_late_in_the_budget_and_never_shrinks():
    ppo = build("ppo", spec(continuous=40), automatic=("gamma",))
    horizon, gammas = Horizon(ppo.policy, ppo.settings, None, None), []
    paid = dataclasses.replace(bandit_rollout(ppo.policy), rewards=torch.ones(64))
    for progress in (0, 0.6, 0.725, 0.85, 1, 0.5):
        horizon(dataclasses.replace(paid, progress=progress), {})
        gammas.append(ppo.settings.gamma)
    assert gammas == pytest.approx([0.975, 0.975, 1 - 1 / 70, 0.99, 0.99, 0.99])


def test_the_chosen_horizon_is_the_one_that_is_learned_with():
    def weights(**horizon):
        policy = trainers.train(Toy(continuous=20), updates=2, **SMALL, **horizon).policy
        return policy.log_std.tolist()

    assert weights(gamma="auto") == weights(gamma=0.98) != weights(gamma=0.99)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize(
    ("actions", "learned"), [(40, [-500, 0.1, 5, 9.15, 12.92]), (4, [-500, 0.1, 5, 100, 1000])]
)
def test_a_short_horizon_shrinks_only_large_bonuses_whatever_their_unit(unit, actions, learned):
    settings = {"automatic": ("gamma", "reward_clip")}
    ppo = build("ppo", spec(continuous=actions), **settings)
    rewards = unit * torch.tensor([-500, 0.1, 5, 100, 1000, *[0.1] * 59])
    rollout = dataclasses.replace(bandit_rollout(ppo.policy), rewards=rewards)
    changed = Horizon(ppo.policy, ppo.settings, None, None)(rollout, {}).rewards
    assert (changed[:5] / unit).tolist() == pytest.approx(learned, rel=1e-3)


@pytest.mark.parametrize(("gamma", "usual"), [(0.999, 0.1), (0.9, 0)])
def test_a_bonus_stays_whole_under_a_long_gamma_or_with_no_other_reward(gamma, usual):
    ppo = build("ppo", spec(continuous=40), gamma=gamma, automatic=("reward_clip",))
    (horizon := Horizon(ppo.policy, ppo.settings, None, None)).first.fill_(40)
    rewards = torch.tensor([1000, *[usual] * 63], dtype=torch.float32)
    rollout = dataclasses.replace(bandit_rollout(ppo.policy), rewards=rewards)
    assert torch.equal(horizon(rollout, {}).rewards, rewards)


def test_a_new_run_from_a_stored_policy_keeps_its_horizon():
    trainers.train(Toy(continuous=20), updates=1, name="a", **SMALL, **AUTO)
    lasting = Toy(continuous=20, length=1000)
    [row] = trainers.train(lasting, updates=1, load="a", **SMALL, **AUTO).history
    assert row["gamma"] == pytest.approx(0.98)


@pytest.mark.parametrize(("actions", "std"), [(1, 0.497), (10, 0.497), (80, 0.248)])
def test_many_actions_get_less_noise_in_training_and_once_stored(actions, std):
    fixed = {"updates": 1, "spread": "fixed", "log_std": " Auto", "name": "a"}
    trained = trainers.train(Toy(continuous=actions), **SMALL, **fixed).policy
    for policy in (trained, trainers.load("a")):
        assert policy.log_std.tolist() == pytest.approx([math.log(std)] * actions, abs=2e-3)


def test_auto_is_stored_as_auto_and_a_number_replaces_it():
    stored = yaml.safe_load(unity({"gamma": 0.9}).as_yaml())
    assert {name: stored[name] for name in AUTO} == AUTO | {"gamma": 0.9}
    assert merge("unity", "editor", [Layer(stored)], preset=False).as_data() == stored


def test_a_config_with_auto_serves_a_replay_algorithm_and_other_settings_refuse_it():
    assert unity({"algorithm": "sac", "gamma": "auto"}).settings.gamma == 0.99
    with pytest.raises(UserError, match="lr must be a number"):
        unity({"lr": "auto"})


def test_a_search_may_keep_auto_or_try_a_number():
    space = configs.choose_space(merge("Build", "unity", []), None, [], loads=False)
    assert {"auto", 0.99} <= {*space["gamma"]}
