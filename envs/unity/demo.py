"""The `.demo` files that Unity's Demonstration Recorder writes.

A file holds a header, the behavior's parameters from byte 33, and then a record for each report of
one agent. Each is prefixed with its length. Stray bytes often follow the last.
"""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.proto import parse_length_prefixed

from ..batch import Array, Spec
from ..errors import UserError
from .behavior import Behavior
from .options import UnityOptions
from .transport import compat
from .transport.protocol import AgentInfo, BehaviorParameters

_Header = compat.load("communicator_objects.demonstration_meta_pb2").DemonstrationMetaProto
_Parameters = compat.load("communicator_objects.brain_parameters_pb2").BrainParametersProto
_Record = compat.load("communicator_objects.agent_info_action_pair_pb2").AgentInfoActionPairProto
_PARAMETERS_OFFSET = 33
_MAX_CHOICES = 2**20


def read(path: Path, late: bool | None, max_bytes: float) -> dict[str, Any]:
    """Read a recording's behavior, spec and episodes.

    `late` means that each record holds the previous action, and None has that detected. A file does
    not say which package wrote it, so floats are assumed to be laid out as declared.
    """
    try:
        parameters, records = _messages(io.BytesIO(path.read_bytes()))
        infos = [record.agent_info for record in records]
        behavior = Behavior(parameters, infos[0], None, UnityOptions())
        _check_size(behavior.spec, len(infos), max_bytes)
        observations = [*behavior.observations(infos).values()]
        actions = _actions(records, behavior.spec)
    except (UserError, ValueError) as error:
        cause = str(error).partition(". ")[0]
        raise UserError(f"Cannot use {path}. {cause}. Record it again.") from None
    masks = behavior.masks(infos) if behavior.spec.branches else None
    # Every recorder that names a team stores the previous action with each observation.
    has_team, is_guess = "?team=" in parameters.brain_name, False
    if late is None:
        late, is_guess = has_team or _seems_late(infos, actions, behavior.spec), not has_team
    spans = [*_episode_spans(infos, is_old=not (late or has_team))]
    if late and _lacks_last_actions(records, actions, spans):
        spans = [(first, last - infos[last].done) for first, last in spans]
    episodes = [
        {
            "observations": [column[first : last + 1] for column in observations],
            "actions": actions[first + late : last + late],
            "terminated": infos[last].done and not infos[last].max_step_reached,
            "masks": None if masks is None else masks[first : last + 1],
            "rewards": np.array([info.reward for info in infos[first + 1 : last + 1]], np.float32),
        }
        for first, last in spans
        if last > first
    ]
    images = [decoder for decoder in behavior.decoders.values() if len(decoder.shape) == 3]
    return {
        "behavior": behavior.name,
        "spec": behavior.spec,
        "declares_chw": any(image.declares_chw for image in images) if images else None,
        "episodes": episodes,
        "late": late,
        "guessed": is_guess,
    }


def _messages(file: io.BytesIO) -> tuple[BehaviorParameters, list[Any]]:
    header = _message(_Header, file)
    file.seek(_PARAMETERS_OFFSET)
    parameters = _message(_Parameters, file)
    if header is None or parameters is None:
        raise ValueError("It is cut short, or is not a Unity recording")
    if header.number_steps < 1:
        raise ValueError("It has no steps, as when the game did not close properly")
    records: list[Any] = []
    while len(records) < header.number_steps:
        if (record := _message(_Record, file)) is None:
            count = f"{len(records):,} of its {header.number_steps:,}"
            raise ValueError(f"It is cut short or damaged after {count} steps")
        records.append(record)
    return parameters, records


def _message(message_type: Any, file: io.BytesIO) -> Any:
    try:
        return parse_length_prefixed(message_type, file)
    except (DecodeError, OverflowError, ValueError):
        return None


def _check_size(spec: Spec, records: int, max_bytes: float) -> None:
    types = [(sensor.shape, np.dtype(sensor.dtype)) for sensor in spec.observations.values()]
    row_bytes = sum(np.prod(shape, dtype=float) * dtype.itemsize for shape, dtype in types)
    if records * (row_bytes + sum(spec.branches)) > max_bytes:
        raise ValueError(f"It unpacks to over {max_bytes / 1e9:g} GB, which is the limit")
    if not all(0 < size <= _MAX_CHOICES for size in spec.branches):
        raise ValueError(f"It has a discrete branch whose size is not from 1 to {_MAX_CHOICES:,}")


def _actions(records: Sequence[Any], spec: Spec) -> Array:
    width, rows = spec.action_width, []
    for action in (record.action_info for record in records):
        row = [*action.continuous_actions, *action.discrete_actions]
        # A record that no action followed has none. If its action is needed, the NaN is refused.
        rows.append(row or [*action.vector_actions_deprecated] or [np.nan] * width)
        if len(rows[-1]) != width:
            raise ValueError(f"An action has {len(rows[-1])} numbers, where it declared {width}")
    return np.array(rows, np.float32)


def _episode_spans(infos: Sequence[AgentInfo], is_old: bool) -> Iterator[tuple[int, int]]:
    """Yield the first and the last record of each episode that has a decision.

    Old packages reset an agent before it reported, so an ending also begins the next episode.
    """
    first = 0
    for last, info in enumerate(infos):
        same_agent = last + 1 < len(infos) and infos[last + 1].id == info.id
        if info.done or not same_agent:
            if last > first:
                yield first, last
            first = last if is_old and same_agent else last + 1


def _seems_late(infos: Sequence[AgentInfo], actions: Array, spec: Spec) -> bool:
    """Late actions are zero at an episode's start. A discrete 0 may also be a real choice."""
    blank = np.count_nonzero(actions, axis=1) == 0
    starts = [row + 1 for row, info in enumerate(infos[:-1]) if info.done]
    # A recording may begin in mid-episode, so its first record only counts if there is no other.
    return bool(spec.low and blank[starts or [0]].mean() >= 0.5)


def _lacks_last_actions(
    records: Sequence[Any], actions: Array, spans: Sequence[tuple[int, int]]
) -> bool:
    """Packages 0.16 to 1.3 lose an episode's last action, and repeat the one before it.

    They write only the deprecated action field.
    """
    endings = [last for _, last in spans if records[last].agent_info.done]
    given = [records[row].action_info for row in endings]
    if any(action.continuous_actions or action.discrete_actions for action in given):
        return False
    return all(np.array_equal(actions[row], actions[row - 1]) for row in endings)
