"""Scenes that have paid nothing yet, or pay rarely."""

import dataclasses

import numpy as np
import pytest
import torch

import trainers
from tests.trainers.toys import Toy, bandit_rollout, build, spec, vector

SMALL = {"hidden": [8], "rollout": 16, "epochs": 2, "progress": False}


class Paying(Toy):
    def __init__(self, pay, **options):
        super().__init__(**options)
        self.pay = pay

    def reward(self, seen, actions):
        return np.full(len(seen), self.pay)


@pytest.mark.parametrize("algorithm", ["ppo", "poca", "trpo", "npg", "vpg", "a2c", "ppoc"])
@pytest.mark.parametrize(
    ("pay", "terminal", "learns"), [(0, True, False), (-0.01, False, False), (1, True, True)]
)
def test_a_policy_stays_as_it_is_until_two_rewards_differ(algorithm, pay, terminal, learns):
    settings = {"updates": 3, "entropy": 0} if algorithm == "a2c" else {"updates": 3}
    result = trainers.train(Paying(pay, terminal=terminal), algorithm, **SMALL, **settings)
    assert (result.policy.log_std.item() != pytest.approx(-0.7, abs=1e-7)) == learns


def test_a_scene_that_has_paid_nothing_keeps_its_noise_and_its_learning_rate():
    result = trainers.train(Paying(0), updates=12, adapt_kl=0.02, std_end=0.1, **SMALL)
    assert {row["lr"] for row in result.history} == {3e-4}
    assert len({row["entropy"] for row in result.history}) == 1


def test_after_one_reward_a_rollout_without_any_teaches_but_raises_no_learning_rate():
    ppo = build("ppo", spec(), adapt_kl=10.0, epochs=1, anneal=False)
    ppo.update(paid := bandit_rollout(ppo.policy), 0)
    before, unpaid = vector(ppo.policy), dataclasses.replace(paid, rewards=torch.zeros(64))
    rates = [ppo.update(unpaid, 0)["lr"] for _ in range(3)]
    assert rates == pytest.approx([1.5 * 3e-4] * 3)
    assert not torch.equal(vector(ppo.policy), before)
