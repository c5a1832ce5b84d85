import itertools

import numpy as np
import pytest
import torch

from envs import Step
from tests.trainers.toys import spec
from trainers.batches import minibatches
from trainers.experience.returns import generalized_advantages
from trainers.experience.rollout import RolloutBuffer
from trainers.policies.policy import Policy
from trainers.settings import OnPolicy


def rollout_buffer(**settings):
    settings = OnPolicy(**{"normalize": False, "hidden": (), **settings})
    policy = Policy(spec(1, 1), settings, torch.Generator())
    return RolloutBuffer(policy.buffer_spec(), policy, settings)


def feed(buffer, endings, waiting, shaping=None):
    """Rows are (slot, observation, reward), and for an ending also whether it is terminal."""
    slots, seen, rewards = np.array([row[:3] for row in endings + waiting], "f").T
    terminated = np.array([row[3] for row in endings], bool)
    buffer.add(Step(slots.astype(int), {"o": seen[:, None]}, rewards, terminated, None, shaping))
    buffer.record(slots[len(endings) :].astype(int), -seen[len(endings) :, None])


def advantages_by_observation(rollout, gamma, gae_lambda):
    """With a critic whose value is the observation itself."""
    values, last_values = rollout.inputs.vector[:, 0], rollout.last_inputs.vector[:, 0]
    assert torch.equal(rollout.choices[:, 0], -values)
    advantages = generalized_advantages(rollout, values, last_values, gamma, gae_lambda)
    return dict(zip(values.tolist(), advantages.tolist(), strict=True))


def test_advantages_follow_each_agent_on_numbers_worked_by_hand():
    buffer = rollout_buffer()
    feed(buffer, [], [(0, 1, 0), (1, 2, 0)])
    feed(buffer, [], [(0, 4, 1)])
    feed(buffer, [(0, 16, 2, True), (1, 8, 3, False)], [(0, 6, 0)])
    with buffer.rollout() as rollout:
        # At 4: 2 + 0 - 4 = -2. At 1: (1 + 4/2 - 1) - 2/4 = 1.5. At 2, truncated: 3 + 8/2 - 2 = 5.
        assert advantages_by_observation(rollout, 0.5, 0.5) == {4: -2, 1: 1.5, 2: 5}


@pytest.mark.parametrize("seed", range(10))
def test_every_decision_of_agents_on_different_ticks_is_learned_once_with_its_own_return(seed):
    random, labels = np.random.default_rng(seed), itertools.count(1)
    buffer, latest, outcomes, learned = rollout_buffer(rollout=6), {}, {}, 0
    for _ in range(200):
        endings, waiting = [], []
        for slot in random.permutation(6)[: random.integers(1, 6)].tolist():
            ends = slot in latest and random.random() < 0.2
            if ends:
                endings.append((slot, next(labels), random.integers(5), random.random() < 0.5))
                outcomes[latest.pop(slot)] = endings[-1][1:]
            if not ends or random.random() < 0.5:
                waiting.append((slot, next(labels), random.integers(5) * (slot in latest)))
                if slot in latest:
                    outcomes[latest[slot]] = (*waiting[-1][1:], False)
                latest[slot] = waiting[-1][1]
        feed(buffer, endings, waiting)
        if buffer.ready():
            expected = {}
            for seen, (after, reward, terminal) in sorted(outcomes.items(), reverse=True):
                td_error = reward + 0.9 * after * (not terminal) - seen
                expected[seen] = td_error + 0.9 * 0.8 * expected.get(after, 0)
            with buffer.rollout() as rollout:
                got = advantages_by_observation(rollout, 0.9, 0.8)
            assert got == pytest.approx(expected, rel=1e-4, abs=1e-3)
            outcomes, learned = {}, learned + 1
    assert learned > 5
    assert len(buffer.tape.next) < 200  # of some 700 rows that passed through


def test_shaping_rewards_are_weighted_and_added_after_rewards_are_clipped():
    buffer = rollout_buffer(reward_clip=10, shaping=0.5)
    feed(buffer, [], [(0, 1, 0)])
    feed(buffer, [], [(0, 2, 1000)], shaping=np.array([4], "f"))
    with buffer.rollout() as rollout:
        assert rollout.rewards.tolist() == [12]


def test_learning_sees_observations_as_acting_did_and_then_the_normalizer_is_updated():
    buffer = rollout_buffer(normalize=True)
    normalizer = buffer._pipeline.normalizer
    normalizer.update(torch.tensor([[0.0], [4.0]]))
    feed(buffer, [], [(0, 8, 0)])
    feed(buffer, [], [(0, 100, 0)])
    with buffer.rollout() as rollout:
        assert rollout.inputs.vector.item() == pytest.approx((8 - 2) / 2)
    assert normalizer.mean.item() == pytest.approx(4)


@pytest.mark.parametrize(("rows", "sizes"), [(8, [4, 4]), (9, [3, 3, 3]), (3, [3])])
def test_minibatches_hold_every_row_once_with_its_columns_together(rows, sizes):
    column = torch.arange(rows)
    parts = list(minibatches(((-column,), None, column), 4, torch.Generator().manual_seed(0)))
    assert [len(part[2]) for part in parts] == sizes
    assert sorted(torch.cat([part[2] for part in parts]).tolist()) == list(range(rows))
    assert all(torch.equal(-nested[0], plain) and none is None for nested, none, plain in parts)
