"""The protocol session with one Unity player, which is the editor or one launch of a build."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

from ...batch import Array
from ...errors import UserError, warn
from .. import costs, package
from ..channels import Receiver
from ..options import UnityOptions
from ..user_channels import PlayerChannels
from . import protocol
from .listener import PendingCall
from .protocol import AgentInfo, BehaviorParameters, Message

Reports = Mapping[str, Sequence[AgentInfo]]  # under Unity's name for each behavior


class PlayerState(Enum):
    DISCONNECTED = auto()
    CONNECTED = auto()  # its next call is empty, and is answered by the first reset
    STARTING = auto()  # no agent has asked for a decision yet
    PLAYING = auto()
    CLOSED = auto()  # it sent its last message


class PlayerSession:
    """Handles the handshake by itself. Each tick is answered by one `step` or `reset`."""

    def __init__(
        self, seed: int, options: UnityOptions, receiver: Receiver, channels: PlayerChannels
    ) -> None:
        self.seed, self.channels = seed, channels
        self.state = PlayerState.DISCONNECTED
        self.package_version: str | None = None  # known after the handshake
        self.behaviors: dict[str, BehaviorParameters] = {}  # known once one of its agents reports
        self.outbox = b""  # side-channel data for the next reply
        self.costs: Mapping[str, Sequence[float]] = {}  # of the last tick's reports, in their order
        self._options, self._receiver = options, receiver
        self._call: PendingCall | None = None
        self._legacy = False
        self._reset_pending = False

    @property
    def awaits_reply(self) -> bool:
        return self._call is not None

    def handle(self, call: PendingCall) -> Reports | None:
        """Return the agents' reports in a call, or None if it was not a tick."""
        message = protocol.UnityMessage.FromString(call.request)
        output = message.unity_output
        has_field = output.HasField
        is_handshake = has_field("rl_initialization_output") and not has_field("rl_output")
        if is_handshake != (self.state is PlayerState.DISCONNECTED):
            if is_handshake:
                warn("Turned away a second Unity player.")
            call.refuse()
            return None
        self._call = call
        if message.header.status != protocol.OPEN:
            self.close()
            self.state = PlayerState.CLOSED
        elif is_handshake:
            self._handshake(output.rl_initialization_output)
        elif self.state is PlayerState.CONNECTED:
            self.state = PlayerState.STARTING
            self.reset()
        else:
            return self._tick(output)
        return None

    def step(self, actions: Mapping[str, tuple[Array, Array]]) -> None:
        self._reply(protocol.step(actions, self._take_outbox(), self._legacy))

    def reset(self) -> None:
        """Reset the scene, now or at its next tick, which is then not reported."""
        self._reset_pending = not self.awaits_reply
        if self.awaits_reply:
            command = {"command": protocol.RESET, "side_channel": self._take_outbox()}
            self._reply(protocol.message(unity_input={"rl_input": command}))

    def close(self) -> None:
        if self.awaits_reply:
            self._reply(protocol.close_message())

    def _take_outbox(self) -> bytes:
        data, self.outbox = self.outbox + self.channels.outgoing(), b""
        return data

    def _handshake(self, initialization: Message) -> None:
        version, reported = initialization.communication_version, initialization.package_version
        major, _, rest = version.partition(".")
        if major != "1":
            raise UserError(
                f"The Unity player speaks version {version[:20] or '?'} of the ML-Agents protocol, "
                f"and troupe speaks {protocol.VERSION}. Use a com.unity.ml-agents that speaks 1.x."
            )
        release = package.release(reported)
        if release and release < package.FIRST_TO_LOAD_MODELS and not self._options.package_version:
            raise UserError(
                f"The Unity player has com.unity.ml-agents {reported[:20]}, which cannot load the "
                "models that troupe exports. Upgrade it to 2.0.1 or later in the Package Manager. "
                "To go on with this player all the same, name the version that the model will run "
                "on: --set package_version=2.0.1."
            )
        self.package_version = reported if release else None
        self._legacy = rest.partition(".")[0] in ("0", "1", "2")
        self.state = PlayerState.CONNECTED
        parameters = {
            "seed": self.seed % 2**31,
            "communication_version": protocol.VERSION,
            "package_version": "0.28.0",
            "capabilities": protocol.CAPABILITIES,
            "num_areas": self._options.areas,
        }
        self._reply(protocol.message(unity_input={"rl_initialization_input": parameters}))

    def _tick(self, output: Message) -> Reports | None:
        for parameters in output.rl_initialization_output.brain_parameters:
            self.behaviors[parameters.brain_name] = parameters
        recorded = self._receiver.read(output.rl_output.side_channel, self.channels.deliver)
        if self._reset_pending:
            self.reset()
            return None
        sent = output.rl_output.agentInfos
        reports = {name: infos for name in sorted(sent) if (infos := list(sent[name].value))}
        self.costs = costs.by_behavior(recorded, reports)
        # An agent that never asks for a decision still reports when it reaches its Max Step.
        deciding = (not info.done for infos in reports.values() for info in infos)
        if self.state is PlayerState.STARTING and any(deciding):
            self.state = PlayerState.PLAYING
        return reports

    def _reply(self, message: Message) -> None:
        call, self._call = self._call, None
        assert call
        call.reply(message)
