"""A Unity scene, in one or more players, as an Env."""

import atexit
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from ..batch import Array, Env, Spec, Step
from ..errors import UserError
from .behavior import Behavior
from .camera import Camera
from .player import Player
from .protocol import AgentInfo, Brain
from .roster import Roster

logger = logging.getLogger("troupe")


class Scene(Env):
    """Steps its players together. Agents with one behavior name share a batch across them."""

    fps = 10.0  # Unity does not tell. This is its default: a decision every five steps of 0.02 s.

    def __init__(
        self,
        players: Sequence[Player],
        *,
        name: str,
        kind: str,
        blind: bool,
        max_steps: int | None,
        start_timeout: float,
        step_timeout: float,
    ) -> None:
        """Wait for the first agents of greeted players. `blind` ones run with -nographics."""
        self.name = name
        self.kind = kind
        self.specs: dict[str, Spec] = {}
        self._players = players
        self._blind = blind
        self._max_steps = max_steps
        self._timeout = step_timeout
        self._behaviors: dict[str, Behavior] = {}  # under Unity's names
        self._camera: Camera | None = None
        self._opening: Mapping[str, Step] | None = self._next_steps(start_timeout)
        atexit.register(self.close)

    def reset(self) -> Mapping[str, Step]:
        opening, self._opening = self._opening, None
        if opening:
            return opening
        for behavior in self._behaviors.values():
            behavior.roster = Roster()
        for player in self._players:
            if not player.awaits_answer:  # Ctrl-C broke into the last step
                player.receive(self._timeout)
            player.reset()
        return self._next_steps(self._timeout)

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        self._opening = None
        self._send(actions)
        return self._next_steps(self._timeout)

    def render(self) -> Array:
        if self._camera is None:
            raise UserError("The Unity scene has no camera sensor to film through.")
        if self._blind:
            raise UserError("With -nographics a camera's pictures are blank. Use -g.")
        return self._camera.picture()

    def twin(self, seed: int) -> None:
        return None

    def close(self) -> None:
        atexit.unregister(self.close)
        with ExitStack() as closing:
            for player in self._players:
                closing.callback(player.close)
            for player in self._players:
                player.dismiss()

    def _send(self, actions: Mapping[str, Array]) -> None:
        answers: list[dict[str, tuple[Array, Array]]] = [{} for _ in self._players]
        for behavior in self._behaviors.values():
            if behavior.roster.waiting:
                for copy, share in behavior.shares(actions[behavior.name]):
                    answers[copy][behavior.unity_name] = share
        for player, answer in zip(self._players, answers, strict=True):
            player.step(answer)

    def _next_steps(self, timeout: float) -> Mapping[str, Step]:
        """Run until a tick has some row."""
        deadline = time.monotonic() + timeout
        while not (steps := self._tick(timeout)):
            if time.monotonic() > deadline:
                raise self._players[0].silence(timeout)
            self._send({})
        if self._camera:
            self._camera.watch(steps)
        return steps

    def _tick(self, timeout: float) -> Mapping[str, Step]:
        for behavior in self._behaviors.values():
            behavior.roster.next_tick()
        for copy, player in enumerate(self._players):
            self._receive(copy, timeout)
            if self._is_overdue(copy):
                for behavior in self._behaviors.values():
                    behavior.roster.cut_short(copy)
                player.reset()
                self._receive(copy, timeout)
        return {b.name: step for b in self._behaviors.values() if (step := b.step())}

    def _receive(self, copy: int, timeout: float) -> None:
        player = self._players[copy]
        for name, infos in player.receive(timeout).items():
            if name not in self._behaviors:
                self._introduce(player.brains[name], infos[0])
            self._behaviors[name].roster.record(copy, infos)

    def _is_overdue(self, copy: int) -> bool:
        return self._max_steps is not None and any(
            episode.copy == copy and episode.steps >= self._max_steps
            for behavior in self._behaviors.values()
            for episode in behavior.roster.waiting
        )

    def _introduce(self, brain: Brain, example: AgentInfo) -> None:
        behavior = self._behaviors[brain.brain_name] = Behavior(brain, example)
        self.specs[behavior.name] = behavior.spec
        cameras = [key for key, decoder in behavior.decoders.items() if decoder.is_camera]
        if cameras and self._camera is None:
            self._camera = Camera(behavior.name, cameras[0], behavior.decoders[cameras[0]])
        if cameras and self._blind:
            logger.warning(f"{behavior.name} has a camera, which sees nothing without -g.")
        if example.group_id:
            logger.warning(f"{behavior.name} learns from its own rewards, not from its group's.")
