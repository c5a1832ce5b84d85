"""The `.demo` files that Unity's Demonstration Recorder writes.

One holds a header, the behavior's parameters from byte 33, and then a record for each report of one
agent. Each has its length in front. Stray bytes often follow the last.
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
from . import repair
from .behavior import Behavior
from .protocol import AgentInfo, Brain

_Header = repair.load("communicator_objects.demonstration_meta_pb2").DemonstrationMetaProto
_Brain = repair.load("communicator_objects.brain_parameters_pb2").BrainParametersProto
_Record = repair.load("communicator_objects.agent_info_action_pair_pb2").AgentInfoActionPairProto
_BRAIN_AT = 33
_MOST_CHOICES = 2**20


def read(path: Path, late: bool | None, most_bytes: float) -> dict[str, Any]:
    """Its behavior, spec and episodes, and whether its actions were taken to be `late`.

    Newer recorders store the previous action with each observation, and do not say so.
    """
    try:
        brain, records = _messages(io.BytesIO(path.read_bytes()))
        infos = [it.agent_info for it in records]
        behavior = Behavior(brain, infos[0])
        _require_room(behavior.spec, len(infos), most_bytes)
        observations = [*behavior.observations(infos).values()]
        actions = _actions(records, behavior.spec)
    except (UserError, ValueError) as problem:
        cause = str(problem).partition(". ")[0]
        raise UserError(f"Cannot use {path}. {cause}. Record it again.") from None
    masks = behavior.masks(infos) if behavior.spec.branches else None
    is_recent = "?team=" in brain.brain_name  # teams came at about the time that actions got late
    if late is None:
        late = _seems_late(infos, actions, is_recent, continuous=bool(behavior.spec.low))
    episodes = [
        {
            "observations": [it[first : last + 1] for it in observations],
            "actions": actions[first + late : last + late],
            "terminated": infos[last].done and not infos[last].max_step_reached,
            "masks": None if masks is None else masks[first : last + 1],
            "rewards": np.array([it.reward for it in infos[first + 1 : last + 1]], np.float32),
        }
        for first, last in _spans(infos, is_old=not (late or is_recent))
    ]
    return {"behavior": behavior.name, "spec": behavior.spec, "episodes": episodes, "late": late}


def _messages(file: io.BytesIO) -> tuple[Brain, list[Any]]:
    header = _message(_Header, file)
    file.seek(_BRAIN_AT)
    brain = _message(_Brain, file)
    if header is None or brain is None:
        raise ValueError("It is cut short, or is not a Unity recording")
    if header.number_steps < 1:
        raise ValueError("It has no steps, as when the game did not close properly")
    records: list[Any] = []
    while len(records) < header.number_steps:
        if (record := _message(_Record, file)) is None:
            count = f"{len(records):,} of its {header.number_steps:,}"
            raise ValueError(f"It is cut short or damaged after {count} steps")
        records.append(record)
    return brain, records


def _message(kind: Any, file: io.BytesIO) -> Any:
    try:
        return parse_length_prefixed(kind, file)
    except (DecodeError, OverflowError, ValueError):
        return None


def _require_room(spec: Spec, records: int, most_bytes: float) -> None:
    sensors = spec.observations.values()
    row = sum(np.prod(it.shape, dtype=float) * np.dtype(it.dtype).itemsize for it in sensors)
    if records * (row + sum(spec.branches)) > most_bytes:
        raise ValueError(f"It unpacks to over {most_bytes / 1e9:g} GB, which is the limit")
    if not all(0 < size <= _MOST_CHOICES for size in spec.branches):
        raise ValueError(f"It has a discrete branch whose size is not from 1 to {_MOST_CHOICES:,}")


def _actions(records: Sequence[Any], spec: Spec) -> Array:
    width, rows = len(spec.low) + len(spec.branches), []
    for action in (it.action_info for it in records):
        row = [*action.continuous_actions, *action.discrete_actions]
        # A record after which nothing was done has none. If one is needed, NaN has it refused.
        rows.append(row or [*action.vector_actions_deprecated] or [np.nan] * width)
        if len(rows[-1]) != width:
            raise ValueError(f"An action has {len(rows[-1])} numbers, where it declared {width}")
    return np.array(rows, np.float32)


def _spans(infos: Sequence[AgentInfo], is_old: bool) -> Iterator[tuple[int, int]]:
    """The first and the last record of each episode that has a decision.

    An old agent was reset before it reported, so one record ends an episode and begins the next.
    """
    first = 0
    for last, info in enumerate(infos):
        same_agent = last + 1 < len(infos) and infos[last + 1].id == info.id
        if info.done or not same_agent:
            if last > first:
                yield first, last
            first = last if is_old and same_agent else last + 1


def _seems_late(
    infos: Sequence[AgentInfo], actions: Array, is_recent: bool, continuous: bool
) -> bool:
    """If so, an episode begins with an action of zeros. A discrete 0 may also be a true choice."""
    blank = np.count_nonzero(actions, axis=1) == 0
    after_endings = [row + 1 for row, info in enumerate(infos[:-1]) if info.done]
    if after_endings and (continuous or is_recent):
        return bool(blank[after_endings].mean() >= 0.5)
    return is_recent or bool(continuous and blank[0])  # a recording may begin in mid-episode
