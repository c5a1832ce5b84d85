"""Devices and threads. Tests on "cuda:0" skip without a GPU, unlike those on the fake device."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch import nn

import trainers
from envs import Sensor, Spec, Step
from tests.trainers import elsewhere
from tests.trainers.algorithms.test_replay_learning import Pictured
from tests.trainers.crews import Contest, Pair, Sacrifice
from tests.trainers.runs import assert_same, signal_at
from tests.trainers.toys import ON_POLICY, REPLAY, Echo, build, spec, vector
from trainers import algorithms
from trainers.batches import Inputs
from trainers.checkpoint.device import held_by
from trainers.config.merge import Layer, merge
from trainers.config.run_settings import RunSettings
from trainers.optim.compile import step
from trainers.training import hardware
from trainers.training.collector import LocalCollector
from trainers.training.trainer import Trainer

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
POLE = "-e CartPole-v1 -c 2 --set rollout=16 --set epochs=2 --set video_seconds=0"


@pytest.fixture(params=[elsewhere.DEVICE, pytest.param("cuda:0", marks=gpu)])
def device(request, monkeypatch):
    monkeypatch.setattr(hardware, "spell_device", str)
    monkeypatch.setattr(hardware.gpus, "listed", lambda: [request.param])
    with elsewhere.Elsewhere() if request.param == elsewhere.DEVICE else contextlib.nullcontext():
        yield request.param


class Everything(Echo):
    """Has a sensor of each kind, both kinds of action, and masks."""

    def __init__(self):
        super().__init__(1, (2, 3), paces=(1, 2, 1))
        sensors = {
            "observation": Sensor((2,)),
            "category": Sensor((), "int64", (1, 3)),
            "picture": Sensor((16, 16, 1), "uint8"),
            "crowd": Sensor((1, 2), form="entities"),
        }
        self.specs = {"agent": Spec(sensors, (-1.0,), (1.0,), (2, 3))}

    def report(self, due):
        step = super().report(due)["agent"]
        seen = step.observations["observation"]
        picture = np.broadcast_to(100 + 99 * seen[:, :1, None, None], (len(seen), 16, 16, 1))
        more = {"category": 1 + (seen[:, 0] > 0), "picture": picture.astype(np.uint8)}
        observations = {**step.observations, **more, "crowd": seen[:, None]}
        masks = np.tile([True, True, True, True, False], (len(seen), 1))
        return {"agent": Step(step.slots, observations, step.rewards, step.terminated, masks)}


def devices_of(algorithm):
    held = [part for _, _, part in held_by(algorithm)]
    modules = [part for part in held if isinstance(part, nn.Module)]
    held += [tensor for module in modules for tensor in module.state_dict().values()]
    return {str(tensor.device) for tensor in held if isinstance(tensor, torch.Tensor)}


def trained(env, **settings):
    settings = {"updates": 2, "rollout": 8, "epochs": 2, "hidden": [4], **settings}
    trainer = Trainer(LocalCollector(env), merge("toy", "gymnasium", [Layer(settings)]))
    with trainer.hardware.in_use():
        list(trainer.ticks())
    return trainer


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [*((name, Echo) for name in ON_POLICY), ("ppo", Everything), ("trpo", Everything)],
)
def test_another_device_holds_everything_and_learns_what_the_cpu_does(device, algorithm, task):
    there = trained(task(), algorithm=algorithm, device=device)
    assert devices_of(there.learners["agent"].algorithm) == {device}
    here, untrained = (
        trained(task(), algorithm=algorithm, device="cpu", seconds=limit) for limit in (99, 1e-9)
    )
    moved, wanted = (
        vector(trainer.policies()["agent"]) - vector(untrained.policies()["agent"])
        for trainer in (there, here)
    )
    assert (moved - wanted).norm() < 0.05 * wanted.norm()


@pytest.mark.parametrize("distribution", ["beta", "tanh_normal"])
def test_every_part_works_on_another_device(device, distribution):
    parts = {"rnn": True, "memory_size": 2, "sequence_length": 2, "curiosity": 0.1, "augment": 1}
    parts |= {"normalize_rewards": True, "normalize_at": "after", "discrete": "gumbel_softmax"}
    parts |= {"distribution": distribution, "value_clip": 0.1, "updates": 1, "epochs": 1}
    assert trained(Everything(), device=device, rollout=2, **parts).total("updates") == 1


def test_the_fake_device_refuses_what_a_gpu_would():
    with elsewhere.Elsewhere() as device:
        there = torch.arange(3.0).to(elsewhere.DEVICE)
        assert ((there * 2).sum().item(), device.waits) == (6, 2)
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(3)


@pytest.mark.parametrize("algorithm", [name for name in ON_POLICY if name != "acktr"])
def test_more_minibatches_make_the_host_wait_no_more_often(monkeypatch, algorithm):
    monkeypatch.setattr(hardware, "require_device", str)
    counts = []
    for size in (64, 4):
        with elsewhere.Elsewhere() as device:
            trained(
                Echo(), algorithm=algorithm, device=elsewhere.DEVICE, batch_size=size, updates=1
            )
        counts.append((device.waits, device.kernels))
    (waits, kernels), (more_waits, more_kernels) = counts
    assert more_waits == waits > 0
    assert more_kernels > kernels


def test_a_run_on_another_device_resumes_exactly_and_moves_both_ways(troupe, monkeypatch, device):
    troupe(f"{POLE} -t 4 -n alone --device {device}")
    signal_at(monkeypatch, 20)
    assert troupe(f"{POLE} -t 4 -n a --device {device}")[0] == 130
    assert f"Learning on {device}." in troupe("--resume -n a")[2]
    assert_same("a", "alone")
    assert "rounding makes it differ" in troupe("--resume -n a -t 5 --device cpu")[2]
    assert troupe(f"--resume -n a -t 6 --device {device}")[0] == 0
    assert troupe(f"-i --load a --iter 1 --device {device}")[0] == 0
    assert trainers.load("a").act([0, 0, 0, 0]) in (0, 1)
    starts = yaml.safe_load(Path("save_model/a/about.yaml").read_text())["starts"]
    assert [start["device"] for start in starts] == [device, device, "cpu", device]


@gpu
def test_a_gpu_replays_its_steps_without_waiting_for_them():
    trainer = trained(Echo(), device="cuda", hidden=[512] * 3)
    optimizer = trainer.learners["agent"].algorithm.critic.optimizer
    batch = (Inputs(torch.ones(64, 2, device="cuda")),), None, torch.ones(64, 1, device="cuda")
    optimizer.step(batch, 1e-5)  # which captures the graph
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [optimizer.step(batch, 1e-5) for _ in range(20)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("hidden", "gpus", "stored", "chosen"),
    [
        (64, 1, None, "the CPU, with 1 thread for each network, since small networks are faster"),
        (512, 1, None, "cuda:0, since the networks are large"),
        (512, 0, None, "the CPU, with 3 threads for each network, since torch finds no GPU"),
        (512, 1, {"device": "cpu", "threads": 2}, "the CPU, with 2 threads"),
        (512, 0, {"device": "cpu", "threads": 32}, "the CPU, with 3 threads"),
        (512, 0, {"device": "cuda:0", "threads": 1}, "the CPU, with 3 threads"),
    ],
)
def test_auto_follows_the_size_and_the_stored_choice(monkeypatch, hidden, gpus, stored, chosen):
    monkeypatch.setattr(hardware.gpus, "listed", lambda: ["cuda:0"] * gpus)
    monkeypatch.setattr(hardware.gpus, "failure", lambda _: None)
    monkeypatch.setattr(hardware.gpus, "why_none", lambda: None)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr("loky.cpu_count", lambda: 6)
    policy = build("ppo", spec(), hidden=(hidden,) * 3).policy
    assert str(hardware.choose(RunSettings(), [policy], stored)).startswith(chosen)


@pytest.mark.skipif(sys.platform != "linux", reason="affinity and quotas are Linux's")
def test_cores_follow_the_affinity_and_the_containers_quota(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000")
    container = (
        "import builtins, os\n"
        "place = lambda it: os.environ['QUOTA'] if it == '/sys/fs/cgroup/cpu.max' else it\n"
        "opens, exists = builtins.open, os.path.exists\n"
        "builtins.open = lambda it, *rest, **named: opens(place(it), *rest, **named)\n"
        "os.path.exists = lambda it: exists(place(it))"
    )
    pinned = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    for limit in (container, pinned):
        command = [
            sys.executable,
            "-c",
            f"{limit}\nfrom envs.runtime import system; print(system.cores())",
        ]
        environ = {**os.environ, "QUOTA": str(tmp_path / "cpu.max")}
        assert (
            subprocess.check_output(command, cwd=Path(__file__).parents[3], env=environ) == b"1\n"
        )


@pytest.mark.parametrize(
    ("algorithm", "task"), [("ma_td3", Pair), ("poca", Sacrifice), ("ppo", Contest)]
)
def test_teams_work_on_another_device(device, algorithm, task):
    settings = {"prefill_steps": 4} if algorithm == "ma_td3" else {"epochs": 1}
    settings |= {"algorithm": algorithm, "device": device, "self_play": task is Contest}
    layer = Layer({"updates": 3, "rollout": 1, "hidden": [4], **settings})
    trainer = Trainer(LocalCollector(task()), merge("toy", "gymnasium", [layer]))
    list(trainer.ticks())
    assert {str(learner.algorithm.policy.device) for learner in trainer.learners.values()} == {
        device
    }
    assert trainer.total("updates") >= 3


@pytest.mark.parametrize(
    "algorithm",
    [
        name if name in ("rainbow", "sac") else pytest.param(name, marks=pytest.mark.slow)
        for name in REPLAY
    ],
)
def test_replay_works_on_another_device(device, algorithm):
    settings = {"algorithm": algorithm, "device": device, "updates": 2, "batch_size": 4}
    settings |= {"prefill_steps": 4, "rollout": 1, "prioritized": True, "epsilon": 0.5}
    env = Echo(0, (2, 3))
    if algorithm != "qs":
        settings |= {"rnn": True, "memory_size": 2, "sequence_length": 2, "burn_in": 1}
        settings["hidden"] = [4]
    if algorithm == "curl":
        env = Pictured(1, ())
    elif algorithm == "darqn":
        env = Pictured(0, (2,))
    elif "discrete" not in algorithms.find(algorithm).actions:
        env = Echo(1)
    elif "continuous" in algorithms.find(algorithm).actions:
        env = Everything()
    if algorithm == "td7":
        del settings["rnn"]
    trainer = Trainer(LocalCollector(env), merge("toy", "gymnasium", [Layer(settings)]))
    list(trainer.ticks())
    assert trainer.total("updates") == 2
    assert str(trainer.learners["agent"].algorithm.policy.device) == device


@pytest.mark.parametrize(
    ("settings", "torch_threads"),
    [
        ({"algorithm": "sac"}, 1),
        ({"algorithm": "sac", "gamma": lambda progress: 0.9}, 3),
        ({"algorithm": "ppo"}, 3),
    ],
)
def test_torch_keeps_its_threads_unless_short_compiled_steps_need_them(
    settings, torch_threads, monkeypatch
):
    config = merge("toy", "gymnasium", [Layer({"threads": 3, "frames": 9, **settings})])
    trainer, given = Trainer(LocalCollector(Echo()), config), []
    monkeypatch.setattr(step, "Program", lambda *arguments: given.append(arguments[-1]) or list)
    with trainer.hardware.in_use():
        step.CompiledStep(torch.neg)(torch.ones(1))
        assert (torch.get_num_threads(), given) == (torch_threads, [3])
