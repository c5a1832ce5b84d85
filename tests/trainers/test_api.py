import dataclasses
import math
import signal
import types
from pathlib import Path

import numpy as np
import pytest
import torch

import envs
import trainers
from tests.trainers.toys import Echo, Toy, vector
from trainers import UserError, algorithms, presets
from trainers.checkpoint import state
from trainers.checkpoint.format import Checkpoint
from trainers.config.merge import merge
from trainers.training import evaluation
from trainers.training.collector import LocalCollector
from trainers.training.trainer import Trainer

SMALL = {"rollout": 8, "epochs": 1, "hidden": [4]}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(env, **settings):
    return trainers.train(env, progress=False, **SMALL | settings)


def test_a_loaded_policy_acts_as_the_trained_one_in_gymnasiums_own_terms(tmp_path):
    with envs.make("Pendulum-v1", copies=2) as env:
        result = train(env, frames=100, name="swing", video_seconds=0)
    loaded, observation = trainers.load("save_model/swing"), np.array([0.6, 0.8, 3.0])
    assert loaded.act(observation) == result.policy.act(observation) != 0
    assert loaded.act(observation).shape == (1,)
    assert "copies: 2" in (tmp_path / "save_model/swing/config.yaml").read_text()


def test_a_run_without_a_name_writes_nothing(tmp_path):
    assert train(Toy(), updates=2).frames == 2 * 8 * 8
    assert not any(tmp_path.iterdir())


def test_the_seed_alone_decides_the_weights():
    def weights(seed):
        torch.manual_seed(np.random.default_rng().integers(1000))
        return vector(train(Echo(), updates=3, seed=seed).policy)

    assert torch.equal(weights(1), weights(1))
    assert not torch.equal(weights(1), weights(2))


@pytest.mark.parametrize(
    ("stop", "frames"),
    [
        ({"frames": 65}, 128),
        ({"updates": 3}, 192),
        ({"episodes": 24}, 128),
        ({"target_score": 5}, 128),  # the first update after 20 equal episodes
        ({"frames": 1000, "updates": 1}, 64),
        ({"seconds": 1e-9}, 0),
    ],
)
def test_a_run_stops_at_its_first_limit(stop, frames):
    assert train(Toy(), **stop).frames == frames


def test_every_copy_plays_its_quota_so_short_episodes_are_not_favored():
    policy = train(Toy(), updates=1).policy
    scores = trainers.evaluate(policy, Toy(paces=(1, 1), length=(1, 9)), episodes=6)
    assert dataclasses.astuple(scores)[:7] == (6, 30, 5, 4, 1, 5, 1)


def test_a_test_changes_nothing_in_the_policy():
    policy = train(Toy(), updates=1).policy
    before = state.capture(policy)
    assert trainers.evaluate(policy, Toy(terminal=False), episodes=3).ended_early == 0
    assert all(torch.equal(weight, before[name]) for name, weight in policy.state_dict().items())


def test_an_environment_must_inherit_from_env():
    toy, policy = Toy(), train(Toy(), updates=1).policy
    lookalike = types.SimpleNamespace(**{name: getattr(toy, name) for name in dir(toy)})
    with pytest.raises(UserError, match=r"must inherit from envs\.Env, and SimpleNamespace"):
        train(lookalike, name="a")
    with pytest.raises(UserError, match=r"must inherit from envs\.Env"):
        trainers.evaluate(policy, lookalike)
    assert not Path("save_model").exists()


def test_a_test_of_endless_episodes_gives_up(monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_STEPS", 50)
    policy = train(Toy(), updates=1).policy
    with pytest.raises(UserError, match=r"No episode of agent ended in 50 steps.*--max-step"):
        trainers.evaluate(policy, Toy(length=10**9), 1)


def test_state_of_an_unknown_type_cannot_be_left_out_silently():
    learner = Trainer(LocalCollector(Toy()), merge("toy", "gymnasium", [])).learners["agent"]
    learner.team = {1, 2}
    with pytest.raises(TypeError, match="an object of type set"):
        state.capture(learner)


class Faulty(Toy):
    """Misbehaves in the third rollout."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def reward(self, seen, actions):
        return np.full(len(seen), self.fault() if self.tick == 20 else 1.0)


def saved_updates():
    checkpoint = Checkpoint.read(Path("save_model/a/checkpoints/last.pt"))
    assert vector(checkpoint.policies()["agent"]).isfinite().all()
    return checkpoint.behaviors["agent"]["state"]["updates"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, envs.UserError])
def test_a_run_that_is_stopped_or_loses_its_environment_saves_first(error):
    def fail():
        raise error

    with pytest.raises(error):
        train(Faulty(fail), name="a")
    assert saved_updates() == 2


def test_ctrl_c_during_an_update_lets_it_finish(monkeypatch):
    ppo = algorithms.find("ppo")
    update = ppo.update
    monkeypatch.setattr(
        ppo, "update", lambda *args: signal.raise_signal(signal.SIGINT) or update(*args)
    )
    with pytest.raises(KeyboardInterrupt):
        train(Toy(), name="a")
    assert saved_updates() == 1


def test_nan_from_the_environment_is_named_and_never_saved():
    with pytest.raises(UserError, match="NaN or infinity in a reward"):
        train(Faulty(lambda: math.nan), name="a")
    assert saved_updates() == 2


def test_the_best_checkpoint_is_the_one_with_the_best_recent_returns(tmp_path):
    class Peak(Toy):
        def reward(self, seen, actions):
            return np.full(len(seen), -abs(self.tick - 150))

    train(Peak(length=1), name="a", updates=40)
    best = Checkpoint.read(tmp_path / "save_model/a/checkpoints/best.pt")
    assert best.behaviors["agent"]["state"]["updates"] in (19, 20)  # 8 ticks each


class Pair(Toy):
    """A second behavior, with other actions, joins on the tenth tick."""

    def reset(self):
        self.guest = Toy(0, (3,), paces=(1, 1))
        return super().reset()

    def step(self, actions):
        steps = super().step(actions)
        if self.tick >= 10:
            self.specs["=guest"] = self.guest.specs["agent"]
            late = self.guest.step({"agent": actions["=guest"]}) if self.tick > 10 else None
            steps["=guest"] = (late or self.guest.reset())["agent"]
        return steps


def test_each_behavior_gets_its_own_policy_whenever_it_appears(tmp_path):
    result = train(Pair(), name="a", updates=6)
    assert [policy.spec.branches for policy in result.policies.values()] == [(), (3,)]
    assert trainers.load("a", behavior="=guest").act([0, 0]).shape == (1,)
    with pytest.raises(UserError, match="policies for agent, =guest"):
        trainers.load("a")
    assert "\n'=guest,16,1," in (tmp_path / "save_model/a/progress.csv").read_text()


def test_a_preset_for_a_preprocessed_task_is_skipped(monkeypatch, tmp_path):
    both = [{"gamma": 0.5}, {"frame_stack": 3, "gamma": 0.6}]
    monkeypatch.setattr(presets, "matching", lambda *_: both)
    with envs.make("CartPole-v1", 2, action_repeat=2) as env:
        small = {"updates": 1, "rollout": 4, "video_seconds": 0, "progress": False}
        result = trainers.train(env, name="a", store_dir=tmp_path, **small)
    config = Checkpoint.read(result.checkpoint).config
    assert [config[key] for key in ("frame_stack", "action_repeat", "gamma")] == [1, 2, 0.5]
