"""Environments that reach beyond themselves, to be named as `file.py:Class`."""

import argparse
import os
import random
import socket
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np

WORLD = {"place": 0.0, "goal": 0}
AT_IMPORT = np.random.random()


class Walk(gymnasium.Env):
    """It observes the sum of its actions, after a random start. An episode has 6 steps."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.place = 0, self.np_random.random()
        return [self.see()], {}

    def see(self):
        return self.place

    def step(self, action):
        self.steps += 1
        self.place += action
        return [self.see()], float(action), False, self.steps == 6, {}


class InModule(Walk):
    place = property(lambda _: WORLD["place"], lambda _, value: WORLD.update(place=value))


class UnseededInModule(InModule):
    def __init__(self):
        self.own = np.random.default_rng()

    def see(self):
        return self.place + self.own.random()


class GoalInModule(Walk):
    """Only a reset writes the one bit that is shared, and only a reward shows it."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        WORLD["goal"] = self.np_random.integers(2)
        return result

    def step(self, action):
        return [0], float(action == WORLD["goal"]), False, False, {}


class InFile(Walk):
    """The file stands for a robot, which every process reaches."""

    place = property(
        lambda _: float(Path("robot").read_text()),
        lambda _, value: Path("robot").write_text(str(value)),
    )


class OnePerProcess(Walk):
    """A new instance ends the last, as a simulator with one handle does."""

    def __init__(self):
        WORLD["owner"] = self

    def see(self):
        assert WORLD["owner"] is self, "the handle is closed"
        return self.place


class Port(Walk):
    """It has no `close`, and holds its port from the moment that `when` names."""

    server = None

    def __init__(self, port, when):
        self.port = port
        if when == "constructor":
            self.listen()

    def listen(self):
        self.server = self.server or socket.create_server(("127.0.0.1", self.port))

    def reset(self, *, seed=None, options=None):
        self.listen()
        return super().reset(seed=seed)

    def __del__(self):
        if self.server:
            self.server.close()


class Waits(Walk):
    """A second instance waits for the first to end."""

    def __init__(self):
        while Path("lock").exists():
            time.sleep(0.01)
        Path("lock").touch()


class Logged(Walk):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.log("open")

    def log(self, event):
        with Path("instances").open("a") as file:
            print(event, file=file)

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)

    def close(self):
        self.log("close")


class Noisy(Walk):
    def see(self):
        return random.SystemRandom().random()


class Dice(Walk):
    """It draws in its constructor and in every call, and leaves spare normal numbers."""

    def __init__(self):
        self.offset = np.random.random() + AT_IMPORT

    def see(self):
        return self.offset + np.random.normal() + random.gauss()

    def render(self):
        return np.random.randint(256, size=(2, 2, 3), dtype=np.uint8)


class TorchDice(Dice):
    """It imports torch, and draws from it, only in the middle of an episode."""

    def see(self):
        if self.steps < 3:
            return super().see()
        import torch

        return super().see() + torch.randn(()).item()


class Meddler(Walk):
    """It changes the process in its constructor, and checks that it keeps the changes."""

    def __init__(self):
        import torch

        os.chdir("assets")
        os.environ["TOY_LEVEL"] = os.environ.get("TOY_LEVEL", "1")
        os.environ.pop("TOY_GONE", None)
        torch.set_default_dtype(torch.float64)
        torch.set_default_device("meta")
        torch.set_grad_enabled(False)
        np.seterr(all="raise")

    def see(self):
        torch = sys.modules["torch"]
        assert Path("map").exists() and "TOY_GONE" not in os.environ
        assert torch.zeros(1).dtype == torch.float64 and not torch.is_grad_enabled()
        assert np.geterr()["under"] == "raise" and torch.zeros(1).is_meta
        return int(os.environ["TOY_LEVEL"])


class OwnFolder(Walk):
    """Each copy keeps its state in a folder of its own, which it enters."""

    place = InFile.place

    def __init__(self):
        (folder := Path(f"copy-{len(os.listdir())}")).mkdir()  # noqa: PTH208
        os.chdir(folder)


class OwnFlags(Walk):
    def __init__(self, required=False):
        parser = argparse.ArgumentParser()
        parser.add_argument("--level", required=required)
        parser.parse_args()


class Quits(Walk):
    def step(self, action):
        if action:
            sys.exit()
        return super().step(action)


def divide(number):
    return 1 / number


class Buggy(Walk):
    def step(self, action):
        divide(1 - int(action))
        return super().step(action)


class OneClient(Walk):
    """Every copy starts, but only the one that has the device can play."""

    def __init__(self):
        self.has_device = not Path("device").exists()
        Path("device").touch()

    def reset(self, **options):
        if not self.has_device:
            raise RuntimeError("The device is busy")
        return super().reset(**options)

    def close(self):
        if self.has_device:
            Path("device").unlink()
