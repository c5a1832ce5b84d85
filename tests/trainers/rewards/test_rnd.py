import dataclasses

import numpy as np
import pytest
import torch
from torch import nn

import trainers
from benchmarks.maze import Maze
from envs import Sensor, Spec
from tests.trainers.algorithms.test_imitation import expert_buffer
from tests.trainers.rewards.test_curiosity import steps
from tests.trainers.toys import spec, vector
from trainers import algorithms
from trainers.batches import Episode, Inputs, Rollout
from trainers.networks.hypernetwork import GoalConditionedMLP
from trainers.optim import compile as compiling
from trainers.policies.policy import Policy
from trainers.rewards import TRANSFORMS
from trainers.rewards.curiosity import Curiosity
from trainers.rewards.models import SignalInputs
from trainers.rewards.rnd import RND
from trainers.setting_fields import fields
from trainers.settings import OnPolicy


def transform(kind, **settings):
    settings = OnPolicy(curiosity=0.5, rnd=0.5, batch_size=32, **settings)
    policy = Policy(spec(12, 0, (2,)), settings, torch.Generator())
    return kind(policy, settings, torch.Generator().manual_seed(0), None)


def test_the_bonus_falls_on_states_seen_often_and_the_target_never_changes():
    rnd = transform(RND)
    target = vector(rnd.models["target"])
    familiar, new = steps(1 + torch.arange(64) % 4), steps(7 + torch.arange(64) % 4)
    bonuses = [rnd(familiar, {}).rewards.mean() for _ in range(30)]
    assert bonuses[0] == pytest.approx(0.5, rel=0.1)
    assert bonuses[-1] < bonuses[0] / 50
    assert rnd(new, {}).rewards.mean() > bonuses[0]
    assert torch.equal(vector(rnd.models["target"]), target)


@pytest.mark.parametrize(("kind", "is_surprised"), [(RND, False), (Curiosity, True)])
def test_unlike_curiosity_it_pays_nothing_for_a_jump_between_familiar_states(kind, is_surprised):
    signal, walk = transform(kind), steps(torch.arange(96) % 12)
    for _ in range(40):
        usual = signal(walk, {}).rewards.mean()
    jumps = dataclasses.replace(walk, last_inputs=Inputs(walk.last_inputs.vector.roll(5, 1)))
    assert (signal(jumps, {}).rewards.mean() > 1.3 * usual) == is_surprised


def test_every_algorithm_that_takes_curiosity_takes_rnd():
    known = [fields(algorithms.find(name).Settings) for name in algorithms.CLASSES]
    assert ["rnd" in names for names in known] == ["curiosity" in names for names in known]


def test_a_signal_has_layers_of_its_own():
    rnd, curiosity = transform(RND, rnd_hidden=(5, 6)), transform(Curiosity, curiosity_hidden=(7,))
    for network, widths in ((rnd.models["target"], [5, 6]), (curiosity.models["encoder"], [7])):
        assert [layer.out_features for layer in network.mlp.layers[:-1]] == widths


@pytest.mark.parametrize("signal", ["curiosity", "rnd", "gail"])
def test_a_signal_learns_with_encoders_of_its_own(signal, monkeypatch):
    monkeypatch.setattr(compiling, "CompiledStep", lambda step, prepare: step)  # which is quicker
    sensors = {"goal": Sensor((2,), is_goal=True), "camera": Sensor((4, 4, 3), "uint8")}
    own = {"hidden": (5,), "visual_encoder": "fully_connected", "goal_conditioning": "hyper"}
    settings = OnPolicy(**{f"{signal}_{name}": value for name, value in own.items()})
    policy = Policy(Spec(sensors, (), (), (2,)), settings, torch.Generator())
    seen = [np.ones((3, 2), "f"), np.ones((3, 4, 4, 3), np.uint8)]
    expert = expert_buffer([Episode(seen, np.zeros((2, 1), "f"), False)], policy)
    models = TRANSFORMS[signal].build(policy, settings, torch.Generator(), expert)
    inputs, rows, metrics = expert.sample(2).inputs, torch.zeros(2), {}
    models(Rollout(inputs, None, rows[:, None], rows, rows > 0, rows.long(), inputs), metrics)
    parts = [*(models.discriminator if signal == "gail" else models.models).modules()]
    assert any(isinstance(part, GoalConditionedMLP) for part in parts)
    assert any(isinstance(part, nn.Linear) and part.weight.shape == (5, 48) for part in parts)
    assert 0 < metrics[f"{signal}_loss"] < 100


@pytest.mark.parametrize("own", [None, False, True])
@pytest.mark.parametrize("policys", [False, True])
def test_a_signal_reads_normalized_observations_only_if_it_is_set_to(policys, own):
    policy = Policy(spec(1), OnPolicy(normalize=policys), torch.Generator())
    policy.update_normalizer(seen := {"observation": torch.tensor([[10.0], [14.0]])})
    read = SignalInputs(policy, own)
    read.update(inputs := policy.inputs(seen))
    wanted = [-1, 1] if (policys if own is None else own) else [10, 14]
    assert read(inputs).vector[:, 0].tolist() == pytest.approx(wanted)


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [None, 0.99])
def test_it_solves_the_maze_that_ppo_alone_does_not(gamma):
    """`test_curiosity.py` shows the failure of PPO alone, with these settings."""
    settings = {"normalize": False, "epochs": 4, "entropy": 0.01, "lr": 1e-3, "frames": 5e5}
    settings |= {"rnd": 0.005, "rnd_gamma": gamma, "target_score": 0.9, "eval_frequency": 20_000}
    assert trainers.train(Maze, "ppo", progress=False, **settings).return_mean > 0.9
