"""The ML-Agents message types, and the messages that a trainer sends."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from ...batch import Array
from . import compat

# These classes are built at import time, so a type checker cannot see into them.
Message: TypeAlias = Any  # UnityMessageProto
AgentInfo: TypeAlias = Any  # AgentInfoProto
Observation: TypeAlias = Any  # ObservationProto
BehaviorParameters: TypeAlias = Any  # BrainParametersProto

UnityMessage = compat.load("communicator_objects.unity_message_pb2").UnityMessageProto

SERVICE = "communicator_objects.UnityToExternalProto"
METHOD = "Exchange"
NO_SIZE_LIMIT = (("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1))

VERSION = "1.5.0"
CAPABILITIES = {
    "baseRLCapabilities": True,
    "concatenatedPngObservations": True,
    "compressedChannelMapping": True,
    "hybridActions": True,
    "variableLengthObservation": True,
    "multiAgentGroups": True,
}
OPEN, CLOSED = 200, 400  # a header's status
STEP, RESET, QUIT = 0, 1, 2  # a trainer's commands
PNG = 1  # an observation's compression
CHANNELS_FIRST = 1, 2, 2  # an image's dimension properties
VARIABLE_SIZE = 4  # a dimension's property
GOAL_SIGNAL = 1  # an observation's type


def message(**content: object) -> Message:
    """Build any message but the last one, for either side."""
    return UnityMessage(header={"status": OPEN}, **content)


def step(actions: Mapping[str, tuple[Array, Array]], side_channel: bytes, legacy: bool) -> Message:
    """Build a step command with each behavior's continuous and discrete actions, [agents, n].

    A `legacy` player, from before version 1.3, reads both kinds from one list of floats.
    """
    reply = message()
    command = reply.unity_input.rl_input
    command.side_channel = side_channel  # which also makes the command, if it has no actions
    for name, (continuous, discrete) in actions.items():
        add = command.agent_actions[name].value.add
        # protobuf copies from plain lists many times faster than from arrays.
        for values, choices in zip(continuous.tolist(), discrete.tolist(), strict=True):
            if legacy:
                add(vector_actions_deprecated=values + choices)
            else:
                add(continuous_actions=values, discrete_actions=choices)
    return reply


def close_message() -> Message:
    """Build the last message, which either side may send. It makes a player quit."""
    return UnityMessage(header={"status": CLOSED})
