import copy

import pytest
import torch
from torch.testing import assert_close

from tests.trainers.toys import ON_POLICY, bandit_rollout, build, spec, vector
from trainers.networks.mlp import MLP
from trainers.optim.adam import Adam
from trainers.optim.compile import torchscript
from trainers.optim.compile.torchscript import TracedStep
from trainers.settings import OnPolicy


@pytest.mark.parametrize("name", ON_POLICY)
@pytest.mark.parametrize("shape", [spec(), spec(3, 0, (4,)), spec(3, 1, (2, 3))])
def test_replayed_updates_give_the_same_bits_as_eager_ones(name, shape, monkeypatch):
    def trained():
        algorithm = build(name, shape, hidden=(8, 8), batch_size=24, epochs=2)
        for seed in range(3):
            algorithm.update(bandit_rollout(algorithm.policy, seed=seed), seed / 3)
        owners = [owner for owner in (algorithm, algorithm.critic) if hasattr(owner, "optimizer")]
        replays = [replay for owner in owners for replay in owner.optimizer._step.replays.values()]
        return torch.cat([vector(algorithm.policy), vector(algorithm.critic.network)]), replays

    fast, replays = trained()
    assert replays and all(replays)
    monkeypatch.setattr(torchscript, "_MAX_SHAPES", 0)
    eager, replays = trained()
    assert not replays
    assert torch.equal(fast, eager)


def test_a_replay_sees_and_changes_captured_tensors_once_a_call():
    total, scale, calls = torch.zeros(2), torch.ones(()), []
    step = TracedStep(lambda x: calls.append(1) or total.add_(scale * x).sum())
    assert step(torch.ones(2)) == 2
    scale.fill_(10)
    assert step(torch.tensor([1.0, 2.0])) == 32
    assert total.tolist() == [11, 21]
    assert len(calls) == 1


def test_a_tensor_that_was_passed_twice_is_still_two_arguments():
    step, x = TracedStep(lambda a, b: a - b), torch.ones(1)
    assert step(x, x) == 0
    assert step(3 * x, x) == 2


def test_a_step_that_branches_on_a_value_is_not_replayed():
    step = TracedStep(lambda x: x * 2 if x.sum() > 0 else x * 3)
    assert [step(torch.tensor(x)).item() for x in (1.0, -1.0)] == [2, -3]


def test_steps_still_run_if_torchscript_is_gone(monkeypatch):
    monkeypatch.delattr(torch.jit, "trace")
    step = TracedStep(lambda x: x + 1)
    assert [step(torch.tensor(x)).item() for x in (1.0, 5.0)] == [2, 6]


def test_the_mlp_has_the_values_and_both_derivatives_of_plain_tanh_layers():
    mlp = MLP([3, 4, 4, 2], 1.0, torch.Generator().manual_seed(0)).double()
    first, second, last = mlp.layers
    x = torch.linspace(-9, 9, 15, dtype=torch.float64).reshape(5, 3).requires_grad_()
    assert_close(mlp(x), last(second(first(x).tanh()).tanh()))
    assert torch.autograd.gradcheck(mlp, x)
    assert torch.autograd.gradgradcheck(mlp, x)


def test_adam_follows_torchs_own_with_gradient_clipping():
    generator = torch.Generator().manual_seed(0)
    ours = MLP([3, 4, 1], 1.0, generator)
    theirs = copy.deepcopy(ours)
    adam = Adam(ours, lambda x: ours(x).square().mean(), OnPolicy(max_grad_norm=0.5))
    peer = torch.optim.Adam(theirs.parameters(), lr=0.01)
    for step in range(1, 30):
        x = torch.randn(8, 3, generator=generator)
        adam.step((x,), lr=0.01)
        peer.param_groups[0]["eps"] = 1e-5 / (1 - 0.999**step) ** 0.5  # the paper's epsilon-hat
        peer.zero_grad()
        theirs(x).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        peer.step()
    assert_close(vector(ours), vector(theirs), rtol=1e-4, atol=1e-5)
