"""`precision: bf16`. Where the CPU has no such instructions, torch emulates them."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import trainers
from envs import Sensor, Spec
from tests.trainers.runs import assert_same, learned, rows, signal_at
from tests.trainers.toys import build, spec, stir
from trainers.batches import Inputs
from trainers.config.run_settings import RunSettings
from trainers.networks import precision
from trainers.training import hardware
from trainers.training.learner import Learner

SHORT = "-e Pendulum-v1 -c 2 -t 3 --set rollout=8 --set epochs=1 --set hidden=[128,128]"
SHORT += " --set video_seconds=0 --set eval_episodes=0"
BF16 = "--set precision=bf16"


@pytest.fixture
def has_bf16(monkeypatch):
    monkeypatch.setattr(hardware, "_has_bf16", lambda _: True)


class Products(TorchDispatchMode):
    """The number of outputs of each layer that runs, and whether it is in bf16."""

    def __init__(self):
        super().__init__()
        self.seen = []

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        result = kernel(*args, **(kwargs or {}))
        if kernel in (torch.ops.aten.addmm.default, torch.ops.aten.convolution.default):
            self.seen.append((result.shape[1], result.dtype == torch.bfloat16))
        return result


def test_only_convolutions_and_wide_hidden_layers_use_bf16():
    seen = Spec({"observation": Sensor((16, 16, 1), "uint8")}, branches=(3,))
    policy = build("dqn", seen, hidden=(64, 130, 140, 150)).policy
    inputs = Inputs(torch.zeros(2, 0), (torch.ones(2, 16, 16, 1, dtype=torch.uint8),))
    with precision.bf16(precision.switchable([policy])), Products() as products:
        assert policy.returns(inputs).dtype == torch.float32
    wanted = [(32, True), (64, True), (130, False), (140, True), (150, True), (3, False)]
    assert products.seen == wanted


def test_bf16_gradients_are_float32_and_near_the_exact_ones():
    network = stir(build("ppo", spec(), hidden=(128, 128)).policy.network, 0.05)
    inputs = Inputs(torch.randn(32, 3, generator=torch.Generator().manual_seed(0)))

    def gradient():
        parts = torch.autograd.grad(network(inputs).square().mean(), [*network.parameters()])
        return torch.cat([part.flatten() for part in parts])

    exact = gradient()
    with precision.bf16(precision.switchable([network])):
        gradient()
        stir(network, 0.05, seed=2)  # which no cache of rounded weights may miss
        rounded = gradient()
    moved = gradient()
    assert rounded.dtype == torch.float32
    assert 1e-4 < (rounded - moved).norm() / moved.norm() < 0.02
    assert (exact - moved).norm() / moved.norm() > 0.2


def test_the_policy_and_the_critic_learn_in_bf16_and_resume_exactly(troupe, monkeypatch, has_bf16):
    troupe(f"{SHORT} -n plain")
    troupe(f"{SHORT} {BF16} -n alone")
    signal_at(monkeypatch, 5)
    assert troupe(f"{SHORT} {BF16} -n a")[0] == 130
    assert troupe("--resume -n a")[0] == 0
    assert_same("a", "alone")
    plain, rounded = rows("plain")[0], rows("a")[0]  # from the same experience
    for metric in ("grad_norm", "critic_grad_norm"):
        assert plain[metric] != rounded[metric]
        assert float(plain[metric]) == pytest.approx(float(rounded[metric]), rel=0.05)


def test_after_a_resume_no_update_switches_the_policy_that_acts(troupe, monkeypatch, has_bf16):
    troupe(f"{SHORT} {BF16} --set overlap=true -n a")
    learn_from, switched = Learner.learn_from, []

    def watched(learner, *arguments):
        acting = precision.switchable([learner.acting_policy])
        assert acting
        switched.append([layer for layer in acting if layer in learner._bf16_layers])
        return learn_from(learner, *arguments)

    monkeypatch.setattr(Learner, "learn_from", watched)
    assert troupe("--resume -n a -t 4")[0] == 0
    assert switched == [[]]


def test_ppos_ratio_compares_two_passes_in_bf16(troupe, has_bf16):
    troupe(f"{SHORT} {BF16} --set lr=0 --set clip=1e-9 -n a")
    assert {(float(row["kl"]), float(row["clip_fraction"])) for row in rows("a")} == {(0, 0)}


def test_a_policy_that_learned_in_bf16_acts_in_float32(has_bf16, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"hidden": [128, 128], "rollout": 4, "video_seconds": 0, "eval_episodes": 0}
    result = trainers.train("CartPole-v1", updates=1, copies=2, precision="bf16", **settings)
    with Products() as products:
        result.policy.act([0, 0, 0, 0])
    assert products.seen == [(128, False), (128, False), (2, False)]


def test_a_cpu_without_bf16_warns_and_learns_in_float32(troupe, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "amx_bf16": False})
    troupe(f"{SHORT} -n plain")
    status, _, err = troupe(f"{SHORT} {BF16} -n a")
    assert (status, err.count("no bf16 instructions")) == (0, 1)
    assert learned("a") == learned("plain")


@pytest.mark.parametrize(("capability", "has_it"), [((7, 5), False), ((8, 0), True)])
def test_gpus_have_bf16_from_ampere_on(monkeypatch, capability, has_it):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert hardware.uses_bf16(RunSettings(precision="bf16"), "cuda:0") == has_it
