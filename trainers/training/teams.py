"""Links between learners whose centralized critics see the agents of other behaviors."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..algorithms import is_centralized
from ..checkpoint.format import Checkpoint
from ..config.schema import Config
from ..contract import Spec
from .learner import Learner


class Teams:
    def __init__(self, learner_of: Callable[[str], Learner]) -> None:
        """`learner_of` returns a behavior's learner, and may have to build it."""
        self._learner_of = learner_of
        self._buffers: dict[str, Any] = {}  # of the learners that have joined their teams

    def join(self, behavior: str) -> None:
        """If the behavior has a team, link its algorithm and its buffer to those of the members."""
        learner: Any = self._learner_of(behavior)
        if learner.team and behavior not in self._buffers:
            self._buffers[behavior] = learner.buffer
            team = {name: self._learner_of(name) for name in learner.team}
            learner.algorithm.join({name: member.algorithm for name, member in team.items()})
            learner.buffer.join({name: member.buffer for name, member in team.items()})

    def link(self, reported: Collection[str]) -> None:
        """After a tick, link each of its rows to its teammates' rows."""
        for behavior, buffer in self._buffers.items():
            if behavior in reported:
                buffer.link(reported)


def team_of(behavior: str, specs: Mapping[str, Spec], config: Config) -> dict[str, Spec]:
    """All behaviors with centralized critics so far, or none if this is not one of them."""
    if not is_centralized(config.behavior(behavior).algorithm):
        return {}
    names = [name for name in sorted(specs) if is_centralized(config.behavior(name).algorithm)]
    return {name: specs[name] for name in names}


def is_same(team: Mapping[str, Spec], checkpoint: Checkpoint, behavior: str) -> bool:
    """Whether that stored behavior's critics were built for a team with these specs."""
    stored = checkpoint.behaviors
    if not stored.keys() >= {*(names := stored[behavior]["state"]["team"])}:
        return False  # it was taken from its run without them
    specs = [Spec.from_data(stored[name]["spec"]) for name in names]
    return len(team) == len(specs) and all(map(Spec.fits, team.values(), specs))
