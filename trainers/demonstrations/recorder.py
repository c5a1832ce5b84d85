"""Recording one behavior's observations and actions, and splitting them into episodes."""

import numpy as np

from ..batches import Episode
from ..contract import Spec, Step
from ..experience.buffer import total_rewards
from ..experience.tape import Tape


class Recorder:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._tape = Tape(spec, spec.action_width, memory=0)
        self._ends: list[int] = []  # the last row of each episode to keep

    def add(self, step: Step, wanted: list[int]) -> None:
        """`wanted` lists the slots whose episodes end in this step and should be kept."""
        ending = step.slots[: len(step.terminated)].tolist()
        self._ends += [self._tape.size + ending.index(slot) for slot in wanted]
        self._tape.append(step, total_rewards(step), None)

    def add_actions(self, step: Step, actions: np.ndarray) -> None:
        self._tape.record(step.slots[len(step.terminated) :], actions)

    def episodes(self) -> list[Episode]:
        tape, chains = self._tape, self._tape.chains()
        order = np.argsort(chains, kind="stable")
        starts = np.searchsorted(chains[order], self._ends, "left")
        stops = np.searchsorted(chains[order], self._ends, "right")
        return [
            Episode(
                observations=[column[rows] for column in tape.observations],
                actions=tape.choices[rows[:-1]],
                terminated=bool(tape.terminal[end]),
                masks=tape.masks[rows],
                rewards=tape.rewards[rows[1:]],
            )
            for end, start, stop in zip(self._ends, starts, stops, strict=True)
            if len(rows := order[start:stop]) > 1
        ]
