"""Games that follow PettingZoo's AEC API, or miss it, without importing it."""

import numpy as np
from gymnasium import spaces


class Game:
    """What PettingZoo's AECEnv gives its subclasses."""

    def agent_iter(self):
        while self.agents:
            yield self.agent_selection

    def last(self):
        agent = self.agent_selection
        columns = self._cumulative_rewards, self.terminations, self.truncations, self.infos
        return self.observe(agent), *(column[agent] for column in columns)

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.agents, self.agent_selection = [*self.possible_agents], self.possible_agents[0]
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}

    def pass_turn(self):
        order = self.agents
        self.agent_selection = order[(order.index(self.agent_selection) + 1) % len(order)]

    def accumulate(self):
        for agent, reward in self.rewards.items():
            self._cumulative_rewards[agent] += reward

    def retire(self):
        agent = self.agent_selection
        self.pass_turn()
        self.agents.remove(agent)
        for column in (self.rewards, self.terminations, self.truncations):
            del column[agent]


class Nim(Game):
    """Take from 1 to 3 stones. The last one wins, so a good player leaves a multiple of 4."""

    def __init__(self, stones=None, teams=None, parallelizable=False):
        self.possible_agents, self.start, self.teams = ["player_0", "player_1"], stones, teams
        self.metadata = {"is_parallelizable": parallelizable}

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(8), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.stones = self.start or int(self.random.integers(4, 8))

    def observe(self, agent):
        allowed = (np.arange(3) < self.stones) & (agent == self.agent_selection)
        return {"observation": self.stones, "action_mask": allowed}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self.retire()
        assert action < self.stones
        self.stones -= action + 1
        if not self.stones:
            self.rewards = dict.fromkeys(self.agents, -1) | {self.agent_selection: 1}
            self.terminations = dict.fromkeys(self.agents, True)
            self.accumulate()
        return self.pass_turn()


class Gifts(Game):
    """A move pays the others its number, and a 0 ends the mover. Each sees the count of moves."""

    def __init__(self, habit=None):
        self.possible_agents, self.habit = ["a", "b", "c"], habit

    def observation_space(self, agent):
        return spaces.Box(0, 999, (1,))

    def action_space(self, agent):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.moves = 0

    def observe(self, agent):
        return [self.moves]

    def step(self, action):
        mover = self.agent_selection
        assert (action is None) == bool(self.terminations[mover])
        if action is None:
            return None if self.habit == "never retires" else self.retire()
        self.moves += 1
        if self.habit != "never resets its sum":
            self._cumulative_rewards[mover] = 0
        self.rewards = dict.fromkeys(self.agents, action) | {mover: 0}
        if self.habit != "never accumulates":
            self.accumulate()
        if self.habit == "pays only through last":
            self.rewards = dict.fromkeys(self.agents, 0)
        self.terminations["__all__" if self.habit == "ends all" else mover] = action == 0
        self.pass_turn()
        if action == 0 and self.habit == "removes at once":
            self.agents.remove(mover)
        return None
