"""Many ticks of one behavior as a few long columns, which is how they cross the network."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..contract import Step
from ..training.step_columns import Columns, from_table, joined, picked, table_of


class Trajectory:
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

    def tables(self) -> tuple[Columns, Columns]:
        """The choices, and the reports."""
        choices = [
            {"order": np.full(len(slots), 2 * tick), "slots": slots, "choices": values}
            for tick, slots, values in self._choices
        ]
        return joined(choices), joined([table_of(step, tick) for tick, step in self._steps])


def perform(
    scripts: Sequence[tuple[Columns, Columns] | None],
) -> Iterator[tuple[Columns, Step | None]]:
    """The choices and then the step of each tick, over all workers' scripts.

    Slot s of worker w becomes s * workers + w, and so does group s.
    """

    def renumbered(table: Columns, worker: int) -> Columns:
        table = {**table, "slots": table["slots"] * len(scripts) + worker}
        if "groups" in table:
            table["groups"] = (table["groups"] * len(scripts) + worker) * (table["groups"] != 0)
        return table

    def by_tick(part: int) -> dict[int, Columns]:
        tables = [renumbered(it[part], i) for i, it in enumerate(scripts) if it and it[part]]
        if not (table := joined(tables)):
            return {}
        ticks, starts = np.unique(table["order"] // 2, return_index=True)
        spans = zip(ticks.tolist(), starts.tolist(), [*starts[1:].tolist(), None], strict=True)
        return {tick: picked(table, slice(i, j)) for tick, i, j in spans}

    choices, reports = by_tick(0), by_tick(1)
    for tick in sorted(choices.keys() | reports.keys()):
        yield choices.get(tick, {}), from_table(reports[tick]) if tick in reports else None
