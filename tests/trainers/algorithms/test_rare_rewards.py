"""Scenes that pay nothing, or a rare, large bonus."""

import dataclasses

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import trainers
from tests.trainers.toys import Echo, Toy, bandit_rollout, build, spec, vector
from trainers.critics.returns import ReturnNormalizer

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


@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_compressed_returns_come_back_whole_and_a_bonus_leaves_room_for_the_rest(size):
    returns = size * torch.cat([torch.linspace(1, 5, 99), torch.tensor([1000.0])])[:, None]
    spans = []
    for compresses in (False, True):
        normalizer = ReturnNormalizer(1, compresses)
        normalizer.start(torch.ones(100), returns)
        normalizer.update(returns)
        assert_close(normalizer.denormalize(normalizer(returns)), returns, rtol=1e-4, atol=0)
        spans.append(normalizer(returns[98]) - normalizer(returns[0]))
    assert spans[0] < 0.05 < 1 < spans[1]


def test_returns_stay_linear_where_most_steps_pay_nothing_or_the_critic_has_learned():
    sparse, learned, returns = (
        ReturnNormalizer(1, True),
        ReturnNormalizer(1, True),
        torch.ones(3, 1),
    )
    sparse.start(torch.tensor([0.0, 0, 1]), returns)
    learned.update(returns)
    learned.start(torch.ones(3), returns)
    assert sparse.scale == learned.scale == 0


def test_compression_leaves_a_rare_bonus_worth_its_expected_value():
    class Lottery(Echo):
        """The second choice pays 1,000 one time in twenty, and else a tenth of the first's 1."""

        def reward(self, seen, actions):
            return np.where(actions[:, 0], np.where(self.random.random(8) < 0.05, 1000, 0.1), 1)

    settings = SMALL | {"updates": 15, "rollout": 32, "lr": 1e-2, "compress_returns": True}
    policy = trainers.train(Lottery(0, (2,), length=1), batch_size=32, **settings).policy
    assert policy.act(np.zeros((100, 2)), deterministic=False).mean() > 0.9
