"""What an import or a constructor sets up is the same task in training, evaluations and tests."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import envs
import trainers
from tests.envs.gymnasium import intrusive_toys
from tests.trainers.api.small import train

LEVEL = """
import os, numpy as np
from tests.envs.gymnasium.intrusive_toys import Walk
{first}
class Level(Walk):
    def __init__(self):
        self.pay = {pay}
    def step(self, action):
        return [0], self.pay, True, False, {{}}
"""
SMALL = "-t 1 --set rollout=4 --set epochs=1 --set video_seconds=0 --set eval_episodes=2"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def scored(troupe, line):
    return json.loads(troupe(f"{line} --json")[1].splitlines()[-1])


def pays(name, copies=2, seed=0):
    with envs.make(name, copies, seed) as env:
        env.reset()
        return env.step({"agent": np.zeros((copies, 1), np.float32)})["agent"].rewards[:copies]


def test_a_seed_at_the_top_of_the_file_gives_the_first_copy_its_task(troupe):
    Path("a.py").write_text(LEVEL.format(first="np.random.seed(42)", pay="np.random.randint(999)"))
    expected = np.random.RandomState(42).randint(999)
    assert scored(troupe, f"-e a.py:Level -c 1 --seed 3 -n a {SMALL}")["return_mean"] == expected
    assert scored(troupe, "-i --load a")["return_mean"] == expected


def test_a_constructors_draws_are_the_same_in_evaluations_and_tests(troupe):
    Path("a.py").write_text(LEVEL.format(first="", pay="np.random.randint(999)"))
    result = scored(troupe, f"-e a.py:Level -c 2 --seed 3 -n a {SMALL}")
    assert result["return_std"] > 0
    assert result["return_mean"] == pytest.approx(result["train_return_mean"])
    assert scored(troupe, "-i --load a --seed 9")["return_mean"] == result["return_mean"]
    assert pays("a.py:Level", seed=4).mean() != result["return_mean"]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import gymnasium; gymnasium.register('{0}-v0', '{0}:Level')", "{0}-v0"),
        ("def make():\n    from {0} import Level\n    return Level()", "make"),
    ],
)
def test_a_late_imports_directory_serves_every_copy(code, name, monkeypatch):
    monkeypatch.setattr("gymnasium.envs.registration.registry", registry := {})
    monkeypatch.setattr("gymnasium.registry", registry)
    module = f"level_{random.getrandbits(32)}"
    Path("data").mkdir()
    Path("data/pay").write_text("7")
    pay = "int(__import__('pathlib').Path('pay').read_text())"
    Path(f"{module}.py").write_text(LEVEL.format(first="os.chdir('data')", pay=pay))
    Path("a.py").write_text(code.format(module))
    assert pays(f"a.py:{name.format(module)}", copies=3).tolist() == [7] * 3


def test_a_policy_that_had_one_instance_keeps_to_one():
    result = train(intrusive_toys.Logged, copies=1, updates=1)
    train(load=result, updates=1, rollout=8)
    trainers.evaluate(result, lambda: intrusive_toys.Logged())
    assert Path("instances").read_text().split() == ["open", "close"] * 3
    assert train(load=result, updates=1, rollout=8, copies=2).frames == 16


def test_car_racing_can_be_seeded_again():
    pytest.importorskip("Box2D")
    with envs.make("CarRacing-v3", 1, action_repeat=2) as env:
        env.reseed(5)
        assert env.reset()["agent"].observations["observation"].any()
