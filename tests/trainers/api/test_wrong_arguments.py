"""Any value for any argument either works, or raises UserError and writes nothing."""

import inspect
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import trainers
from tests.trainers.api.small import PPO, QUIET, train
from tests.trainers.toys import Echo, Sign
from trainers import UserError, algorithms, plugins
from trainers.api import arguments, training
from trainers.config.run_settings import RunSettings, UnitySettings
from trainers.plan import opening
from trainers.setting_fields import fields


class Thing:
    pass


ZOO = [None, True, -1, 0, 2.5, float("nan"), float("inf"), 10**40, 1j, "", " ", "what", "a\0b"]
ZOO += ["x" * 5000, "\ud800", b"ppo", [], [None], ["what"], [[1, 2], [3]], (1, 2), {1}, range(2)]
ZOO += [{}, {1: 2}, {"a": None}, {"a": {"b": Thing}}, Thing, Thing(), int, len, lambda: None, ...]
ZOO += [np.float32(-1), np.zeros(3), np.zeros((2, 2, 2)), np.array("a"), torch.zeros(3)]
ZOO += [Path("what"), Path(), iter([]), torch.nn.Linear(1, 1), np]


class Accepted(Exception):
    pass


def tolerates(call):
    """It must refuse some of the zoo, and fail in no other way."""
    refused = 0
    for value in ZOO:
        try:
            call(value)
        except UserError:
            refused += 1
            assert not any(Path().iterdir()), value
        except Accepted:
            pass
        except Exception as error:
            error.add_note(f"With {value!r:.80}")
            raise
        for path in Path().iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert refused


def named(function):
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind != each.VAR_KEYWORD]


@pytest.fixture(autouse=True)
def no_given_classes(monkeypatch):
    monkeypatch.setattr(plugins, "_given", {})


@pytest.fixture(scope="module")
def policy():
    return train(Sign, copies=1, updates=1, rnn=True).policy


SETTINGS = [*fields(RunSettings, UnitySettings, algorithms.find("ppo").Settings)]
SECTIONS = ["behaviors", "environment_parameters", "ppo", "on_policy", "version", "env_kwargs.a"]
QUICK = {"frames", "lr", *named(trainers.train)} - {"sampler", "progress", "ray"}
EVERY = dict.fromkeys(
    [*named(trainers.train), *SETTINGS, *SECTIONS, *sorted(arguments.ENV_OPTIONS)]
)


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in EVERY],
)
def test_train_refuses_a_wrong_value(name, monkeypatch):
    """A run that is accepted ends before it trains, and none connects to Ray."""

    def accept(*_, **__):
        raise Accepted

    monkeypatch.setattr(training, "fit", accept)
    if name == "ray":
        monkeypatch.setattr(opening, "_opened_collector", accept)
    usual = {"env": Sign, "copies": 1, "name": "a", **QUIET, **PPO}
    tolerates(lambda value: trainers.train(**usual | {name: value}))


@pytest.mark.parametrize("name", [*named(trainers.evaluate), "frame_stack", "lr"])
def test_evaluate_refuses_a_wrong_value(name, policy):
    usual = {"policy": policy, "env": Sign, "episodes": 1}
    tolerates(lambda value: trainers.evaluate(**usual | {name: value}))


@pytest.mark.parametrize("name", named(trainers.load))
def test_load_refuses_a_wrong_value(name):
    tolerates(lambda value: trainers.load(**{"run": "cartpole", name: value}))


@pytest.mark.parametrize("method", ["act", "reset", "save", "export"])
def test_a_policy_refuses_a_wrong_value(method, policy):
    def call(name, value):
        policy.reset()
        policy.act([0])
        usual = {"observation": [0]} if method == "act" else {}
        getattr(policy, method)(**usual | {name: value})

    for name in named(getattr(policy, method)):
        tolerates(lambda value, name=name: call(name, value))


def test_swapped_arguments_are_refused(policy):
    for env in "CartPole-v1", Sign, Sign(), Echo():
        with pytest.raises(UserError, match="The environment comes first"):
            trainers.train("ppo", env)
        with pytest.raises(UserError):
            trainers.evaluate(env, policy)
    for call in lambda: trainers.train(policy), lambda: trainers.train(Sign, policy):
        with pytest.raises(UserError):
            call()
    with pytest.raises(UserError, match="masks needs a flag"):
        policy.act([0], False)
