"""The conversation with one Unity player, which is the editor or a build."""

import logging
import math
from collections.abc import Mapping, Sequence

from .. import system
from ..batch import Array
from ..errors import UserError
from . import protocol
from .listener import Call, Listener
from .process import SECONDS_TO_QUIT, Process
from .protocol import AgentInfo, Brain, Message

POLL_SECONDS = 0.25
SECONDS_TO_NOTICE = 30.0
_CHECK_AGENTS = (
    "check that an agent's Behavior Type is Default and that it has a Decision Requester."
)

logger = logging.getLogger("troupe")


class Player:
    """After `greet`, each `receive` is answered by one `step` or `reset`."""

    def __init__(self, listener: Listener, process: Process | None) -> None:
        self.brains: dict[str, Brain] = {}  # each behavior's actions, once an agent has reported
        self._listener = listener
        self._process = process
        self._call: Call | None = None
        self._version: tuple[int, ...] = ()  # empty until it has connected
        self._listening = True
        self._has_quit = False

    @property
    def awaits_answer(self) -> bool:
        return self._call is not None

    def greet(self, seed: int, timeout: float) -> None:
        """Wait for the player to connect, agree on the protocol, and start the scene."""
        version = _version_in(self._next_message(timeout))
        if not version.startswith("1."):
            raise UserError(
                f"The Unity player speaks version {version or '?'} of the ML-Agents protocol, and "
                f"troupe speaks {protocol.VERSION}. Use com.unity.ml-agents 1.0 or later."
            )
        self._version = tuple(map(int, version.split(".")[:2]))
        self._answer(protocol.greeting(seed))
        self._next_message(timeout)  # always empty
        self._answer(protocol.reset(protocol.training_speed()))

    def receive(self, timeout: float) -> Mapping[str, Sequence[AgentInfo]]:
        """The next tick's reports, under Unity's name for each behavior."""
        output = self._next_message(timeout).unity_output
        for brain in output.rl_initialization_output.brain_parameters:
            self.brains[brain.brain_name] = brain
        reports = output.rl_output.agentInfos
        return {name: infos for name in sorted(reports) if (infos := list(reports[name].value))}

    def step(self, actions: Mapping[str, tuple[Array, Array]]) -> None:
        self._answer(protocol.step(actions, legacy=self._version < (1, 3)))

    def reset(self) -> None:
        self._answer(protocol.reset())

    def dismiss(self) -> None:
        """Tell the player to quit, without waiting until it has."""
        if self._listening:
            self._listening = False
            if self._call:
                self._answer(protocol.farewell())
            self._listener.close()

    def close(self) -> None:
        try:
            self.dismiss()
        finally:
            process, self._process = self._process, None
            if process:
                process.stop(SECONDS_TO_QUIT if self._version else 0.0)

    def silence(self, seconds: float) -> UserError:
        """The error for a player that has kept us waiting."""
        wait = f"in {seconds:g} s"
        port = self._listener.port
        if self._version:
            problem = f"No agent in the Unity scene asked for a decision {wait}. In the scene,"
        elif self._process:
            problem = f"{self._process.name} did not connect to port {port} {wait}. In its scene,"
        else:
            problem = f"No Unity editor connected to port {port} {wait}. Press Play, and"
        log = f" {self._process.end_of_log()}" if self._process else ""
        return UserError(f"{problem} {_CHECK_AGENTS}{log}")

    def _answer(self, message: Message) -> None:
        call, self._call = self._call, None
        if call is None:
            if self._has_left():
                raise self._departure()
            raise RuntimeError("The last step was interrupted, so reset() must come next.")
        call.answer(message)

    def _next_message(self, timeout: float) -> Message:
        call = self._next_call(timeout)
        while self._version and _version_in(call.message):
            logger.warning(f"Turned away a second Unity player on port {self._listener.port}.")
            call.refuse()
            call = self._next_call(timeout)
        if call.message.header.status != protocol.OPEN:
            self._has_quit = True
            call.answer(protocol.farewell())
            raise self._departure()
        self._call = call
        return call.message

    def _next_call(self, timeout: float) -> Call:
        # Polls are counted, not timed, so a laptop that slept does not wake to a time-out.
        polls = 0
        while (call := self._listener.next_call(POLL_SECONDS)) is None:
            polls += 1
            if self._has_left():
                raise self._departure()
            if polls * POLL_SECONDS >= timeout:
                raise self.silence(timeout)
            if self._version and polls == math.ceil(SECONDS_TO_NOTICE / POLL_SECONDS):
                logger.warning("Still waiting for Unity. Is it paused, or in the background?")
        return call

    def _has_left(self) -> bool:
        if self._has_quit or not self._listening:
            return True
        if self._process:
            return self._process.exit_status() is not None
        # An editor that crashes between two calls leaves no trace in gRPC.
        return bool(self._version) and system.lost_its_callers(self._listener.port)

    def _departure(self) -> UserError:
        if not self._listening:
            return UserError("This Unity scene has been closed. Connect again to go on.")
        if not self._process:
            return UserError("The Unity editor stopped playing. Use --resume to go on training.")
        match self._process.exit_status(wait=SECONDS_TO_QUIT):
            case None:
                fate = "closed the connection"
            case status if status < 0:
                fate = f"was killed by signal {-status}"
            case status:
                fate = f"exited with status {status}"
        when = "" if self._version else " before it connected"
        return UserError(
            f"The Unity build {self._process.name} {fate}{when}. {self._process.end_of_log()}"
        )


def _version_in(message: Message) -> str:
    """The protocol version, which only a player's first message gives."""
    return str(message.unity_output.rl_initialization_output.communication_version)
