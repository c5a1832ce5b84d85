"""Whole runs of every algorithm on a real GPU."""

import itertools
import math
import signal
from pathlib import Path

import pytest
import torch

from tests.trainers.runs import learned, rows
from tests.trainers.toys import IMITATION
from trainers import algorithms
from trainers.optim.compile import cuda_graph
from trainers.setting_fields import fields
from trainers.training import collector
from trainers.training.learner import Learner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
VECTORS = {"continuous": "Pendulum-v1", "discrete": "CartPole-v1"}
PICTURES = {"continuous": "pixels.py:Pendulum", "discrete": "catch.py:Catch"}
COMMON = "--cuda -c 4 --max-step 12 --set video_seconds=0 --set eval_episodes=0"
SIZES = {"hidden": "[128,128]", "batch_size": 16, "prefill_steps": 40, "epochs": 2}
SIZES |= {"updates_per_frame": 0.25, "goal_steps": 2, "round_frames": 32}
MEMORY = {"rnn": True, "memory_size": 4, "sequence_length": 3, "prioritized": True, "n_step": 3}
VARIANTS = {
    "vectors": {},
    "rnn": MEMORY | {"curiosity": 0.1, "distribution": "tanh_normal", "entropy": 0.01},
    "pictures": {},
    "bf16-pictures-rnn": MEMORY | {"cell": "lstm"},
}
UNSUITED = {"qs": [*VARIANTS][1:], "hiro": ["pictures"], "curl": ["vectors", "rnn"]}
UNSUITED["darqn"] = UNSUITED["curl"]
UNSUITED["td7"] = ["pictures"]
UNSUITED["advil"] = ["rnn", "bf16-pictures-rnn"]


def cases():
    for name, variant in itertools.product(algorithms.CLASSES, VARIANTS):
        if variant not in UNSUITED.get(name, ()):
            is_quick = name in ("ppo", "trpo", "sac", "rainbow")
            yield pytest.param(name, variant, marks=() if is_quick else pytest.mark.slow)


def command(troupe, name, variant):
    algorithm = algorithms.find(name)
    known, kind = fields(algorithm.Settings), algorithm.actions[0]
    has_pictures = "pictures" in variant and "pictures" not in UNSUITED.get(name, ())
    task = f"-e {BENCHMARKS / PICTURES[kind] if has_pictures else VECTORS[kind]} {COMMON}"
    settings = SIZES | VARIANTS[variant] | {"rollout": 2 if "prefill_steps" in known else 8}
    line = " ".join(f"--set {key}={value}" for key, value in settings.items() if key in known)
    line += " --set precision=bf16" * ("bf16" in variant)
    if name in IMITATION:
        troupe(f"{task} -t 1 --set rollout=2 -n expert")
        troupe("-i --load expert --iter 4 --record expert.npz")
        line += " --demos expert.npz"
    budget = "-t 250" if algorithm.Settings.DEFAULT_UPDATES else "--train-frame 128"
    return f"-a {name} {task} {line} {budget}"


@pytest.mark.parametrize(("name", "variant"), [*cases()])
def test_a_gpu_run_with_graphs_and_a_resume_equals_an_eager_one(troupe, monkeypatch, name, variant):
    line, graphs, compiled = command(troupe, name, variant), [], cuda_graph.compiled
    with monkeypatch.context() as patch:
        patch.setattr(cuda_graph, "_MAX_MEMORY", 0)
        status, _, err = troupe(f"{line} -n eager")
    assert status == 0, err

    count, learn = itertools.count(1), Learner.learn

    def interrupted(*arguments):
        if next(count) == 2:
            signal.raise_signal(signal.SIGTERM)
        return learn(*arguments)

    monkeypatch.setattr(Learner, "learn", interrupted)
    monkeypatch.setattr(collector, "PATIENCE", math.inf)
    monkeypatch.setattr(
        cuda_graph, "compiled", lambda *x: graphs.append(compiled(*x)) or graphs[-1]
    )
    assert troupe(f"{line} -n a")[0] == 130
    assert troupe("--resume -n a")[0] == 0
    assert learned("a") == learned("eager")
    assert rows("a")[-1] == rows("eager")[-1]
    assert all(graph in cuda_graph._GRAPHS for graph in graphs)
    assert graphs or name == "qs"
    assert troupe("-i --load a --iter 1 --cuda --export a.onnx")[0] == 0
    assert Path("a.onnx").exists()
