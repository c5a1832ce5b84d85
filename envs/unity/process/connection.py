"""One copy of a scene: its port, its current player, and the diagnosis if that player fails."""

import math
from dataclasses import dataclass

from ...errors import UserError, warn
from ...runtime import system
from ..transport.listener import Listener
from ..transport.session import PlayerSession, PlayerState
from .build import BuildProcess

POLL_INTERVAL = 0.25  # these are all in seconds
WARN_AFTER = 30.0
QUIT_TIMEOUT = 5.0
BUILD_TIMEOUT = 120.0
# A playing editor has no timeout, because people press Pause.
EDITOR_TIMEOUTS = {PlayerState.DISCONNECTED: 1800.0, PlayerState.PLAYING: math.inf}
FIRST_DECISION_TIMEOUT = 300.0
_CHECK = "check that an agent's Behavior Type is Default and that it has a Decision Requester."


class StoppedError(UserError, EOFError):
    """A person stopped the game."""


@dataclass
class Connection:
    listener: Listener
    player: PlayerSession
    process: BuildProcess | None  # None for the editor
    timeout: float | None
    # Polls are counted instead of timed, so a laptop that slept does not wake to a timeout.
    silent_polls: int = 0

    def poll(self) -> str | None:
        """Describe what is wrong, if anything. A stopped editor raises, as it cannot restart."""
        state, process = self.player.state, self.process
        if process is None:
            # An editor that crashes between two calls leaves no trace in gRPC.
            silent = self.silent_polls and state is not PlayerState.DISCONNECTED
            crashed = silent and system.has_no_connections(self.listener.port)
            if state is PlayerState.CLOSED or crashed:
                raise StoppedError("The Unity editor stopped playing.")
        elif state is PlayerState.CLOSED:
            return f"The Unity build {process.name} {process.exit_reason(QUIT_TIMEOUT) or 'quit'}."
        elif exit_reason := process.exit_reason():
            when = " before it connected" if state is PlayerState.DISCONNECTED else ""
            return f"The Unity build {process.name} {exit_reason}{when}."
        if self.player.awaits_reply:
            return None
        self.silent_polls += 1
        if self.silent_polls * POLL_INTERVAL > self._timeout():
            return self._timeout_message()
        if self.silent_polls == math.ceil(WARN_AFTER / POLL_INTERVAL):
            warn(f"Still waiting for Unity. {self._advice()}")
        return None

    def error(self, problem: str) -> UserError:
        return UserError(f"{problem} {self.process.log.tail()}" if self.process else problem)

    def _timeout(self) -> float:
        if self.timeout is not None:
            return self.timeout
        editor_timeout = EDITOR_TIMEOUTS.get(self.player.state, FIRST_DECISION_TIMEOUT)
        return BUILD_TIMEOUT if self.process else editor_timeout

    def _timeout_message(self) -> str:
        wait, port = f"in {self._timeout():g} s", self.listener.port
        if self.player.state is not PlayerState.DISCONNECTED:
            problem = f"No agent in the Unity scene asked for a decision {wait}."
        elif self.process:
            problem = f"{self.process.name} did not connect to port {port} {wait}."
        else:
            problem = f"No Unity editor connected to port {port} {wait}."
        return f"{problem} {self._advice()}"

    def _advice(self) -> str:
        if self.player.state is PlayerState.PLAYING:
            return "If it is only slow, raise timeout." if self.process else "Is it paused?"
        if self.player.state is PlayerState.DISCONNECTED and not self.process:
            return f"Press Play, and {_CHECK} Behind a proxy, add localhost to no_proxy."
        return f"In the scene, {_CHECK}"
