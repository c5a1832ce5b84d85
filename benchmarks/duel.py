"""Light cycles, for two players: each leaves a wall behind, and the first to crash loses."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

SIDE, SIGHT = 8, 3
_HEADINGS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # clockwise, from up


class Duel:
    """A PettingZoo parallel environment. A player turns left, goes straight or turns right.

    It sees the walls within `SIGHT` cells, and where the other is, with its own heading as up.
    """

    possible_agents = ("player_0", "player_1")
    teams: ClassVar = {"player_0": 0, "player_1": 1}
    _SEEN, _TURNS = spaces.Box(-1, 1, ((2 * SIGHT + 1) ** 2 + 2,)), spaces.Discrete(3)

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def observation_space(self, agent: str) -> spaces.Box:
        return self._SEEN

    def action_space(self, agent: str) -> Any:
        return self._TURNS

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.agents = [*self.possible_agents]
        self.walls = np.ones((SIDE + 2 * SIGHT + 2,) * 2, np.float32)
        self.walls[SIGHT + 1 : -SIGHT - 1, SIGHT + 1 : -SIGHT - 1] = 0
        cells = self.random.choice(SIDE**2, 2, replace=False)
        self.places = np.column_stack(np.divmod(cells, SIDE)) + SIGHT + 1
        self.headings = self.random.integers(4, size=2)
        self.walls[*self.places.T] = 1
        return self._look(), self._each({}, {})

    def step(self, actions: dict[str, int]) -> tuple[Any, ...]:
        turns = np.array([actions[it] - 1 for it in self.possible_agents], np.int64)
        self.headings = (self.headings + turns) % 4
        self.places = self.places + _HEADINGS[self.headings]
        crashed = np.maximum(self.walls[*self.places.T], (self.places[0] == self.places[1]).all())
        self.walls[*self.places.T] = 1
        over, lead = bool(crashed.any()), float(crashed[1] - crashed[0])
        self.agents = [] if over else self.agents
        ends = self._each(over, over), self._each(False, False)
        return self._look(), self._each(lead, -lead), *ends, self._each({}, {})

    def _look(self) -> dict[str, Any]:
        sights = []
        for own, heading in enumerate(self.headings):
            (y, x), gap = self.places[own], (self.places[1 - own] - self.places[own]) / (SIDE + 1)
            near = np.rot90(
                self.walls[y - SIGHT : y + SIGHT + 1, x - SIGHT : x + SIGHT + 1], heading
            )
            other = _HEADINGS[[heading, (heading + 1) % 4]] @ gap  # ahead, and to the right
            sights.append(np.concatenate([near.ravel(), other], dtype=np.float32))
        return self._each(*sights)

    def _each(self, *values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
