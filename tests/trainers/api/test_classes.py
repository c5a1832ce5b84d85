"""Algorithms, layers and bonuses that are given as classes."""

import re
from pathlib import Path

import pytest
import torch

import trainers
from tests.trainers.api.small import StopAt, same, train
from tests.trainers.runs import learned
from tests.trainers.test_plugins import EXAMPLES
from tests.trainers.toys import Echo
from trainers import UserError, plugins
from trainers.algorithms.sac import SAC
from trainers.checkpoint.format import Checkpoint

POLE = {"env": "CartPole-v1", "copies": 2}


def in_a_notebook(file, name):
    """The class of that example in docs/extending.md, from a cell."""
    code = next(code for example, code, _ in EXAMPLES if example == file)
    exec(re.sub(r"from troupe\.", "from ", code), cell := {"__name__": "__main__"})
    return cell[name]


@pytest.fixture(autouse=True)
def restart(monkeypatch):
    """Forget the classes, as a new process would."""
    monkeypatch.setattr(plugins, "_given", {})
    return plugins._given.clear


def test_a_builtin_class_is_its_name():
    result = trainers.train(Echo(), SAC, updates=1, prefill_steps=8, name="a", video_seconds=0)
    assert Checkpoint.read(result.checkpoint).config["algorithm"] == "sac"


@pytest.mark.parametrize(
    ("setting", "file", "name"),
    [
        ("algorithm", "awr.py", "AWR"),
        ("network", "residual.py", "Residual"),
        ("reward_bonus", "counts.py", "CountBonus"),
    ],
)
def test_a_notebooks_class_trains_as_its_file_does_and_resumes(restart, setting, file, name):
    Path(file).write_text(next(code for example, code, _ in EXAMPLES if example == file))
    train(**POLE, **{setting: f"{file}:{name}"}, updates=3, name="file")
    train(**POLE, **{setting: in_a_notebook(file, name)}, updates=3, name="a", callbacks=StopAt(1))
    restart()
    with pytest.raises(UserError, match=f"given the class {name}, and stores only its name"):
        train(name="a", resume=True)
    train(name="a", resume=True, **{setting: in_a_notebook(file, name)})
    assert learned("a") == learned("file")


def test_a_policy_needs_no_algorithm_to_be_used(restart, troupe):
    result = train(**POLE, algorithm=in_a_notebook("awr.py", "AWR"), updates=1, temperature=2)
    result.policy.save("a.pt")
    restart()
    assert same(trainers.load("a.pt"), result.policy)
    assert trainers.evaluate("a.pt", episodes=1).episodes == 1
    assert troupe("-i --iter 1 --load a.pt --export a.onnx")[0] == 0
    assert train(load=result, updates=1, rollout=8, copies=2).frames == 16
    assert same(train(load="a.pt", algorithm="ppo", updates=1, lr=0).policy, result.policy)


def test_layers_are_given_again_as_a_class_or_a_file(restart, troupe):
    policy = train(**POLE, network=in_a_notebook("residual.py", "Residual"), updates=1).policy
    assert same(trainers.load(policy.save("a.pt")), policy)
    restart()
    with pytest.raises(UserError, match="Give the class again"):
        trainers.load("a.pt")
    Path("mine.py").write_text(next(code for name, code, _ in EXAMPLES if name == "residual.py"))
    assert troupe("-i --iter 1 --load a.pt --set network=mine.py:Residual")[0] == 0
    assert same(trainers.load("a.pt", network=in_a_notebook("residual.py", "Residual")), policy)


def test_a_policy_keeps_its_own_of_two_classes_with_one_name():
    def layers(width):
        class Layers(torch.nn.Sequential):
            def __init__(self, inputs, outputs):
                super().__init__(torch.nn.Linear(inputs, width), torch.nn.Linear(width, outputs))

        return Layers

    narrow, _ = (train(Echo(), network=layers(width), updates=1).policy for width in (2, 3))
    assert same(train(Echo(), load=narrow, lr=0, updates=1).policy, narrow)


def test_a_class_from_a_module_is_found_again_by_its_file(restart):
    policy = train(Echo(), network=torch.nn.Linear, updates=1, name="a").policy
    restart()
    assert same(trainers.load("a"), policy)


@pytest.mark.slow
def test_a_run_with_a_notebooks_layers_gets_its_video():
    layers = in_a_notebook("residual.py", "Residual")
    assert train(**POLE, network=layers, updates=1, name="a", video_seconds=0.1).video.exists()
