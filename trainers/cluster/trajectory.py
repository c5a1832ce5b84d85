"""Many ticks of one behavior as a few long columns, which is how they cross the network."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..contract import Step
from ..training.step_columns import Columns, concatenate, select, to_step, to_table


class Trajectory:
    """What the agents chose on each tick, and what they reported after it."""

    def __init__(self) -> None:
        self.decisions = 0
        self._choices: list[Columns] = []
        self._steps: list[Columns] = []  # one for each tick

    def add_choices(self, slots: np.ndarray, choices: np.ndarray) -> None:
        order = np.full(len(slots), 2 * len(self._steps))
        self._choices.append({"order": order, "slots": slots, "choices": choices})
        self.decisions += len(slots)

    def add_step(self, step: Step) -> None:
        self._steps.append(to_table(step, len(self._steps)))

    def tables(self) -> tuple[Columns, Columns]:
        return concatenate(self._choices), concatenate(self._steps)


def merge_ticks(
    trajectories: Sequence[tuple[Columns, Columns] | None],
) -> Iterator[tuple[Columns, Step | None]]:
    """Yield the choices and the step of each tick, over all workers' trajectories.

    Slot s of worker w becomes s * workers + w, and so does group s.
    """
    workers = len(trajectories)

    def renumbered(table: Columns, worker: int) -> Columns:
        table = {**table, "slots": table["slots"] * workers + worker}
        if (groups := table.get("groups")) is not None:  # 0 is no group, and stays 0
            table["groups"] = np.where(groups == 0, 0, groups * workers + worker)
        return table

    def by_tick(part: int) -> dict[int, Columns]:
        pairs = enumerate(trajectories)
        tables = [renumbered(pair[part], worker) for worker, pair in pairs if pair and pair[part]]
        if not (table := concatenate(tables)):
            return {}
        ticks, starts = np.unique(table["order"] // 2, return_index=True)
        spans = zip(ticks.tolist(), starts.tolist(), [*starts[1:].tolist(), None], strict=True)
        return {tick: select(table, slice(start, end)) for tick, start, end in spans}

    choices, steps = by_tick(0), by_tick(1)
    for tick in sorted(choices.keys() | steps.keys()):
        yield choices.get(tick, {}), to_step(steps[tick]) if tick in steps else None
