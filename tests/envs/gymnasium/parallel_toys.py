"""Environments that follow PettingZoo's parallel API, or miss it, without importing it."""

import numpy as np
from gymnasium import spaces


class Shifts:
    """Each agent is present from its first tick to its last, and its reward is its action.

    It observes the tick and its own index. Action 2 terminates it, and its last tick truncates it.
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
        rewards = {agent: actions.get(agent, 50) for agent in seen}
        terminated = {agent: actions.get(agent) == 2 for agent in seen}
        truncated = {agent: self.tick == self.shifts[agent][1] for agent in seen}
        self.agents = [agent for agent in seen if not (terminated[agent] or truncated[agent])]
        return (
            self.observe(seen),
            rewards,
            terminated,
            truncated,
            {agent: {"paid": rewards[agent]} for agent in seen},
        )

    def arrivals(self):
        return [agent for agent, (first, _) in self.shifts.items() if first == self.tick]

    def observe(self, agents):
        return {agent: [self.tick, self.possible_agents.index(agent)] for agent in agents}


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
        here = [agent for agent in self.possible_agents if agent in actions or draw() < 0.15]
        rewards = {agent: np.sum(actions.get(agent, 0)) + draw() for agent in here}
        terminated, truncated = ({agent: draw() < 0.15 for agent in here} for _ in range(2))
        extra = {"action_mask": (np.array([0, 1]), np.array([1, 0, 1])), "cost": 2}
        infos = {agent: extra if draw() < 0.2 else {} for agent in here}
        self.agents = [agent for agent in here if not (terminated[agent] or truncated[agent])]
        return {agent: [rewards[agent]] for agent in here}, rewards, terminated, truncated, infos


class Corrupted(Shifts):
    """What `step` returns goes through `corrupt`, with the environment."""

    def __init__(self, corrupt):
        super().__init__()
        self.corrupt = corrupt

    def step(self, actions):
        return self.corrupt(self, *super().step(actions))


class Loose:
    """In RLlib's style: no `agents`, spaces in dictionaries, and `ending` on the third step.

    With `alternate`, only the agent that is to act gets an observation.
    """

    possible_agents = ("a_0", "a_1")

    def __init__(self, ending=({"__all__": True}, {}), alternate=False):
        self.ending, self.alternate = ending, alternate
        self.observation_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(9))
        self.action_spaces = self.observation_spaces

    def reset(self, seed=None, options=None):
        self.tick = 0
        return self.ask(), {}

    def step(self, actions):
        assert [*actions] == [*self.ask()]
        self.tick += 1
        flags = self.ending if self.tick == 3 else ({"__all__": False}, False)
        return self.ask(), dict.fromkeys(self.possible_agents, self.tick), *flags, None

    def ask(self):
        agents = self.possible_agents
        return dict.fromkeys([agents[self.tick % 2]] if self.alternate else agents, self.tick)


class Unpruned(Loose):
    """It lists its agents, and never takes one off the list. The first ends after one step."""

    agents = Loose.possible_agents

    def step(self, actions):
        assert [*actions] == [*self.agents[min(self.tick, 1) :]]
        self.tick += 1
        return {"a_1": self.tick}, {}, {"a_0": self.tick == 1, "a_1": self.tick == 3}, {}, {}


class BareReset(Shifts):
    def reset(self, seed=None, options=None):
        return super().reset()[0]


class Nameless(Shifts):
    def __init__(self):
        pass


class Rendered(Shifts):
    def __init__(self, render_mode=None):
        super().__init__()
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 7}
        self.render_mode = render_mode

    def render(self):
        return np.full((2, 4, 3), self.tick, np.uint8) if self.render_mode else None


def rendered(**options):
    return Rendered(**options)
