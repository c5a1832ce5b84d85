"""Each distribution against `torch.distributions`, or numeric integration."""

import numpy as np
import pytest
import torch
from torch import distributions as theirs
from torch.distributions.relaxed_categorical import ExpRelaxedCategorical
from torch.testing import assert_close

from envs import Sensor, Spec
from tests.trainers.toys import spec, stir
from trainers import UserError
from trainers.batches import Inputs
from trainers.networks.distributions.continuous import Beta, Normal, TanhNormal
from trainers.networks.distributions.discrete import Bernoulli, Categorical, GumbelSoftmax
from trainers.policies.policy import Policy
from trainers.settings import PolicySettings

DRAWS = 100_000


def numbers(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def gumbel(*shape):
    return torch.tensor(np.random.default_rng(0).gumbel(size=shape), dtype=torch.float32)


def squashed(mean, log_std):
    return theirs.TransformedDistribution(
        theirs.Normal(mean, log_std.exp()), theirs.TanhTransform()
    )


PAIRS = {  # from two tables of numbers: ours, and torch's
    "normal": lambda a, b: (Normal(a, b[0] / 2), theirs.Normal(a, (b[0] / 2).exp())),
    "state normal": lambda a, b: (Normal(a, b / 2), theirs.Normal(a, (b / 2).exp())),
    "beta": lambda a, b: (Beta(1 + a.exp(), 1 + b.exp()), theirs.Beta(1 + a.exp(), 1 + b.exp())),
    "bernoulli": lambda a, b: (Bernoulli(3 * a), theirs.Bernoulli(logits=3 * a)),
    "categorical": lambda a, b: (Categorical(a), theirs.Categorical(logits=a[:, None])),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PAIRS)
def test_density_entropy_and_kl_are_torchs(name, seed):
    (p, torch_p), (q, torch_q) = (PAIRS[name](*numbers(seed + shift, 2, 9, 3)) for shift in (0, 10))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        choices = torch_p.sample().float()
    close = {"rtol": 1e-4, "atol": 1e-4}
    assert_close(p.log_prob(choices), torch_p.log_prob(choices).sum(1), **close)
    assert_close(p.entropy(), torch_p.entropy().sum(1), **close)
    assert_close(p.kl(q), theirs.kl_divergence(torch_p, torch_q).sum(1), **close)
    assert_close(p.detach().log_prob(choices), p.log_prob(choices))


@pytest.mark.parametrize(("mean", "log_std"), [(0, -0.7), (1.5, 0), (-0.5, -2), (0.3, 0.4)])
def test_a_tanh_normal_integrates_to_one_and_to_its_entropy_and_kl(mean, log_std):
    u = torch.linspace(-8, 8, 40_001)[:, None]
    p, q = (
        TanhNormal(torch.full_like(u, center), torch.tensor([log_std * 1.0]))
        for center in (mean, 0.2)
    )
    log_p, actions = p.log_prob(u).double(), u[:, 0].double().tanh()

    def integral(values):
        return torch.trapezoid(log_p.exp() * values, actions).item()

    assert integral(1) == pytest.approx(1, abs=1e-4)
    assert p.entropy()[0].item() == pytest.approx(integral(-log_p), abs=2e-3)
    assert p.kl(q)[0].item() == pytest.approx(integral(log_p - q.log_prob(u)), rel=1e-3)
    reference = squashed(torch.tensor(mean, dtype=torch.float64), torch.tensor(log_std * 1.0))
    assert_close(
        log_p[15_000:25_000], reference.log_prob(actions[15_000:25_000]), rtol=1e-4, atol=1e-3
    )
    assert p.log_prob(u + 500).isfinite().all()


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (1.1, 30), (4, 2), (900, 700)])
def test_beta_draws_have_its_density_and_no_noise_gives_the_median(alpha, beta):
    ours = Beta(torch.full((DRAWS, 1), alpha * 1.0), torch.full((DRAWS, 1), beta * 1.0))
    grid = torch.linspace(0, 1, 20_001, dtype=torch.float64)[1:-1]
    density = theirs.Beta(alpha * 1.0, beta * 1.0).log_prob(grid).exp()
    cumulative = (density.cumsum(0) / density.sum()).numpy()
    draws = np.sort(ours.sample(numbers(0, DRAWS, Beta.NOISE_WIDTH)).numpy().ravel())
    assert np.abs(np.interp(draws, grid, cumulative) - np.linspace(0, 1, DRAWS)).max() < 0.006
    middle = ours.sample(torch.zeros(DRAWS, Beta.NOISE_WIDTH))[0].item()
    assert np.interp(middle, grid, cumulative) == pytest.approx(0.5, abs=0.015)


def test_switches_are_drawn_with_their_probabilities_and_obey_masks():
    logits = torch.tensor([[-1.0, 2.0, 3.0, -3.0]]).expand(DRAWS, 4)
    allowed = torch.tensor([[1, 1, 1, 1, 1, 0, 0, 1]], dtype=bool).expand(DRAWS, 8)
    ours = Bernoulli(logits, allowed)
    draws = ours.sample(gumbel(DRAWS, 8))
    assert draws.mean(0).tolist() == pytest.approx([0.269, 0.881, 0, 1], abs=0.005)
    assert_close(ours.log_prob(draws), Bernoulli(logits[:, :2]).log_prob(draws[:, :2]))
    assert_close(ours.entropy(), Bernoulli(logits[:, :2]).entropy())


