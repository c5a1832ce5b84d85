"""The update rule of each on-policy algorithm, against independent numbers."""

import dataclasses
import statistics

import pytest
import torch
from torch.testing import assert_close

from tests.trainers import reference
from tests.trainers.toys import Toy, bandit_rollout, build, spec, stir, vector
from trainers.algorithms.ppo import clipped_surrogate
from trainers.algorithms.vmpo import top_half_weights
from trainers.config.merge import Layer, merge
from trainers.training.collector import LocalCollector
from trainers.training.trainer import Trainer

HYBRID = spec(3, 2, (3,))


def tiny(name, **settings):
    algorithm = build(name, HYBRID, hidden=(3,), **settings)
    stir(algorithm.policy)
    return algorithm, bandit_rollout(algorithm.policy), vector(algorithm.policy).double()


@pytest.mark.parametrize(
    ("ratio", "advantage", "gradient"),
    [(1.3, 2, 0), (1.3, -2, -2), (0.7, 2, 2), (0.7, -2, 0), (1.1, 2, 2), (0.9, -2, -2)],
)
def test_ppo_has_no_gradient_only_past_the_clip_in_the_favored_direction(
    ratio, advantage, gradient
):
    ratio = torch.tensor(ratio, requires_grad=True)
    clipped_surrogate(ratio, torch.tensor(float(advantage)), 0.2).backward()
    assert ratio.grad == gradient


def test_ppos_replayed_gradients_equal_plain_autograd_on_the_papers_loss():
    ppo, _, _ = tiny("ppo", entropy=0.1, max_grad_norm=None)
    for seed in range(4):  # the first step records, and the others replay
        rollout, weights = bandit_rollout(ppo.policy, seed=seed), vector(ppo.policy).double()
        weights.requires_grad_()
        log_probs = reference.log_prob(ppo.policy, weights, rollout.inputs, rollout.choices)
        old, advantages = log_probs.detach() + torch.linspace(-0.5, 0.5, 64), rollout.rewards
        ratio = (log_probs - old).exp()
        objective = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
        entropy = reference.entropy(ppo.policy, weights, rollout.inputs)
        (-objective - 0.1 * entropy).mean().backward()

        ppo.optimizer.first_moment.zero_()  # so that it becomes a tenth of the gradient
        ppo.optimizer.step(
            (rollout.inputs, None, rollout.choices, old.float(), advantages), lr=0.01
        )
        assert_close(10 * ppo.optimizer.first_moment.double(), weights.grad, rtol=1e-4, atol=1e-6)
    assert [call is not None for call in ppo.optimizer._step.compiled.values()] == [True]


@pytest.mark.parametrize("lr", [1e-4, 3e-2])
def test_ppo_adapts_its_learning_rate_toward_the_target_kl(lr):
    ppo, _, _ = tiny("ppo", lr=lr, adapt_kl=0.002)
    kls = [ppo.update(bandit_rollout(ppo.policy, seed=seed), 0)["kl"] for seed in range(25)]
    assert not 0.0005 < kls[0] < 0.008
    assert 0.001 < sum(kls[-8:]) / 8 < 0.004


def test_vpg_takes_one_step_along_the_score_function_gradient():
    vpg, rollout, weights = tiny("vpg", max_grad_norm=None)
    gradient = reference.score_gradient(vpg, weights, rollout)
    vpg.update(rollout, 0)
    assert vpg.optimizer.steps == 1
    assert_close(-10 * vpg.optimizer.first_moment.double(), gradient, rtol=1e-3, atol=1e-6)
    assert torch.equal((vector(vpg.policy) - weights).sign(), gradient.sign())


