import dataclasses

import pytest
import torch

import trainers
from benchmarks.rows import Attempt, matching
from tests.trainers.toys import ON_POLICY, Echo, spec
from trainers import algorithms
from trainers.batches import Inputs, Rollout
from trainers.policies.policy import Policy
from trainers.rewards.curiosity import Curiosity
from trainers.settings import OnPolicy


def steps(places):
    """On a ring of one-hot places, choice 0 steps back and choice 1 forward. No reward."""
    choices = torch.arange(len(places)) // 8 % 2
    now, after = (Inputs(torch.eye(12)[at % 12]) for at in (places, places + 2 * choices - 1))
    rows = torch.arange(len(places))
    choices = choices[:, None].float()
    return Rollout(now, None, choices, 0.0 * rows, rows < 0, rows + len(rows), after)


def test_the_bonus_falls_on_states_seen_often_and_stays_high_on_new_ones():
    settings = OnPolicy(curiosity=0.5, batch_size=32)
    policy = Policy(spec(12, 0, (2,)), settings, torch.Generator())
    curiosity = Curiosity(policy, settings, torch.Generator().manual_seed(0), None)
    familiar, new = steps(1 + torch.arange(64) % 4), steps(7 + torch.arange(64) % 4)
    bonuses = [curiosity(familiar, {}).rewards.mean() for _ in range(60)]
    assert bonuses[0] == pytest.approx(0.5, rel=0.1)
    assert bonuses[-1] < bonuses[0] / 5
    rewarded = dataclasses.replace(new, rewards=new.rewards + 100)
    assert curiosity(rewarded, {}).rewards.mean() - 100 > 5 * bonuses[-1]


@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_any_algorithm_learns_from_the_bonus_and_logged_returns_leave_it_out(
    algorithm, monkeypatch
):
    kind, seen = algorithms.find(algorithm), []
    monkeypatch.setattr(kind, "update", lambda _, rollout, __: seen.append(rollout.rewards))
    env = Echo(1, (2,))
    env.reward = lambda rows, _: 0 * rows[:, 0]
    result = trainers.train(env, algorithm, updates=1, rollout=8, curiosity=0.1, progress=False)
    assert (seen[0].min() > 0, result.return_mean) == (True, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "score"), [("with curiosity", 1), ("without", 0)])
def test_a_sparse_maze_is_solved_only_with_curiosity(name, score, tmp_path):
    attempt = Attempt(*matching([f"ppo/maze/{name}"]), seed=0, store=tmp_path)
    attempt.finish()
    assert attempt.metrics()["score"] == score
