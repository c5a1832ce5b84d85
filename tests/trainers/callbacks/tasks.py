"""Gymnasium tasks whose true scores are known, to be named as `file.py:Class`."""

import random

import gymnasium
import numpy as np
import torch

BLANK = np.zeros(1, np.float32)


class Fixed(gymnasium.Env):
    """Pays 1 a step, for `steps()` steps, whatever the actions."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def steps(self):
        return 5

    def pay(self, action):
        return 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.steps()
        return BLANK, {}

    def step(self, action):
        self.left -= 1
        return BLANK, self.pay(action), self.left == 0, False, self.info()

    def info(self):
        return {}


class Errand(Fixed):
    """Costs 1 a step, for 1 to 40 steps. The mean return is -20.5."""

    def steps(self):
        return self.np_random.integers(1, 41)

    def pay(self, action):
        return -1.0


class Lifetimes(Fixed):
    def steps(self):
        return self.np_random.choice([10, 10**6])


class Arrives(Fixed):
    def info(self):
        return {"is_success": self.left == 0, "speed": 3}


class Alternates(Fixed):
    """Pays for not repeating the last action, which it hides. Only a random policy earns much."""

    last = 0

    def steps(self):
        self.last = 0
        return 40

    def pay(self, action):
        changed, self.last = action != self.last, action
        return float(changed)


class GlobalDice(Fixed):
    def pay(self, action):
        return random.random() + np.random.random() + torch.rand(()).item()


class Counted(Fixed):
    """Writes a line for each instance, and refuses to make more than `limit`."""

    def __init__(self, limit=100):
        with open("instances", "a+") as file:  # noqa: PTH123
            file.seek(0)
            if len(file.readlines()) >= limit:
                raise OSError("The port is taken")
            file.write("one\n")


class Toil(Fixed):
    """Costs 1 a step, for 2,100 steps, which is longer than a first evaluation waits."""

    def steps(self):
        return 2100

    def pay(self, action):
        return -1.0


PAY = 1.0


class Paid(Fixed):
    def pay(self, action):
        return PAY
