import dataclasses

import pytest
import torch

import trainers
from benchmarks.rows import Attempt, matching
from tests.trainers.toys import ON_POLICY, Echo, spec
from trainers import algorithms
from trainers.batches import Rollout
from trainers.rewards.curiosity import Curiosity
from trainers.settings import OnPolicy


def steps(places):
    """On a ring of one-hot places, choice 0 steps back and choice 1 forward. No step is paid."""
    choices = torch.arange(len(places)) // 8 % 2
    now, after = (torch.eye(12)[it % 12] for it in (places, places + 2 * choices - 1))
    rows = torch.arange(len(places))
    return Rollout(
        (now,), None, choices[:, None].float(), 0.0 * rows, rows < 0, rows + len(rows), (after,)
    )


def test_the_bonus_falls_on_states_seen_often_and_stays_high_on_new_ones():
    settings = OnPolicy(curiosity=0.5, batch_size=32)
    curiosity = Curiosity(spec(12, 0, (2,)), settings, torch.Generator().manual_seed(0))
    familiar, new = steps(1 + torch.arange(64) % 4), steps(7 + torch.arange(64) % 4)
    bonuses = [curiosity.reward(familiar, {}).rewards.mean() for _ in range(60)]
    assert bonuses[0] == pytest.approx(0.5, rel=0.1)
    assert bonuses[-1] < bonuses[0] / 5
    paid = dataclasses.replace(new, rewards=new.rewards + 100)
    assert curiosity.reward(paid, {}).rewards.mean() - 100 > 5 * bonuses[-1]


@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_any_algorithm_learns_from_the_bonus_and_reports_stay_without_it(algorithm, monkeypatch):
    kind, seen = algorithms.find(algorithm), []
    monkeypatch.setattr(kind, "update", lambda _, rollout, __: seen.append(rollout.rewards))
    env = Echo(1, (2,))
    env.reward = lambda rows, _: 0 * rows[:, 0]
    result = trainers.train(env, algorithm, updates=1, rollout=8, curiosity=0.1, progress=False)
    assert (seen[0].min() > 0, result.return_mean) == (True, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "score"), [("with curiosity", 1), ("without", 0)])
def test_a_sparse_maze_is_solved_with_it_and_not_without(name, score, tmp_path):
    attempt = Attempt(*matching([f"ppo/maze/{name}"]), seed=0, store=tmp_path)
    attempt.finish()
    assert attempt.metrics()["score"] == score
