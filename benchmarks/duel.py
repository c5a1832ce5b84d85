"""Light cycles, for two players: each leaves a wall behind, and the first to crash loses."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

SIDE, VIEW_RADIUS = 8, 3
_HEADINGS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # clockwise, from up


class Duel:
    """A PettingZoo parallel environment. A player turns left, goes straight or turns right.

    It sees the walls within `VIEW_RADIUS` cells, and the other player, with its own heading as up.
    """

    possible_agents = ("player_0", "player_1")
    teams: ClassVar = {"player_0": 0, "player_1": 1}
    _OBSERVATIONS, _ACTIONS = (
        spaces.Box(-1, 1, ((2 * VIEW_RADIUS + 1) ** 2 + 2,)),
        spaces.Discrete(3),
    )

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def observation_space(self, agent: str) -> spaces.Box:
        return self._OBSERVATIONS

    def action_space(self, agent: str) -> Any:
        return self._ACTIONS

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.agents = [*self.possible_agents]
        self.walls = np.ones((SIDE + 2 * VIEW_RADIUS + 2,) * 2, np.float32)
        self.walls[VIEW_RADIUS + 1 : -VIEW_RADIUS - 1, VIEW_RADIUS + 1 : -VIEW_RADIUS - 1] = 0
        cells = self.random.choice(SIDE**2, 2, replace=False)
        self.positions = np.column_stack(np.divmod(cells, SIDE)) + VIEW_RADIUS + 1
        self.headings = self.random.integers(4, size=2)
        self.walls[*self.positions.T] = 1
        return self._observe(), self._per_agent({}, {})

    def step(self, actions: dict[str, int]) -> tuple[Any, ...]:
        turns = np.array([actions[agent] - 1 for agent in self.possible_agents], np.int64)
        self.headings = (self.headings + turns) % 4
        self.positions = self.positions + _HEADINGS[self.headings]
        crashed = np.maximum(
            self.walls[*self.positions.T], (self.positions[0] == self.positions[1]).all()
        )
        self.walls[*self.positions.T] = 1
        over, lead = bool(crashed.any()), float(crashed[1] - crashed[0])
        self.agents = [] if over else self.agents
        ends = self._per_agent(over, over), self._per_agent(False, False)
        return self._observe(), self._per_agent(lead, -lead), *ends, self._per_agent({}, {})

    def _observe(self) -> dict[str, Any]:
        observations = []
        for own, heading in enumerate(self.headings):
            (y, x), gap = (
                self.positions[own],
                (self.positions[1 - own] - self.positions[own]) / (SIDE + 1),
            )
            near = np.rot90(
                self.walls[
                    y - VIEW_RADIUS : y + VIEW_RADIUS + 1, x - VIEW_RADIUS : x + VIEW_RADIUS + 1
                ],
                heading,
            )
            other = _HEADINGS[[heading, (heading + 1) % 4]] @ gap  # ahead, and to the right
            observations.append(np.concatenate([near.ravel(), other], dtype=np.float32))
        return self._per_agent(*observations)

    def _per_agent(self, *values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
