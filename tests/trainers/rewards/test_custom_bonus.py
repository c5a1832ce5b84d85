"""A user's own reward bonus."""

from pathlib import Path

import pytest
import torch

import trainers
from tests.trainers.runs import assert_same, learned, rows, signal_at
from tests.trainers.toys import Toy
from trainers import algorithms

BONUSES = """
import torch
from torch import nn

class Constant:
    def __init__(self, spec, settings, generator):
        pass

    def bonus(self, rollout, metrics):
        return [0.25] * len(rollout.rewards)

class FirstNumber(Constant):
    def bonus(self, rollout, metrics):
        return rollout.next_inputs.vector[:, 0]

class Stateful:
    def __init__(self, spec, settings, generator):
        self.generator, self.calls, self.layer = generator, 0, nn.Linear(spec.width, 1)
        self.optimizer = torch.optim.Adam(self.layer.parameters())

    def bonus(self, rollout, metrics):
        self.calls += 1
        errors = self.layer(rollout.inputs.vector).squeeze(1).square()
        self.optimizer.zero_grad()
        errors.mean().backward()
        self.optimizer.step()
        metrics["novelty"] = errors
        return errors / self.calls + torch.rand(len(errors), generator=self.generator)

class Column(Constant):
    def bonus(self, rollout, metrics):
        return rollout.rewards[:, None]

class NotANumber(Constant):
    def bonus(self, rollout, metrics):
        return rollout.rewards * float("nan")

class Nothing(Constant):
    def bonus(self, rollout, metrics):
        pass

class Wordy(Constant):
    def bonus(self, rollout, metrics):
        metrics["mood"] = "curious"
        return rollout.rewards

class Misnamed:
    def reward(self, rollout, metrics):
        pass
"""
POLE = "-e CartPole-v1 -c 2 --set batch_size=8 --set video_seconds=0"
RUNS = {
    "ppo": f"{POLE} -t 4 --set rollout=8 --set epochs=2",
    "dqn": f"{POLE} -t 12 -a dqn --set prefill_steps=16 --set n_step=3",
}


@pytest.fixture(autouse=True)
def file(troupe):
    Path("bonuses.py").write_text(BONUSES)


def first_batch(monkeypatch, algorithm, bonus, **settings):
    """On a task that has a reward of 1 at each of its 5 steps."""
    batches = []
    monkeypatch.setattr(
        algorithms.find(algorithm), "update", lambda _, batch, __: batches.append(batch)
    )
    settings |= {"reward_bonus": f"bonuses.py:{bonus}", "normalize": False, "updates": 1}
    settings["normalize_rewards"] = False
    result = trainers.train(Toy(0, (2,)), algorithm, progress=False, **settings)
    assert result.return_mean == 5
    return batches[0]


def test_it_is_added_to_each_reward_of_a_rollout(monkeypatch):
    rollout = first_batch(monkeypatch, "ppo", "FirstNumber", rollout=8)
    assert torch.equal(rollout.rewards, 1 + rollout.next_inputs.vector[:, 0])


def test_it_is_added_to_each_replayed_reward(monkeypatch):
    batch = first_batch(monkeypatch, "dqn", "FirstNumber", prefill_steps=80, n_step=1)
    assert torch.equal(batch.rewards, 1 + batch.next_inputs.vector[:, 0])


def test_it_is_discounted_over_the_steps_of_an_n_step_return(monkeypatch):
    batch = first_batch(monkeypatch, "dqn", "Constant", prefill_steps=80, n_step=3, gamma=0.5)
    assert {*batch.rewards.tolist()} == {1.25, 1.25 * 1.5, 1.25 * 1.75}


@pytest.mark.parametrize("line", RUNS.values(), ids=RUNS)
def test_its_state_is_stored_and_its_metrics_are_logged(troupe, monkeypatch, line):
    line += " --set reward_bonus=bonuses.py:Stateful"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 20)
    assert (troupe(f"{line} -n a")[0], troupe("--resume")[0]) == (130, 0)
    assert_same("a", "alone")
    [calls] = [value for name, value in learned("a").items() if name.endswith("bonus.calls")]
    assert calls > 2
    assert min(float(rows("a")[-1][name]) for name in ("novelty", "reward_bonus")) > 0


@pytest.mark.parametrize("line", RUNS.values(), ids=RUNS)
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Column", "must give one bonus for each row"),
        ("NotANumber", "gave a bonus of NaN or infinity"),
        ("Nothing", "failed in bonus()"),
        ("Wordy", "failed in bonus()"),
        ("Misnamed", "must be a class with a method bonus(rollout, metrics)"),
    ],
)
def test_a_faulty_bonus_is_refused_by_name(troupe, line, name, message):
    status, _, messages = troupe(f"{line} --set reward_bonus=bonuses.py:{name}")
    assert status == 2
    assert f"bonuses.py:{name} {message}" in messages