def test_npgs_step_is_a_dense_fisher_solve_even_where_it_overshoots():
    npg, rollout, weights = tiny("npg", cg_steps=100, damping=0.05, max_kl=5.0)
    gradient = reference.score_gradient(npg, weights, rollout)
    fisher = reference.fisher(npg.policy, weights, rollout.inputs) + 0.05 * torch.eye(len(weights))
    direction = torch.linalg.solve(fisher, gradient)
    step = direction * (2 * 5.0 / (direction @ fisher @ direction)).sqrt()
    npg.update(rollout, 0)
    assert_close(vector(npg.policy) - weights, step, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("bound", [1e-3, 0.1, 3.0])
def test_trpo_never_exceeds_its_kl_bound(bound):
    trpo, _, _ = tiny("trpo", max_kl=bound, damping=1e-4)
    shares = []
    for seed in range(12):
        rollout, before = bandit_rollout(trpo.policy, seed=seed), vector(trpo.policy).double()
        shares.append(trpo.update(rollout, 0)["step_share"])
        kl = reference.mean_kl(trpo.policy, before, vector(trpo.policy).double(), rollout.inputs)
        assert kl <= bound * 1.001
    assert any(0 < share < 1 for share in shares)


@pytest.mark.parametrize("name", ["npg", "trpo"])
@pytest.mark.parametrize(("anneal", "share"), [(True, 0.25), (False, 1)])
def test_the_trust_region_shrinks_with_the_budget(name, anneal, share):
    algorithm, rollout, _ = tiny(name, max_kl=1e-3, damping=1e-3, anneal=anneal)
    kl = algorithm.update(rollout, 0.75)["kl"]
    assert 0.5 * share < kl / 1e-3 < 1.1 * share


@pytest.mark.parametrize("name", ["npg", "trpo"])
@pytest.mark.parametrize(
    ("usual", "rare", "later", "steps"),
    [(1, 0, 1, False), (0, -1, 0, False), (0, 1, 0, True), (-1, 0, -1, True)],
    ids=["survival", "no-more-penalties", "sparse-goal", "cost-of-time"],
)
def test_equal_rewards_stop_a_natural_step_only_if_they_are_the_best(
    name, usual, rare, later, steps
):
    algorithm, rollout, _ = tiny(name)
    endless = dataclasses.replace(rollout, terminal=~rollout.terminal)
    rewards = torch.full_like(rollout.rewards, usual).index_fill(0, torch.tensor(0), rare)
    algorithm.update(dataclasses.replace(endless, rewards=rewards), 0)
    before = vector(algorithm.policy)
    algorithm.update(dataclasses.replace(endless, rewards=torch.full_like(rewards, later)), 0)
    assert torch.equal(vector(algorithm.policy), before) != steps


def test_trpo_refuses_a_step_that_meets_the_kl_bound_but_lowers_the_objective(monkeypatch):
    monkeypatch.setattr(
        "trainers.algorithms.npg.natural_step", lambda gradient, *_: -0.01 * gradient
    )
    trpo, rollout, weights = tiny("trpo")
    assert trpo.update(rollout, 0)["step_share"] == 0
    assert torch.equal(vector(trpo.policy).double(), weights)


def test_a2c_takes_one_step_every_five_decisions_on_bootstrapped_returns():
    trainer = Trainer(
        LocalCollector(Toy(length=99)), merge("", "", [Layer({"algorithm": "a2c", "updates": 3})])
    )
    rows = [row for tick in trainer.ticks() for row in tick]
    a2c = trainer.learners["agent"].algorithm
    assert [row["frames"] for row in rows] == [40, 80, 120]
    assert (a2c.optimizer.steps, a2c.critic.optimizer.steps) == (3, 3)
    # With lambda at 1, a return is the rollout's remaining rewards, and then a value.
    assert (a2c.settings.gae_lambda, a2c.critic.returns.count) == (1, 120)


def test_a2cs_entropy_bonus_alone_raises_the_entropy():
    a2c, rollout, _ = tiny("a2c")
    no_advantage = dataclasses.replace(rollout, rewards=a2c.critic.values(rollout.inputs))
    before = a2c.policy.distribution(rollout.inputs, None).entropy().mean()
    assert a2c.update(no_advantage, 0)["entropy"] > before


@pytest.mark.parametrize("bound", [0.01, 0.1, 1.0])
@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_vmpo_weighs_only_the_top_half_at_the_temperature_that_minimizes_the_dual(bound, scale):
    advantages = scale * torch.randn(101, generator=torch.Generator().manual_seed(0))
    weights, eta = top_half_weights(advantages, bound)
    top = advantages >= advantages.median()
    best = advantages[top].double()

    def dual(eta):
        return eta * bound + eta * (best / eta).exp().mean().log()

    assert not weights[~top].any()
    assert_close(weights[top].double(), (best / eta).softmax(0), rtol=1e-3, atol=1e-6)
    assert dual(eta) < min(dual(eta * 0.97), dual(eta * 1.03))
    assert torch.xlogy(weights, 51 * weights).sum().item() == pytest.approx(bound, rel=0.01)


def test_vmpos_temperature_stays_positive_when_no_choice_is_better():
    weights, eta = top_half_weights(torch.zeros(8), 0.1)
    assert (sorted(weights.tolist()), eta > 0) == ([0] * 4 + [0.25] * 4, True)


@pytest.mark.parametrize("bounds", [(1e-3, 1e-5), (1e-2, 1e-4)])
def test_vmpos_multipliers_bring_each_kl_to_its_bound(bounds):
    vmpo, _, _ = tiny("vmpo", max_kl=bounds[0], max_spread_kl=bounds[1], lr=3e-3, epochs=30)
    rows = [vmpo.update(bandit_rollout(vmpo.policy, seed=seed), 0) for seed in range(20)]
    for name, bound in zip(("kl", "spread_kl"), bounds, strict=True):
        assert bound / 2 < statistics.median(row[name] for row in rows[8:]) < bound * 2


def test_vmpos_multipliers_rise_over_their_bounds_fall_under_them_and_stay_positive():
    vmpo, rollout, _ = tiny("vmpo", max_kl=1e-12, max_spread_kl=1e3, epochs=1)
    first = vmpo.update(rollout, 0)
    assert first["multiplier"] > 1 > first["spread_multiplier"]
    lowest = min(vmpo.update(rollout, 0)["spread_multiplier"] for _ in range(40))
    assert lowest == pytest.approx(1e-4)
