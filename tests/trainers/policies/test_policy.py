import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from envs import Sensor, Spec
from tests.trainers import reference
from tests.trainers.toys import spec, stir, vector
from trainers import UserError
from trainers.algorithms.ddpg import DDPG
from trainers.algorithms.sac import SAC
from trainers.batches import Inputs
from trainers.networks.normalizer import Normalizer
from trainers.policies.actor import SamplingActor, SquashingActor
from trainers.policies.policy import Policy
from trainers.settings import PolicySettings

PLAIN = {"observation": Sensor((3,))}


def make(shape, seed=1):
    settings = PolicySettings(hidden=(5, 4), log_std=-0.5)
    return stir(Policy(shape, settings, torch.Generator().manual_seed(0)), seed=seed)


@pytest.mark.parametrize("branches", [(), (2, 3)])
def test_distributions_agree_with_torchs(branches):
    p, q = (make(spec(3, 2, branches), seed) for seed in (1, 2))
    inputs = Inputs(torch.linspace(-2, 2, 30).reshape(10, 3))
    ours, weights = p.distribution(inputs, None), vector(p).double()
    choices = ours.sample(torch.linspace(-1, 1, 10 * p.head.widths.noise).reshape(10, -1)).detach()
    assert_close(ours.log_prob(choices), reference.log_prob(p, weights, inputs, choices).float())
    assert_close(ours.entropy(), reference.entropy(p, weights, inputs).float())
    expected = reference.mean_kl(p, weights, vector(q).double(), inputs).float()
    assert_close(ours.kl(q.distribution(inputs, None)).mean(), expected)


