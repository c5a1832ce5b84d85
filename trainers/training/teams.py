"""Ties between learners whose critics see the agents of other behaviors."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..algorithms import sees_other_behaviors
from ..checkpoint.format import Checkpoint
from ..config.schema import Config
from ..contract import Spec

if TYPE_CHECKING:
    from .learners import Learners


class Teams:
    def __init__(self) -> None:
        self._replays: dict[str, Any] = {}  # of the learners that have been introduced

    def introduce(self, learners: Learners, behaviors: Iterable[str]) -> None:
        """Let each of those that has a team know its members, which may have to be made."""
        for behavior in behaviors:
            learner: Any = learners[behavior]
            if learner.team and behavior not in self._replays:
                replay = self._replays[behavior] = learner.in_flight.buffer
                team = {
                    it: learners[it] if it in learners else learners.meet(it) for it in learner.team
                }
                learner.algorithm.join({name: it.algorithm for name, it in team.items()})
                replay.join({name: it.in_flight.buffer for name, it in team.items()})

    def link(self, heard: Collection[str]) -> None:
        """After a tick, tell each of its rows who was beside it."""
        for behavior, replay in self._replays.items():
            if behavior in heard:
                replay.link(heard)


def seen_by(behavior: str, specs: Mapping[str, Spec], config: Config) -> dict[str, Spec]:
    """The behaviors so far whose critics see others, if this one's do."""
    if not sees_other_behaviors(config.behavior(behavior).algorithm):
        return {}
    able = [it for it in sorted(specs) if sees_other_behaviors(config.behavior(it).algorithm)]
    return {name: specs[name] for name in able}


def is_same(team: Mapping[str, Spec], checkpoint: Checkpoint, behavior: str) -> bool:
    """Whether that stored behavior's critics can see this team."""
    brains = checkpoint.behaviors
    names = brains[behavior]["state"]["team"]
    specs = [Spec.from_data(brains[name]["spec"]) for name in names]
    return len(team) == len(specs) and all(map(Spec.fits, team.values(), specs))