@pytest.mark.parametrize("temperature", [0.3, 1.0, 4.0])
def test_a_gumbel_softmax_has_torchs_density_a_categorical_argmax_and_a_gradient(temperature):
    logits = torch.tensor([[0.5, 9.0, -1.0, 1.0]], requires_grad=True)
    allowed = torch.tensor([[True, False, True, True]])
    ours = GumbelSoftmax(logits.expand(DRAWS, 4), allowed, temperature)
    draws = ours.sample(gumbel(DRAWS, 4))
    kept = logits[0, allowed[0]].detach()
    reference = ExpRelaxedCategorical(torch.tensor(temperature), logits=kept, validate_args=False)
    assert_close(
        ours.log_prob(draws), reference.log_prob(draws[:, allowed[0]]), rtol=1e-4, atol=1e-3
    )
    shares = draws.argmax(1).bincount() / DRAWS
    assert_close(shares[allowed[0]], kept.softmax(0), rtol=0, atol=0.005)
    assert shares[1] == 0
    draws.exp()[:, 0].mean().backward()
    assert logits.grad[0, 0] > 0 > logits.grad[0, 3]


def test_a_normals_kl_splits_into_that_of_its_mean_and_that_of_its_std():
    old, new = Normal(torch.zeros(1, 1), torch.zeros(1)), Normal(torch.ones(1, 1), torch.ones(1))
    # (1 - 0)^2 / 2, and log e + 1 / (2 e^2) - 1/2.
    assert old.split_kl(new)[0].tolist() == pytest.approx([0.5, 0.5677], abs=1e-4)


@pytest.mark.parametrize("distribution", ["normal", "tanh_normal", "beta"])
@pytest.mark.parametrize("discrete", ["categorical", "gumbel_softmax"])
def test_actions_have_the_likelihood_and_the_mean_of_each_part(distribution, discrete):
    shape = Spec({"observation": Sensor((3,))}, (-1.0,), (1.0,), (3, 2), switches=1)
    hybrid = stir(policy(shape, distribution=distribution, discrete=discrete))
    ours = hybrid.distribution(Inputs(numbers(0, 1, 3)), None)
    values, branch, switch = ours.parts
    if distribution == "beta":
        beta = theirs.Beta(values.alpha, values.beta)
        density, center = beta.log_prob(torch.tensor(0.75)), 2 * beta.mean - 1
    elif distribution == "normal":
        normal = theirs.Normal(values.mean, values.log_std.exp())
        density, center = normal.log_prob(torch.tensor(0.5)), normal.mean
    else:
        density = squashed(values.mean, values.log_std).log_prob(torch.tensor(0.5))
        center = values.mean.tanh()
    probs, on = branch.parameters[0].softmax(1), switch.logits.sigmoid()
    expected = density[0] + probs[:, 2].log() + on[0].log()
    assert_close(ours.action_log_prob(torch.tensor([[0.5, 2, 1]])), expected)
    assert ours.action_log_prob(torch.tensor([[1.0, 2, 1]])).isfinite()
    assert_close(ours.mean_action(), torch.cat([center, probs, 1 - on, on], 1))


def policy(shape, **settings):
    return Policy(shape, PolicySettings(hidden=(5,), **settings), torch.Generator().manual_seed(0))


@pytest.mark.parametrize("distribution", ["normal", "beta"])
@pytest.mark.parametrize("log_std", [-1, -2.5])
def test_log_std_sets_the_initial_std(distribution, log_std):
    initial = policy(spec(3, 1), distribution=distribution, log_std=log_std)
    actor = initial.actor(np.random.default_rng(0))
    _, actions = actor({"observation": np.zeros((20_000, 3), "f")}, None)
    assert np.log(actions.std()) == pytest.approx(log_std, abs=0.03)


@pytest.mark.parametrize(
    ("spread", "learned", "varies"), [("learned", 1, 0), ("state", 1, 1), ("fixed", 0, 0)]
)
def test_the_std_is_learned_follows_the_state_or_is_fixed(spread, learned, varies):
    inputs = Inputs(numbers(0, 4, 3))
    entropy = stir(policy(spec(), spread=spread)).distribution(inputs, None).entropy()
    assert (entropy.requires_grad, len(entropy.unique()) > 1) == (learned, varies)


@pytest.mark.parametrize("distribution", ["tanh_normal", "beta"])
def test_bounded_distributions_fill_their_bounds_and_refuse_a_space_with_none(distribution):
    sensors = {"observation": Sensor((3,))}
    bounded = policy(Spec(sensors, (2.0,), (6.0,)), distribution=distribution, log_std=0)
    _, actions = bounded.actor(np.random.default_rng(0))(
        {"observation": np.zeros((5000, 3), "f")}, None
    )
    assert 2 < actions.min() < 2.1 < 5.9 < actions.max() < 6
    with pytest.raises(UserError, match="needs actions with bounds"):
        policy(Spec(sensors, (0.0,), (np.inf,)), distribution=distribution)
