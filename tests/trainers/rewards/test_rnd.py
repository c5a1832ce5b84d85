import dataclasses

import pytest
import torch

import trainers
from benchmarks.maze import Maze
from tests.trainers.rewards.test_curiosity import steps
from tests.trainers.toys import spec, vector
from trainers import algorithms
from trainers.batches import Inputs
from trainers.policies.policy import Policy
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
