"""Which agent is in which episode, and which slot it holds."""

from collections.abc import Sequence
from dataclasses import dataclass

from .transport.protocol import AgentInfo

Agent = tuple[int, int]  # the copy of the scene, and Unity's id for the agent there


@dataclass(slots=True, eq=False)
class AgentEpisode:
    """An open episode, as of its agent's latest report."""

    copy: int
    slot: int
    info: AgentInfo
    earned: bool = False  # whether that report's rewards are due to an action, and not yet paid
    steps: int = 0  # actions taken
    terminated: bool = False


class AgentTracker:
    """Sorts one behavior's reports into episodes that have ended and episodes that wait."""

    def __init__(self) -> None:
        self.ended: list[AgentEpisode] = []
        self.waiting: list[
            AgentEpisode
        ] = []  # within a copy, in the order that Unity expects actions
        self._open: dict[Agent, AgentEpisode] = {}
        self._vacant: dict[Agent, int] = {}  # free slots, each under the agent that last held it

    def next_tick(self) -> None:
        self.ended, self.waiting = [], []

    def record(self, copy: int, infos: Sequence[AgentInfo]) -> None:
        """Take in one message. Endings go first, because an id can end and decide in it."""
        for info in infos:
            # Without an open episode no action led here, so the ending has nothing to teach.
            if info.done and (copy, info.id) in self._open:
                episode = self._close((copy, info.id))
                episode.info, episode.earned = info, True
                episode.terminated = not info.max_step_reached
                self.ended.append(episode)
        for info in infos:
            if not info.done:
                self.waiting.append(self._advance((copy, info.id), info))

    def cut_short(self, copy: int) -> None:
        """End every episode in a copy that is about to be reset, or has died."""
        reported = set(self.waiting)
        for agent in [agent for agent in self._open if agent[0] == copy]:
            episode = self._close(agent)
            if episode not in reported:
                episode.earned = False  # its last report stands in, and was paid already
                self.ended.append(episode)
            elif episode.steps:
                self.ended.append(episode)
        self.waiting = [episode for episode in self.waiting if episode.copy != copy]

    def _advance(self, agent: Agent, info: AgentInfo) -> AgentEpisode:
        if episode := self._open.get(agent):
            episode.info, episode.earned = info, True
            episode.steps += 1
        else:
            episode = self._open[agent] = AgentEpisode(agent[0], self._free_slot(agent), info)
        return episode

    def _close(self, agent: Agent) -> AgentEpisode:
        episode = self._open.pop(agent)
        self._vacant[agent] = episode.slot
        return episode

    def _free_slot(self, agent: Agent) -> int:
        """The agent's old slot if that is free, else the longest free, else a new one."""
        if not self._vacant:
            return len(self._open)
        return self._vacant.pop(agent if agent in self._vacant else next(iter(self._vacant)))
