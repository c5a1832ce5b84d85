"""Environments as users write them, mistakes included."""

import contextlib
import itertools
import random
import time
from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Counter(gymnasium.Env):
    """Counts its steps in one reused buffer. Action 1 terminates, 2 truncates and 3 does both."""

    observation_space = Box(0, np.inf, (1,))
    action_space = Discrete(5)

    def __init__(self):
        self.count = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        if action == 4:
            raise ValueError("the wheels came off")
        self.count += 1
        return self.count, 10 * self.count, action in (1, 3), action in (2, 3), {}


class Slow(Counter):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


class Rendered(Counter):
    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.full((4, 6, 4), self.count[0], np.uint8)


class RefusesRenderMode(Counter):
    def __init__(self, render_mode=None):
        super().__init__()
        assert render_mode is None


class Dice(gymnasium.Env):
    observation_space = Dict(face=Discrete(6, start=1), noise=Box(-np.inf, np.inf, (2,)))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.roll(), {}

    def step(self, action):
        roll = self.roll()
        return roll, action[0] * roll["face"], roll["face"] == 1, roll["face"] == 2, {}

    def roll(self):
        return {"face": self.np_random.integers(1, 7), "noise": self.np_random.normal(size=2)}


class OwnGenerators(Dice):
    """Draws from generators of every kind, and from a map that its seed made."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.old, self.plain = np.random.RandomState(seed), random.Random(seed)
            self.world = SimpleNamespace(randoms=[np.random.default_rng(seed)], height=seed % 7)
        return self.roll(), {}

    def roll(self):
        noise = [self.old.normal(), self.world.height + self.world.randoms[0].normal()]
        return {"face": self.plain.randint(1, 6), "noise": noise}


class Entropy(Dice):
    def roll(self):
        return {"face": 6, "noise": np.random.default_rng().normal(size=2)}


class Stateful(Dice):
    """Remembers earlier episodes."""

    rolls = 0

    def roll(self):
        self.rolls += 1
        return {"face": 6, "noise": [self.rolls, 0]}


class Stuck(Counter):
    """Action 1 sleeps, 2 retries for ever, and 3 never lets go of Python's lock."""

    def step(self, action):
        if action == 1:
            time.sleep(1000)
        while action == 2:
            with contextlib.suppress(Exception):
                time.sleep(0.01)
        if action == 3:
            sum(itertools.repeat(1))
        return super().step(0)


class StuckAtTheEnds(Rendered):
    def __init__(self, render_mode=None, early=False):
        super().__init__(render_mode)
        time.sleep(1000 * early)

    def render(self):
        time.sleep(1000)

    close = render


class OldStep(Counter):
    def step(self, action):
        return self.count, 0.0, False, {}


class OldReset(Counter):
    def reset(self):
        return self.count


class BareReset(Counter):
    def reset(self, seed=None):
        return self.count


class WrongShape(Counter):
    def step(self, action):
        return np.zeros(2), 0.0, False, False, {}


class NoReward(Counter):
    def step(self, action):
        return self.count, None, False, False, {}


class NeedsSize(Counter):
    def __init__(self, size):
        pass


def wrapped_old_step():
    return gymnasium.wrappers.TimeLimit(OldStep(), 5)


def nothing():
    pass
