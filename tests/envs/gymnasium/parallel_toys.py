"""Environments that follow PettingZoo's parallel API, or miss it, without importing it."""

import numpy as np
from gymnasium import spaces


class Shifts:
    """Each agent is there from its first tick to its last, and is paid its action.

    It sees the tick and its own place in the list. Action 2 terminates it, and its last tick
    cuts it short.
    """

    def __init__(self, shifts=(("a_0", 0, 3), ("a_1", 0, 2), ("b_0", 1, 3)), teams=None, wide=()):
        self.shifts = {agent: (first, last) for agent, first, last in shifts}
        self.possible_agents, self.teams, self.wide = [*self.shifts], teams, wide

    def observation_space(self, agent):
        return spaces.Box(0, 99, (2,))

    def action_space(self, agent):
        return spaces.Discrete(5 if agent in self.wide else 3)

    def reset(self, seed=None, options=None):
        self.tick = 0
        self.agents = self.arrivals()
        return self.observe(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert {*actions} == {*self.agents}
        self.tick += 1
        seen = self.agents + self.arrivals()
        rewards = {it: actions.get(it, 50) for it in seen}
        fell = {it: actions.get(it) == 2 for it in seen}
        late = {it: self.tick == self.shifts[it][1] for it in seen}
        self.agents = [it for it in seen if not (fell[it] or late[it])]
        return self.observe(seen), rewards, fell, late, {it: {"paid": rewards[it]} for it in seen}

    def arrivals(self):
        return [agent for agent, (first, _) in self.shifts.items() if first == self.tick]

    def observe(self, agents):
        return {it: [self.tick, self.possible_agents.index(it)] for it in agents}


class Masked(Shifts):
    """Only the choice that is the tick's number is allowed, and so none on the last."""

    def __init__(self, where="observation"):
        super().__init__([("a", 0, 3)])
        self.where = where

    def observation_space(self, agent):
        plain = super().observation_space(agent)
        both = spaces.Dict({"observation": plain, "action_mask": spaces.MultiBinary(3)})
        return both if self.where == "observation" else plain

    def reset(self, seed=None, options=None):
        return self.masked(super().reset()[0])

    def step(self, actions):
        assert actions["a"] == self.tick
        seen, *outcome, _ = super().step({"a": 0})
        seen, infos = self.masked(seen)
        return seen, *outcome, infos

    def masked(self, seen):
        mask = {"action_mask": (np.arange(3) == self.tick).astype(np.int8)}
        if self.where == "info":
            return seen, {"a": mask}
        return {"a": {"observation": seen["a"], **mask}}, {}


class Bazaar:
    """Agents come and go at random, and now and then have a mask or a cost."""

    def __init__(self):
        self.possible_agents = ["buyer_0", "buyer_1", "seller_0", "buyer_2"]
        self.teams = {"buyer_0": 0, "buyer_1": 0, "seller_0": 0, "buyer_2": 4}

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (1,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (2,)) if agent == "seller_0" else spaces.MultiDiscrete([2, 3])

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.agents = ["buyer_1"]
        return {"buyer_1": self.random.random(1)}, {}

    def step(self, actions):
        draw = self.random.random
        here = [it for it in self.possible_agents if it in actions or draw() < 0.15]
        rewards = {it: np.sum(actions.get(it, 0)) + draw() for it in here}
        fell, late = ({it: draw() < 0.15 for it in here} for _ in range(2))
        extra = {"action_mask": (np.array([0, 1]), np.array([1, 0, 1])), "cost": 2}
        infos = {it: extra if draw() < 0.2 else {} for it in here}
        self.agents = [it for it in here if not (fell[it] or late[it])]
        return {it: [rewards[it]] for it in here}, rewards, fell, late, infos


class Spoilt(Shifts):
    """What `step` returns goes through `spoil`, with the environment."""

    def __init__(self, spoil):
        super().__init__()
        self.spoil = spoil

    def step(self, actions):
        return self.spoil(self, *super().step(actions))


class Turns(Shifts):
    def agent_iter(self):
        yield from self.agents


class BareReset(Shifts):
    def reset(self, seed=None, options=None):
        return super().reset()[0]


class Nameless(Shifts):
    def __init__(self):
        pass


class Painted(Shifts):
    def __init__(self, render_mode=None):
        super().__init__()
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 7}
        self.render_mode = render_mode

    def render(self):
        return np.full((2, 4, 3), self.tick, np.uint8) if self.render_mode else None


def painted(**options):
    return Painted(**options)
