"""Tasks for several agents, whose answers are known."""

import numpy as np

from envs import Sensor, Spec, Step
from tests.trainers.toys import Toy


def spec(continuous=0, branches=(), team=0):
    bounds = (-1.0,) * continuous, (1.0,) * continuous
    return Spec({"observation": Sensor((1,))}, *bounds, branches, team=team)


def report(waiting=(), ended=(), cut=(), **columns):
    """Each agent is (slot, group, what it sees, its reward)."""
    slots, groups, seen, rewards = map(np.array, zip(*ended, *cut, *waiting, strict=True))
    terminated = np.array([True] * len(ended) + [False] * len(cut), bool)
    observations = {"observation": seen.astype("f")[:, None]}
    columns = {name: np.array(values, "f") for name, values in columns.items()}
    return Step(slots, observations, rewards.astype("f"), terminated, groups=groups, **columns)


class Rounds(Toy):
    """Sixteen tables, at each of which one agent of every behavior makes one move an episode."""

    def __init__(self, **specs):
        self.specs = {name.replace("_1", "?team=1"): own for name, own in specs.items()}
        self.random, self.slots = np.random.default_rng(0), np.arange(16)

    def reset(self):
        self.seen = {name: self.random.uniform(-1, 1, (16, 1)).astype("f") for name in self.specs}
        start = np.zeros(16, "f"), np.zeros(0, bool)
        return {
            name: Step(self.slots, {"observation": seen}, *start, groups=self.slots + 1)
            for name, seen in self.seen.items()
        }

    def step(self, actions):
        rewards, slots = self.rewards(actions), np.tile(self.slots, 2)
        self.reset()
        return {
            name: Step(
                slots,
                {"observation": np.tile(self.seen[name], (2, 1))},
                np.pad(earned, (0, 16)).astype("f"),
                np.ones(16, bool),
                groups=slots + 1,
            )
            for name, earned in zip(self.specs, rewards, strict=True)
        }


class Pair(Rounds):
    """One repeats its number and one gives its number's sign. Both earn up to 1, or 0.5 blindly."""

    def __init__(self):
        super().__init__(echo=spec(1), sign=spec(0, (2,)))

    def rewards(self, actions):
        near = 1 - np.abs(actions["echo"] - self.seen["echo"])
        return [(near + (actions["sign"] == (self.seen["sign"] > 0)))[:, 0] / 2] * 2


class Contest(Rounds):
    """Whoever comes nearer to its own number wins."""

    def __init__(self, other="player_1"):
        super().__init__(player=spec(1), **{other: spec(1, team=1)})

    def rewards(self, actions):
        first, second = (np.abs(actions[name] - self.seen[name])[:, 0] for name in self.specs)
        return np.sign(second - first), np.sign(first - second)


class Sacrifice(Toy):
    """In each of 16 pairs, the first may leave at once. Two ticks later, that pays the group 1.

    By staying it earns 0.1. Only the second can see that the first has left.
    """

    def __init__(self):
        self.specs = {"agent": spec(0, (2,))}

    def reset(self):
        self.tick, self.gone = 0, np.zeros(16, bool)
        return {"agent": report(self.playing())}

    def playing(self, reward=0):
        firsts = [(i, i + 1, self.tick, reward) for i in range(16) if not self.gone[i]]
        return firsts + [(16 + i, i + 1, -1 - self.tick - 4 * self.gone[i], 0) for i in range(16)]

    def step(self, actions):
        self.tick += 1
        if self.tick == 1:
            self.gone = actions["agent"][:16, 0] == 1
            left = [(i, i + 1, 0, 0) for i in np.flatnonzero(self.gone)]
            return {"agent": report(self.playing(0.1), left)}
        if self.tick == 2:
            return {"agent": report(self.playing())}
        ended = self.playing()
        paid = [self.gone[group - 1] for _, group, *_ in ended] + [0] * 32
        self.reset()
        return {"agent": report(self.playing(), ended, group_rewards=paid)}
