"""Steps as plain columns, which can be picked from and joined."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..contract import Step

Columns = dict[Any, np.ndarray]  # a sensor's column is under ("sensor", its name)
# What None stands for.
_OPTIONAL = {"masks": True, "shaping": 0, "groups": 0, "group_rewards": 0, "costs": 0}


def parts(step: Step) -> dict[str, Any]:
    values = {field.name: getattr(step, field.name) for field in dataclasses.fields(step)}
    return {**values, "observations": dict(step.observations)}


def from_parts(parts: Mapping[str, Any]) -> Step:
    return Step(**parts)


def table_of(step: Step, tick: int = 0) -> Columns:
    """Its `order` sorts by tick, and a tick's endings before its other rows."""
    endings = len(step.terminated)
    order, terminated = np.full(len(step.slots), 2 * tick + 1), np.zeros(len(step.slots), bool)
    order[:endings], terminated[:endings] = 2 * tick, step.terminated
    return {
        "order": order,
        "slots": step.slots,
        "rewards": step.rewards,
        "terminated": terminated,
        **{("sensor", name): values for name, values in step.observations.items()},
        **{name: it for name in _OPTIONAL if (it := getattr(step, name)) is not None},
    }


def from_table(table: Columns) -> Step:
    """From one tick's rows, in their order."""
    return from_parts(
        {
            "slots": table["slots"],
            "observations": {key[1]: it for key, it in table.items() if isinstance(key, tuple)},
            "rewards": table["rewards"],
            "terminated": table["terminated"][table["order"] % 2 == 0],
            **{name: table.get(name) for name in _OPTIONAL},
        }
    )


def picked(table: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in table.items()}


def joined(tables: Sequence[Columns]) -> Columns:
    """In their `order`."""
    examples = {name: column for table in tables for name, column in table.items()}

    def column(table: Columns, name: Any) -> np.ndarray:
        if name in table:
            return table[name]
        like = examples[name]
        return np.full((len(table["slots"]), *like.shape[1:]), _OPTIONAL[name], like.dtype)

    whole = {name: np.concatenate([column(it, name) for it in tables]) for name in examples}
    return whole and picked(whole, np.argsort(whole["order"], kind="stable"))
