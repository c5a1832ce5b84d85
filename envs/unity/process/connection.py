"""One copy of a scene: its port, whoever plays there now, and what to say if that one fails."""

import logging
import math
from dataclasses import dataclass

from ...errors import UserError
from ...runtime import system
from ..transport.listener import Listener
from ..transport.session import PlayerSession, PlayerState
from .build import BuildProcess

POLL_SECONDS = 0.25
SECONDS_TO_NOTICE = 30.0
SECONDS_TO_QUIT = 5.0
BUILD_TIMEOUT = 120.0
EDITOR_TIMEOUTS = {PlayerState.ABSENT: 1800.0, PlayerState.PLAYING: math.inf}  # people press Pause
FIRST_DECISION_TIMEOUT = 300.0
_CHECK_AGENTS = (
    "check that an agent's Behavior Type is Default and that it has a Decision Requester."
)


class StoppedError(UserError, EOFError):
    """A person stopped the game."""


@dataclass
class Connection:
    listener: Listener
    player: PlayerSession
    process: BuildProcess | None  # None for the editor
    timeout: float | None
    # Polls are counted, not timed, so a laptop that slept does not wake to a time-out.
    quiet_polls: int = 0

    def poll(self) -> str | None:
        """What is wrong, if anything. A stopped editor raises, since nothing can be done."""
        stage, process = self.player.stage, self.process
        if process is None:
            # An editor that crashes between two calls leaves no trace in gRPC.
            silent = self.quiet_polls and stage is not PlayerState.ABSENT
            if stage is PlayerState.LEFT or (
                silent and system.has_no_connections(self.listener.port)
            ):
                raise StoppedError("The Unity editor stopped playing.")
        elif stage is PlayerState.LEFT:
            return f"The Unity build {process.name} {process.fate(SECONDS_TO_QUIT) or 'quit'}."
        elif fate := process.fate():
            when = " before it connected" if stage is PlayerState.ABSENT else ""
            return f"The Unity build {process.name} {fate}{when}."
        if self.player.awaits_answer:
            return None
        self.quiet_polls += 1
        if self.quiet_polls * POLL_SECONDS > self._patience():
            return self._silence()
        if self.quiet_polls == math.ceil(SECONDS_TO_NOTICE / POLL_SECONDS):
            logging.getLogger("troupe").warning(f"Still waiting for Unity. {self._advice()}")
        return None

    def error(self, problem: str) -> UserError:
        return UserError(f"{problem} {self.process.log.ending()}" if self.process else problem)

    def _patience(self) -> float:
        if self.timeout is not None:
            return self.timeout
        if self.process:
            return BUILD_TIMEOUT
        return EDITOR_TIMEOUTS.get(self.player.stage, FIRST_DECISION_TIMEOUT)

    def _silence(self) -> str:
        wait, port = f"in {self._patience():g} s", self.listener.port
        if self.player.stage is not PlayerState.ABSENT:
            problem = f"No agent in the Unity scene asked for a decision {wait}."
        elif self.process:
            problem = f"{self.process.name} did not connect to port {port} {wait}."
        else:
            problem = f"No Unity editor connected to port {port} {wait}."
        return f"{problem} {self._advice()}"

    def _advice(self) -> str:
        if self.player.stage is PlayerState.PLAYING:
            return "If it is only slow, raise timeout." if self.process else "Is it paused?"
        if self.player.stage is PlayerState.ABSENT and not self.process:
            return f"Press Play, and {_CHECK_AGENTS} Behind a proxy, add localhost to no_proxy."
        return f"In the scene, {_CHECK_AGENTS}"
