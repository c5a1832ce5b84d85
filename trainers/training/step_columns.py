"""Steps as plain data and as tables of columns, whose rows can be selected and concatenated."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..contract import Step, UserError

Columns = dict[Any, np.ndarray]  # a sensor's column is under ("sensor", its name)
# The optional columns, each with the value that None stands for.
_DEFAULTS = {"masks": True, "shaping": 0, "groups": 0, "group_rewards": 0, "costs": 0}
_DEFAULTS |= {"successes": False}


def as_data(steps: Mapping[str, Step]) -> dict[str, dict[str, Any]]:
    """Convert each behavior's step to a dictionary that a checkpoint can store.

    Its `hindsight` is in the replay buffer by now, and is not needed again.
    """
    names = [field.name for field in dataclasses.fields(Step) if field.name != "hindsight"]
    return {
        behavior: {name: getattr(step, name) for name in names}
        | {"observations": dict(step.observations)}
        for behavior, step in steps.items()
    }


def to_table(step: Step, tick: int = 0) -> Columns:
    """The column `order` sorts rows by tick, and a tick's endings before its other rows."""
    endings = len(step.terminated)
    order, terminated = np.full(len(step.slots), 2 * tick + 1), np.zeros(len(step.slots), bool)
    order[:endings], terminated[:endings] = 2 * tick, step.terminated
    return {
        "order": order,
        "slots": step.slots,
        "rewards": step.rewards,
        "terminated": terminated,
        **{("sensor", name): values for name, values in step.observations.items()},
        **{name: column for name in _DEFAULTS if (column := getattr(step, name)) is not None},
    }


def to_step(table: Columns) -> Step:
    """The table must hold the rows of one tick, sorted by `order`."""
    observations = {key[1]: column for key, column in table.items() if isinstance(key, tuple)}
    terminated = table["terminated"][table["order"] % 2 == 0]
    optional: dict[str, Any] = {name: table.get(name) for name in _DEFAULTS}
    return Step(table["slots"], observations, table["rewards"], terminated, **optional)


def select(table: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in table.items()}


def concatenate(tables: Sequence[Columns]) -> Columns:
    """Join tables and sort their rows by `order`. A missing optional column gets its default."""
    examples = {name: column for table in tables for name, column in table.items()}

    def column(table: Columns, name: Any) -> np.ndarray:
        if name in table:
            return table[name]
        like = examples[name]
        return np.full((len(table["slots"]), *like.shape[1:]), _DEFAULTS[name], like.dtype)

    joined = {name: np.concatenate([column(table, name) for table in tables]) for name in examples}
    return select(joined, np.argsort(joined["order"], kind="stable")) if joined else {}


def require_finite(behavior: str, step: Step) -> None:
    columns = step.rewards, step.shaping, step.group_rewards, *step.observations.values()
    for number, column in enumerate(columns):
        # Searching the bytes takes a third of the time that `all` does.
        if column is None or column.dtype.kind != "f" or 0 not in np.isfinite(column).tobytes():
            continue
        sensors = (f"the sensor '{name}'" for name in step.observations)
        source = ["a reward", "a shaping reward", "a group reward", *sensors][number]
        row, *index = np.argwhere(~np.isfinite(column))[0].tolist()
        value = f"{column[row, *index]} at {index}" if index else column[row]
        raise UserError(
            f"The environment gave '{behavior}' NaN or infinity in {source}: {value}, "
            f"for agent {step.slots[row]}. Make it give finite numbers."
        )
