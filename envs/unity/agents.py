"""Tracking each Unity agent's current episode and slot."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

from .transport.protocol import AgentInfo

Agent = tuple[int, int]  # the copy of the scene, and Unity's id for the agent there


@dataclass(slots=True, eq=False)
class AgentEpisode:
    """An open episode, as of its agent's latest report."""

    copy: int
    slot: int
    info: AgentInfo
    has_reward: bool = False  # whether its rewards follow an action and are not yet counted
    steps: int = 0  # actions taken
    terminated: bool = False
    cost: float = 0.0  # of its latest report


class AgentTracker:
    """Sorts one behavior's reports into episodes that have ended and episodes that wait."""

    def __init__(self) -> None:
        self.ended: list[AgentEpisode] = []
        self.waiting: list[AgentEpisode] = []  # within a copy, in Unity's order for actions
        self._open: dict[Agent, AgentEpisode] = {}
        self._free: dict[Agent, int] = {}  # free slots, each under the agent that last held it

    def next_tick(self) -> None:
        self.ended, self.waiting = [], []

    def update(self, copy: int, infos: Sequence[AgentInfo], costs: Sequence[float] = ()) -> None:
        """Process one message. Endings go first, because one id can both end and decide in it."""
        reports = [*zip(infos, costs or repeat(0.0), strict=False)]
        for info, cost in reports:
            # Without an open episode no action led here, so the ending is of no use.
            if info.done and (copy, info.id) in self._open:
                episode = self._close((copy, info.id))
                episode.info, episode.has_reward, episode.cost = info, True, cost
                episode.terminated = not info.max_step_reached
                self.ended.append(episode)
        for info, cost in reports:
            if not info.done:
                self.waiting.append(episode := self._advance((copy, info.id), info))
                episode.cost = cost

    def truncate(self, copy: int) -> None:
        """End every episode in a copy that is about to be reset, or has died."""
        reported = set(self.waiting)
        for agent in [agent for agent in self._open if agent[0] == copy]:
            episode = self._close(agent)
            if episode not in reported:
                episode.has_reward = False  # its last report is reused, and was counted
                self.ended.append(episode)
            elif episode.steps:
                self.ended.append(episode)
        self.waiting = [episode for episode in self.waiting if episode.copy != copy]

    def _advance(self, agent: Agent, info: AgentInfo) -> AgentEpisode:
        if episode := self._open.get(agent):
            episode.info, episode.has_reward = info, True
            episode.steps += 1
        else:
            episode = self._open[agent] = AgentEpisode(agent[0], self._take_slot(agent), info)
        return episode

    def _close(self, agent: Agent) -> AgentEpisode:
        episode = self._open.pop(agent)
        self._free[agent] = episode.slot
        return episode

    def _take_slot(self, agent: Agent) -> int:
        """Take the agent's old slot if it is free, else the oldest free one, else a new one."""
        if not self._free:
            return len(self._open)
        return self._free.pop(agent if agent in self._free else next(iter(self._free)))
