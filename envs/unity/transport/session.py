"""The conversation with one Unity player, which is the editor or one launch of a build."""

import logging
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from itertools import chain

from ...batch import Array
from ...errors import UserError
from .. import package
from ..channels import Statistics
from ..options import UnityOptions
from . import protocol
from .listener import PendingCall
from .protocol import AgentInfo, Brain, Message

Reports = Mapping[str, Sequence[AgentInfo]]  # under Unity's name for each behavior


class PlayerState(Enum):
    ABSENT = auto()
    GREETED = auto()  # its next call is empty, and is answered by the first reset
    STARTING = auto()  # no agent has asked for a decision yet
    PLAYING = auto()
    LEFT = auto()  # it said goodbye


class PlayerSession:
    """Deals with the handshake by itself. Each tick is answered by one `step` or `reset`."""

    def __init__(self, seed: int, options: UnityOptions, statistics: Statistics) -> None:
        self.seed = seed
        self.stage = PlayerState.ABSENT
        self.package_version: str | None = None  # once it has said
        self.brains: dict[str, Brain] = {}  # each behavior's actions, once an agent has reported
        self.outbox = b""  # side-channel data for the next answer
        self._options, self._statistics = options, statistics
        self._call: PendingCall | None = None
        self._legacy = False
        self._reset_due = False

    @property
    def awaits_answer(self) -> bool:
        return self._call is not None

    def take(self, call: PendingCall) -> Reports | None:
        """The reports in a call, or None if it was not a tick."""
        message = protocol.UnityMessage.FromString(call.request)
        output = message.unity_output
        hello = output.HasField("rl_initialization_output") and not output.HasField("rl_output")
        if hello != (self.stage is PlayerState.ABSENT):
            if hello:
                logging.getLogger("troupe").warning("Turned away a second Unity player.")
            call.refuse()
            return None
        self._call = call
        if message.header.status != protocol.OPEN:
            self.dismiss()
            self.stage = PlayerState.LEFT
        elif hello:
            self._greet(output.rl_initialization_output)
        elif self.stage is PlayerState.GREETED:
            self.stage = PlayerState.STARTING
            self.reset()
        else:
            return self._tick(output)
        return None

    def step(self, actions: Mapping[str, tuple[Array, Array]]) -> None:
        self._answer(protocol.step(actions, self.outbox, self._legacy))
        self.outbox = b""

    def reset(self) -> None:
        """Reset the scene, now or at its next tick, which is then not reported."""
        self._reset_due = not self.awaits_answer
        if self.awaits_answer:
            self._answer(protocol.reset(self.outbox))
            self.outbox = b""

    def dismiss(self) -> None:
        if self.awaits_answer:
            self._answer(protocol.farewell())

    def _greet(self, hello: Message) -> None:
        version, reported = hello.communication_version, hello.package_version
        major, _, rest = version.partition(".")
        if major != "1":
            raise UserError(
                f"The Unity player speaks version {version[:20] or '?'} of the ML-Agents protocol, "
                f"and troupe speaks {protocol.VERSION}. Use a com.unity.ml-agents that speaks 1.x."
            )
        if package.is_too_old(reported) and not self._options.package_version:
            raise UserError(
                f"The Unity player has com.unity.ml-agents {reported[:20]}, which cannot load the "
                "brains that troupe exports. Upgrade it to 2.0.1 or later in the Package Manager. "
                "To go on with this player all the same, name the version that the brain will run "
                "on: --set package_version=2.0.1."
            )
        self.package_version = reported if package.release(reported) else None
        self._legacy = rest.partition(".")[0] in ("0", "1", "2")
        self.stage = PlayerState.GREETED
        self._answer(protocol.greeting(self.seed, self._options.areas))

    def _tick(self, output: Message) -> Reports | None:
        for brain in output.rl_initialization_output.brain_parameters:
            self.brains[brain.brain_name] = brain
        self._statistics.read(output.rl_output.side_channel)
        if self._reset_due:
            self.reset()
            return None
        sent = output.rl_output.agentInfos
        reports = {name: infos for name in sorted(sent) if (infos := list(sent[name].value))}
        # An agent that never asks for a decision still reports when it reaches its Max Step.
        if self.stage is PlayerState.STARTING and not all(
            it.done for it in chain(*reports.values())
        ):
            self.stage = PlayerState.PLAYING
        return reports

    def _answer(self, message: Message) -> None:
        call, self._call = self._call, None
        assert call
        call.answer(message)