@pytest.mark.parametrize("seed", range(20))
def test_the_numpy_actor_computes_what_the_torch_policy_does(seed):
    random = np.random.default_rng(seed)
    branches = tuple(random.integers(2, 5, random.integers(3)).tolist())
    continuous = int(random.integers(0 if branches else 1, 4))
    shapes = [
        tuple(random.integers(1, 4, random.integers(3)).tolist()) for _ in range(1 + seed % 3)
    ]
    sensors = {f"obs_{i}": Sensor(shape) for i, shape in enumerate(shapes)}
    low, high = (-2.0, -math.inf, 0.0)[:continuous], (6.0, math.inf, math.inf)[:continuous]
    policy = make(Spec(sensors, low, high, branches), seed)
    if seed % 2:
        policy.normalizer.update(torch.tensor(random.normal(1, 0.2, (9, policy.spec.width))))
    seen = {
        name: random.normal(0, 2, (7, *each.shape)).astype("f") for name, each in sensors.items()
    }
    masks = random.random((7, sum(branches))) < 0.5
    masks[:, np.cumsum(branches, dtype=int) - 1] = True

    actor = policy.actor(np.random.default_rng(0))
    assert isinstance(actor, SamplingActor)
    noise = policy.head.noise(7, np.random.default_rng(0))
    tensors = {name: torch.tensor(values) for name, values in seen.items()}
    expected = policy(tensors, torch.tensor(masks), torch.tensor(noise))
    for ours, theirs in zip(actor(seen, masks), expected, strict=True):
        assert_close(torch.tensor(ours), theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_numpy_actor_carries_the_recurrent_state_that_the_torch_policy_does(cell):
    settings = PolicySettings(hidden=(5,), rnn=True, cell=cell, memory_size=4)
    policy = stir(Policy(spec(3, 2, (3,)), settings, torch.Generator().manual_seed(0)))
    random = np.random.default_rng(1)
    policy.normalizer.update(torch.tensor(random.normal(1, 0.2, (9, 3))))
    ours, theirs = (make(np.random.default_rng(0)) for make in (policy.actor, policy.torch_actor))
    assert isinstance(ours, SamplingActor)
    for rows in (7, 1, 200, 7):
        seen = {"observation": random.normal(0, 2, (rows, 3)).astype("f")}
        memory = random.normal(0, 1, (rows, policy.memory_width)).astype("f")
        assert_close(ours(seen, None, memory), theirs(seen, None, memory), rtol=1e-4, atol=1e-4)
        stir(policy, seed=rows)
        ours.refresh()


@pytest.mark.parametrize("epsilon", [0.0, 0.4])
@pytest.mark.parametrize(
    ("algorithm", "settings"), [(SAC, {}), (DDPG, {"noise_correlation": 0.8, "action_noise": 0.5})]
)
def test_an_actor_critic_explores_in_numpy_as_it_does_in_torch(algorithm, settings, epsilon):
    shape, settings = Spec(PLAIN, (-2.0, 0.0), (6.0, 1.0)), algorithm.Settings(**settings)
    policy = algorithm.Policy(shape, replace(settings, hidden=(5,)), torch.Generator())
    stir(policy).epsilon.fill_(epsilon)
    seen = {"observation": np.ones((20_000, 3), np.float32)}
    state = np.full((20_000, 2), 0.7, np.float32) if policy.state_width else None
    assert isinstance(policy.actor(), SquashingActor)
    assert_close(policy.actor()(seen, None), policy.torch_actor()(seen, None))
    ours, theirs = (
        np.hstack(make(np.random.default_rng(0))(seen, None, state))
        for make in (policy.actor, policy.torch_actor)
    )
    assert ours.dtype == np.float32
    for column, expected in zip(ours.T, theirs.T, strict=True):
        levels = np.quantile(expected, np.linspace(0.05, 0.95, 10)) + 1e-5
        shares = [(values[:, None] <= levels).mean(0) for values in (column, expected)]
        assert shares[0] == pytest.approx(shares[1], abs=0.02)


def test_the_actor_draws_with_the_distributions_own_probabilities():
    policy, seen = make(spec(3, 1, (3,))), np.ones((20_000, 3), np.float32)
    choices, _ = policy.actor(np.random.default_rng(0))({"observation": seen}, None)
    normal, branch = reference.parts(policy, vector(policy).double(), Inputs(torch.ones(1, 3)))
    assert choices[:, 0].mean() == pytest.approx(normal.mean.item(), abs=0.03)
    assert choices[:, 0].std() == pytest.approx(normal.stddev.item(), rel=0.03)
    shares = np.bincount(choices[:, 1].astype(int), minlength=3) / len(seen)
    assert shares == pytest.approx(branch.probs[0].numpy(), abs=0.015)


def test_act_gives_actions_in_the_environments_units():
    policy = make(Spec(PLAIN, (10.0, 0.0, -math.inf), (20.0, 4.0, math.inf)))
    last = policy.network.mlp.layers[-1]
    last.weight.data.zero_()
    last.bias.data = torch.tensor([0.5, -7.0, 30.0])
    assert policy.act([1, 2, 3]).tolist() == [17.5, 0, 30]
    assert policy.act(np.zeros((4, 3))).shape == (4, 3)


def test_act_takes_nested_categories_and_gives_an_allowed_discrete_action():
    sensors = {"hand.0": Sensor((), "int64", (2, 5)), "hand.1": Sensor((2,))}
    policy = make(Spec(sensors, branches=(3,), action_shape=(), first_choice=-1))
    for index, action in enumerate((-1, 0, 1)):
        answer = policy.act({"hand": (4, [0.5, 1])}, masks=np.arange(3) == index)
        assert answer == action and isinstance(answer, np.integer)
    seen = {"hand.0": torch.tensor([4]), "hand.1": torch.tensor([[0.5, 1]])}
    assert policy.vector(seen).tolist() == [[0, 0, 1, 0.5, 1]]


def test_act_names_the_shape_that_it_wants():
    with pytest.raises(UserError, match=r"takes shape \(3,\).*not \(4,\)"):
        make(spec()).act(np.zeros(4))


@pytest.mark.parametrize("seed", range(5))
def test_running_moments_equal_those_of_all_rows_at_once(seed):
    random, normalizer = np.random.default_rng(seed), Normalizer(2)
    batches = [
        random.normal(100 * random.random(), 3, (random.integers(1, 9), 2)) for _ in range(6)
    ]
    for batch in batches:
        normalizer.update(torch.tensor(batch))
    assert normalizer.mean.numpy() == pytest.approx(np.concatenate(batches).mean(0))
    assert normalizer.variance.numpy() == pytest.approx(np.concatenate(batches).var(0))


def test_a_constant_column_standardizes_to_zero():
    normalizer, rows = Normalizer(1), torch.full((100, 1), 1800.1)
    normalizer.update(rows)
    assert normalizer(rows).abs().max() < 0.01
