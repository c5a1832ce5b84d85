"""Unity's side of the protocol, played by any Env. The stand-in player is built on it."""

import io
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from typing import Any

import grpc
import numpy as np
from PIL import Image

from ..batch import Array, Env, Sensor, Spec, Step
from ..errors import UserError
from .transport import protocol
from .transport.protocol import AgentInfo, Message

PACKAGE_VERSION = "4.0.1"  # the com.unity.ml-agents whose layouts it has
_TEAM = "?team=0"
_HANDSHAKE = {
    "name": "troupe stand-in",
    "communication_version": protocol.VERSION,
    "package_version": PACKAGE_VERSION,
    "capabilities": protocol.CAPABILITIES,
}


def serve(make: Callable[[int], Env], port: int, *, turns: int = 1, wait: float = 10.0) -> None:
    """Play `make(seed)` for the trainer on this machine's `port`, until that one leaves.

    With several `turns`, the agents report in that many groups, on different ticks. The trainer
    has `wait` seconds to start listening.
    """
    with (
        closing(TrainerClient(port, wait)) as client,
        suppress(_TrainerLeftError),
        make(client.greet()) as env,
    ):
        steps = env.reset()
        while True:
            actions = client.ask(env, steps, turns)
            steps = env.reset() if actions is None else env.step(actions)


class _TrainerLeftError(Exception):
    """The trainer said to quit, or is gone. Unity quits in both cases."""


class TrainerClient:
    """A player's connection to a trainer."""

    def __init__(self, port: int, wait: float) -> None:
        options = (
            *protocol.NO_SIZE_LIMIT,
            ("grpc.enable_http_proxy", 0),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 500),
        )
        self._channel = grpc.insecure_channel(f"localhost:{port}", options)
        self._call = self._channel.unary_unary(f"/{protocol.SERVICE}/{protocol.METHOD}")
        self._port = port
        self._wait: float | None = wait  # None once a trainer has answered
        self._announced: set[str] = set()

    def greet(self) -> int:
        """Shake hands, and return the trainer's seed."""
        handshake = protocol.message(unity_output={"rl_initialization_output": _HANDSHAKE})
        seed: int = self.exchange(handshake.SerializeToString()).rl_initialization_input.seed
        self.exchange(protocol.message().SerializeToString())  # answered by the first reset
        return seed

    def exchange(self, message: bytes) -> Any:
        """Send a message, and return the UnityInputProto that answers it."""
        options = {} if self._wait is None else {"wait_for_ready": True, "timeout": self._wait}
        try:
            data = self._call(message, **options)
        except grpc.RpcError:
            if self._wait is None:
                raise _TrainerLeftError from None
            raise UserError(
                f"No trainer is waiting for a player on port {self._port}. Start one first, "
                "with `python run.py -u`, or give its port with --mlagents-port."
            ) from None
        self._wait = None
        reply = protocol.UnityMessage.FromString(data)
        command = reply.unity_input.rl_input.command
        if reply.header.status != protocol.OPEN or command == protocol.QUIT:
            raise _TrainerLeftError
        return reply.unity_input

    def ask(self, env: Env, steps: Mapping[str, Step], turns: int) -> dict[str, Array] | None:
        """Report these steps and return their actions, or None if the trainer resets the scene."""
        specs = env.specs
        replies: dict[str, dict[int, list[float]]] = {name: {} for name in steps}
        for turn in range(turns):
            in_turn = {name: step.slots % turns == turn for name, step in steps.items()}
            rows = {name: np.flatnonzero(mask) for name, mask in in_turn.items() if mask.any()}
            if not rows:
                continue
            message = report(specs, steps, rows, newcomers=rows.keys() - self._announced)
            self._announced.update(rows)
            command = self.exchange(message.SerializeToString()).rl_input
            if command.command == protocol.RESET:
                return None
            for name, indices in rows.items():
                waiting = indices[indices >= len(steps[name].terminated)].tolist()
                actions = command.agent_actions[name + _TEAM].value
                for row, action in zip(waiting, actions, strict=True):
                    replies[name][row] = action.continuous_actions[:] + action.discrete_actions[:]
        return {
            name: _rescale(specs[name], [by_row[row] for row in sorted(by_row)])
            for name, by_row in replies.items()
            if by_row
        }

    def close(self) -> None:
        if self._wait is None:
            with suppress(grpc.RpcError):
                self._call(protocol.close_message().SerializeToString(), timeout=1.0)
        self._channel.close()


