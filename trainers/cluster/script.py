"""Many ticks of one behavior as a few long columns, which is how they cross the network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..session.stage import step_of

if TYPE_CHECKING:
    from envs.batch import Step

Table = dict[Any, np.ndarray]  # a sensor's column is under ("sensor", its name)
# What None stands for.
_OPTIONAL = {"masks": True, "shaping": 0, "groups": 0, "group_rewards": 0, "costs": 0}


class Script:
    """What the agents chose on each tick, and what they reported after it."""

    def __init__(self) -> None:
        self.decisions = 0
        self._tick = 0
        self._choices: list[tuple[int, np.ndarray, np.ndarray]] = []
        self._steps: list[tuple[int, Step]] = []

    def add_choices(self, slots: np.ndarray, choices: np.ndarray) -> None:
        self._choices.append((self._tick, slots, choices))
        self.decisions += len(slots)

    def add_step(self, step: Step) -> None:
        self._steps.append((self._tick, step))
        self._tick += 1

    def tables(self) -> tuple[Table, Table]:
        """The choices, and the reports. `order` sorts a tick's endings before its other rows."""
        choices = [
            {"order": np.full(len(slots), 2 * tick), "slots": slots, "choices": values}
            for tick, slots, values in self._choices
        ]
        return _joined(choices), _joined([_table(tick, step) for tick, step in self._steps])


def perform(scripts: Sequence[tuple[Table, Table] | None]) -> Iterator[tuple[Table, Step | None]]:
    """The choices and then the step of each tick, over all workers' scripts.

    Slot s of worker w becomes s * workers + w.
    """

    def by_tick(part: int) -> dict[int, Table]:
        table = _joined(
            [
                {**script[part], "slots": script[part]["slots"] * len(scripts) + worker}
                for worker, script in enumerate(scripts)
                if script and script[part]
            ]
        )
        if not table:
            return {}
        rows = np.argsort(table["order"], kind="stable")
        table = {name: column[rows] for name, column in table.items()}
        ticks, starts = np.unique(table["order"] // 2, return_index=True)
        spans = zip(ticks.tolist(), starts.tolist(), [*starts[1:].tolist(), None], strict=True)
        return {tick: {name: it[i:j] for name, it in table.items()} for tick, i, j in spans}

    choices, reports = by_tick(0), by_tick(1)
    for tick in sorted(choices.keys() | reports.keys()):
        yield choices.get(tick, {}), _step(reports[tick]) if tick in reports else None


def _table(tick: int, step: Step) -> Table:
    endings = len(step.terminated)
    order, terminated = np.full(len(step.slots), 2 * tick + 1), np.zeros(len(step.slots), bool)
    order[:endings], terminated[:endings] = 2 * tick, step.terminated
    return {
        "order": order,
        "slots": step.slots,
        "rewards": step.rewards,
        "terminated": terminated,
        **{("sensor", name): values for name, values in step.observations.items()},
        **{name: it for name in _OPTIONAL if (it := getattr(step, name, None)) is not None},
    }


def _step(table: Table) -> Step:
    return step_of(
        {
            "slots": table["slots"],
            "observations": {key[1]: it for key, it in table.items() if isinstance(key, tuple)},
            "rewards": table["rewards"],
            "terminated": table["terminated"][table["order"] % 2 == 0],
            **{name: table.get(name) for name in _OPTIONAL},
        }
    )


def _joined(tables: Sequence[Table]) -> Table:
    examples = {name: column for table in tables for name, column in table.items()}

    def column(table: Table, name: Any) -> np.ndarray:
        if name in table:
            return table[name]
        like = examples[name]
        return np.full((len(table["slots"]), *like.shape[1:]), _OPTIONAL[name], like.dtype)

    return {name: np.concatenate([column(it, name) for it in tables]) for name in examples}
