"""What tells ACER and ACKTR from other actor-critics."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import unfold
from torch.testing import assert_close

import trainers
from envs import Step
from tests.trainers.toys import Toy, bandit_rollout, build, spec, stir, transitions, vector
from trainers.algorithms.acer.algorithm import correction_weights, projected
from trainers.algorithms.acer.critic import retrace
from trainers.optim.kfac import KFAC

ONE_BRANCH = spec(3, 0, (3,))


def test_retrace_targets_match_hand_worked_ones():
    """With gamma 1/2. The second sequence has only two steps."""
    one_step, q = torch.tensor([[1.0, 2, 4]] * 2).T, torch.tensor([[9.0, 1, 2]] * 2).T
    traces = torch.tensor([[0.3, 1, 0.5], [1, 0.25, 0]]).T
    # 2 + 0.5 * 0.5 * (4 - 2) is 2.5, and 1 + 0.5 * 1 * (2.5 - 1) is 1.75.
    expected = torch.tensor([[1.75, 2.5, 4], [1 + 0.5 * 0.25 * (2 - 1), 2, 4]]).T
    assert_close(retrace(one_step, q, traces, torch.full((3, 2), 0.5)), expected)


def replayed(stored_outputs, choices):
    rows = len(choices)
    extras = {"outputs": stored_outputs.expand(rows, -1), "epsilon": torch.zeros(rows, 1)}
    return transitions(choices)._replace(extras=extras)


def actor_gradient(algorithm, batch, sampled, advantages):
    loss, _ = algorithm.actor_loss(batch, sampled, torch.zeros(len(sampled), 0), advantages)
    return algorithm.optimizer._params.gradient(loss)


@pytest.mark.parametrize(("ratio_clip", "is_truncated"), [(10, False), (2, True)])
def test_the_bias_correction_vanishes_when_no_ratio_is_truncated(ratio_clip, is_truncated):
    """The policy is uniform, so its ratios are 10/3, 10/3 and 5/12."""
    acer, each = build("acer", ONE_BRANCH, ratio_clip=ratio_clip), torch.arange(3.0)[:, None]
    batch = replayed(torch.tensor([0.1, 0.1, 0.8]).log(), each)
    without, corrected = (
        actor_gradient(acer, batch, each, torch.tensor([[1.0, -1, 2], other]))
        for other in ([0.0, 0, 0], [5.0, 1, -3])
    )
    assert torch.equal(without, corrected) != is_truncated


def test_truncation_and_its_correction_add_up_to_the_policys_own_weights():
    pi, mu = torch.rand(2, 50, generator=torch.Generator().manual_seed(0)).mul(5).softmax(1)
    ratios = pi / mu
    assert ratios.max() > 2
    assert_close(mu * ratios.clamp_max(2) + pi * correction_weights(ratios, 2), pi)


def test_ratios_count_the_random_actions_of_the_behavior_policy():
    acer, each = build("acer", ONE_BRANCH), torch.arange(3.0)[:, None]
    batch = replayed(torch.tensor([0.1, 0.1, 0.8]).log(), each)
    batch.extras["epsilon"] += 0.3
    expected = (1 / 3) / (0.7 * torch.tensor([0.1, 0.1, 0.8]) + 0.1)
    assert_close(acer.policy.ratios(torch.zeros(3, 3), batch, each), expected)


def test_the_trust_region_removes_only_what_leaves_the_average_policy_too_fast():
    gradient, of_kl = torch.tensor([[3.0, 1], [0.2, 1], [-3, 1]]), torch.tensor([[2.0, 0]] * 3)
    assert_close(
        projected(gradient, of_kl, 1, torch.ones(3, 2)), torch.tensor([[0.5, 1], [0.2, 1], [-3, 1]])
    )


def test_the_statistics_of_discrete_actions_are_their_probabilities():
    policy, probs = (
        build("acer", spec(3, 1, (2, 3))).policy,
        torch.tensor([0.2, 0.8, 0.5, 0.4, 0.1]),
    )
    scales = policy.statistic_scales(torch.cat([torch.zeros(2), probs.log()])[None], None)
    assert scales[0].tolist() == pytest.approx([1, 1, 5, 1.25, 2, 2.5, 10], rel=1e-4)


def test_with_no_reward_acer_keeps_exploring():
    env = Toy(0, (4,))
    env.reward = lambda seen, actions: np.zeros(len(seen))
    settings = {"updates": 300, "prefill_steps": 100, "anneal": False, "eval_episodes": 0}
    policy = trainers.train(env, "acer", progress=False, **settings).policy
    inputs = policy.inputs({"observation": torch.linspace(-1, 1, 40).view(-1, 2)})
    assert policy.entropy(policy.network(inputs), None, torch.zeros(20, 0)).mean() > 1.3  # of 1.39


def test_acer_replays_consecutive_steps_without_a_recurrent_policy():
    acer = build("acer", ONE_BRANCH, sequence_length=4, batch_size=400, prefill_steps=0)
    buffer = acer.Buffer(columns := acer.policy.buffer_spec(), acer.policy, acer.settings)
    for time in range(7):
        seen, ends = {"observation": np.zeros((2, 3), "f")}, np.ones(2 * (time == 6), bool)
        buffer.add(Step(np.arange(2), seen, np.zeros(2, "f"), ends))
        if time < 6:
            buffer.record(
                np.arange(2), np.float32([[time], [10 + time]]).repeat(columns.recorded, 1)
            )
    batch = next(buffer.batches(0, 1, None))
    times, counts = batch.choices.view(4, -1), batch.weights.view(4, -1) > 0
    assert torch.equal(counts, times[0] % 10 + torch.arange(4)[:, None] < 6)
    assert {*(times - times[0] - torch.arange(4)[:, None])[counts].tolist()} == {0}
    assert {0, 10} < {*times[0].tolist()}


def kfac_step(layer, x, max_kl, lr, damping=0.04):
    """For a loss and log-probabilities whose gradients by the outputs are known."""
    generator = torch.Generator().manual_seed(1)
    of_loss, of_samples = torch.randn(2, *layer(x).shape, generator=generator)

    def loss(x):
        y = layer(x)
        return (y * of_loss).sum() / len(x), (y * of_samples).flatten(1).sum(1)

    def weights():
        return torch.cat([layer.weight.flatten(1), layer.bias[:, None]], 1).detach().flatten()

    before = weights()
    settings = SimpleNamespace(max_kl=max_kl, damping=damping, inverse_period=1)
    KFAC(layer, loss, settings).step((x,), lr)
    return (before - weights()).double(), of_loss, of_samples


@pytest.mark.parametrize("is_bound", [True, False])
@pytest.mark.parametrize("kind", ["linear", "convolution"])
def test_for_one_layer_the_step_is_the_dense_kronecker_solve_scaled_to_the_kl(kind, is_bound):
    x = 1 + torch.randn(20, 2, 5, 4, generator=torch.Generator().manual_seed(0))
    if kind == "linear":
        layer, x = nn.Linear(4, 3), x[:, 0, 0]
        rows, by_place = x, lambda y: y
    else:
        layer = nn.Conv2d(2, 3, 2, 2)
        rows, by_place = unfold(x, 2, stride=2).mT.flatten(0, 1), lambda y: y.flatten(2).mT
    step, *gradients = kfac_step(layer, x, 0.01 if is_bound else 1e6, lr=1)
    of_loss, of_samples = (by_place(each).reshape(-1, 3).double() for each in gradients)
    a = torch.cat([rows, torch.ones(len(rows), 1)], 1).double()
    inputs, outputs = a.T @ a / len(a), of_samples.T @ of_samples / 20
    share = (inputs.diagonal().mean() / outputs.diagonal().mean()).sqrt()
    fisher = torch.kron(
        outputs + 0.2 / share * torch.eye(3), inputs + 0.2 * share * torch.eye(len(inputs))
    )
    expected = torch.linalg.solve(fisher, (of_loss.T @ a / 20).flatten())
    if is_bound:
        expected *= (2 * 0.01 / (expected @ fisher @ expected)).sqrt()
    assert_close(step, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("shape", [spec(3, 2), ONE_BRANCH])
def test_a_step_of_acktr_has_about_the_kl_of_its_trust_region(shape):
    acktr = build("acktr", shape, hidden=(), max_kl=1e-4, damping=1e-8, lr=1e3)
    rollout = bandit_rollout(stir(acktr.policy, 0.1), rows=4096)
    acktr.policy.log_std.requires_grad_(False)  # whose curvature takes many steps to estimate
    acktr.optimizer = KFAC(acktr.policy, acktr.loss_and_samples, acktr.settings)
    assert acktr.update(rollout, 0)["kl"] == pytest.approx(1e-4, rel=0.15)


def test_a_standard_deviations_curvature_is_estimated_on_the_diagonal():
    """A Gaussian's Fisher information about its log std is 2."""
    acktr, estimates = build("acktr", spec(3, 8), hidden=()), []
    before, rollout = vector(acktr.policy), bandit_rollout(acktr.policy)
    for _ in range(100):
        acktr.optimizer.step((rollout.inputs, None, rollout.choices, 0.0), lr=1)
        estimates.append(acktr.optimizer.diagonal[:8].mean().item())
    assert torch.equal(vector(acktr.policy), before)
    assert np.mean(estimates) == pytest.approx(2, rel=0.15)