def report(
    specs: Mapping[str, Spec],
    steps: Mapping[str, Step],
    rows: Mapping[str, Array],
    newcomers: Iterable[str],
) -> Message:
    """Build the message that reports these `rows` of each step, and announces new behaviors."""
    message = protocol.message()
    output = message.unity_output
    for name in newcomers:
        parameters = output.rl_initialization_output.brain_parameters.add()
        parameters.brain_name, parameters.is_training = name + _TEAM, True
        parameters.action_spec.num_continuous_actions = specs[name].continuous
        parameters.action_spec.num_discrete_actions = len(specs[name].branches)
        parameters.action_spec.discrete_branch_sizes.extend(specs[name].branches)
    for name, indices in rows.items():
        infos = output.rl_output.agentInfos[name + _TEAM].value
        for row in indices.tolist():
            _fill_info(infos.add(), specs[name], steps[name], row)
    return message


def _fill_info(info: AgentInfo, spec: Spec, step: Step, row: int) -> None:
    info.id = int(step.slots[row])
    info.reward = float(step.rewards[row])
    if row < len(step.terminated):
        info.done = True
        info.max_step_reached = not step.terminated[row]
    if step.groups is not None and step.group_rewards is not None:
        info.group_id, info.group_reward = int(step.groups[row]), float(step.group_rewards[row])
    if step.masks is not None:
        info.action_mask.extend((~step.masks[row]).tolist())
    for name, sensor in spec.observations.items():
        info.observations.add(name=name, **_encode(sensor, step.observations[name][row]))


def _encode(sensor: Sensor, value: Array) -> dict[str, object]:
    """Return an ObservationProto's fields. Images go as PNGs, and categories as one-hot vectors."""
    if sensor.is_picture:
        value = sensor.as_images(value[None])[0]
    if sensor.is_picture and sensor.dtype == "uint8":
        height, width, channels = value.shape
        padding = -channels % 3
        planes = np.pad(value, [(0, 0), (0, 0), (0, padding)])
        files = io.BytesIO()
        for first in range(0, channels, 3):
            Image.fromarray(planes[..., first : first + 3]).save(files, "PNG", compress_level=1)
        return {
            "shape": (channels, height, width),
            "dimension_properties": protocol.CHANNELS_FIRST,
            "compression_type": protocol.PNG,
            "compressed_data": files.getvalue(),
            "compressed_channel_mapping": [*range(channels), *[-1] * padding],
        }
    if sensor.categories:
        entries = zip(np.ravel(value), sensor.entry_ranges, strict=True)
        value = np.concatenate([entry == np.arange(*span) for entry, span in entries]) * 1.0
    if sensor.form == "grid":
        value = np.moveaxis(value, -1, 0) / sensor.full_scale
    shape = value.shape or (1,)
    forms = {"grid": protocol.CHANNELS_FIRST, "entities": (protocol.VARIABLE_SIZE, 1)}
    return {
        "shape": shape,
        "dimension_properties": forms.get(sensor.form, (1,) * len(shape)),
        "float_data": {"data": value.ravel().tolist()},
    }


def _rescale(spec: Spec, rows: list[list[float]]) -> Array:
    """Unity's actions span -1 to 1. Stretch them over each range that has two ends."""
    actions = np.array(rows, np.float32)
    low, high = np.array(spec.low), np.array(spec.high)
    bounded = np.isfinite(low) & np.isfinite(high)
    start, end = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
    continuous = actions[:, : len(low)]
    continuous[:] = ((start + end) / 2 + continuous * (end - start) / 2).clip(low, high)
    return actions
