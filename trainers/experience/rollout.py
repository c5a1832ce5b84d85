"""The on-policy buffer: fresh experience that is learned from once and then dropped."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..contract import Step
from ..settings import OnPolicy
from ..state_keys import state_keys
from .buffer import Buffer, BufferSpec, InputPipeline, LogProbs, Relabel, training_rewards
from .expert import ExpertBuffer
from .memory_limit import Footprint
from .ring import Ring
from .tape import NOWHERE, Tape


class RolloutBuffer(Buffer):
    """Ready once the agents have made `rollout` decisions each, on average."""

    STATE = state_keys("tape", "progress")
    REPORT_EVERY = 1

    def __init__(
        self,
        columns: BufferSpec,
        pipeline: InputPipeline,
        settings: OnPolicy,
        expert: ExpertBuffer | None = None,
    ) -> None:
        self._columns, self._pipeline, self._settings = columns, pipeline, settings
        self._reward_metrics: dict[str, float] = {}
        self._log_probs: LogProbs | None = None  # if an older policy acted
        self.tape = Tape(columns.spec, columns.recorded, columns.memory)
        self.progress = 0.0  # at the last update

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        clip = self._settings.reward_limit(self.progress)
        self.tape.append(step, training_rewards(step, self._settings, clip), memory)

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        self.tape.record(slots, choices)

    def abandon(self, slots: slice) -> None:
        self.tape.abandon(slots)

    def frames_needed(self) -> int:
        return self._length() - self.tape.decisions

    def batches(self, progress: float, limit: float, relabel: Relabel | None) -> Iterator[Rollout]:
        self.progress = progress
        with self.rollout() as rollout:
            yield relabel(rollout, self._reward_metrics) if relabel else rollout

    def split(self, progress: float, limit: float, log_probs: LogProbs | None) -> tuple[Self, Self]:
        """No row is copied: the first takes the tape's columns, and `discard` makes new ones."""
        self.progress, full = progress, copy.copy(self)
        full.tape, full._log_probs = copy.copy(self.tape), log_probs
        full.tape.latest = self.tape.latest.copy()
        self.discard()
        return full, self

    def reward_metrics(self) -> dict[str, float]:
        return self._reward_metrics

    def discard(self) -> None:
        """A decision that still awaits its outcome stays for the next rollout, so none is lost."""
        self.tape.clear()

    def footprint(self) -> Footprint:
        """During an update, the tape is copied into a batch, and that is shuffled."""
        row_bytes = Ring.row_bytes(self._columns.spec, self._columns.recorded, self._columns.memory)
        return Footprint(self._length(), 3 * row_bytes)

    @contextmanager
    def rollout(self) -> Iterator[Rollout]:
        """The experience so far, which leaves the tape."""
        tape, pipeline = self.tape, self._pipeline
        decided, last, continues = self._order()
        position = np.argsort(np.concatenate([decided, last]))
        outcomes = tape.next[decided]
        observations, masks = self._observations(decided), tape.masks[decided]
        # The normalizer is updated after learning, so that learning sees what acting saw. A new
        # policy ignores its inputs, so the first time it can be updated before.
        if is_first := not pipeline.has_statistics():
            pipeline.update_normalizer(observations)
        rollout = Rollout(
            inputs=self._inputs(observations, decided)._replace(continues=continues),
            masks=None if masks.all() else self._tensor(masks),
            choices=self._tensor(tape.choices[decided]),
            rewards=self._tensor(tape.rewards[outcomes]),
            terminal=self._tensor(tape.terminal[outcomes]),
            next=self._tensor(position[outcomes]),
            last_inputs=self._inputs(self._observations(last), last),
            sequence=self._columns.sequence_length or 1,
            progress=self.progress,
            at_horizon=self._at_horizon(decided),
        )
        self.discard()  # now, to make room for any that is collected during the update
        if self._log_probs:
            rollout = replace(rollout, behavior_log_probs=self._log_probs(observations, rollout))
        yield rollout
        if not is_first:
            pipeline.update_normalizer(observations)

    def _length(self) -> int:
        settings, agents = self._settings, max(len(self.tape.latest), 1)
        return settings.buffer_size or settings.rollout * agents

    def _order(self) -> tuple[np.ndarray, np.ndarray, Tensor | None]:
        """The tape's decisions, its other rows, and for a recurrent policy `Inputs.continues`."""
        linked = self.tape.next[: self.tape.size] != NOWHERE
        decided, last = np.flatnonzero(linked), np.flatnonzero(~linked)
        if not self._columns.sequence_length:
            return decided, last, None
        trajectories = self.tape.chains()
        decided = decided[np.argsort(trajectories[decided], kind="stable")]
        return decided, last, self._tensor(np.diff(trajectories[decided], prepend=-1)[:, None] == 0)

    def _at_horizon(self, decided: np.ndarray) -> Tensor | None:
        """Marks every `time_horizon`th decision of each trajectory."""
        if not (horizon := self._settings.time_horizon):
            return None
        trajectories = self.tape.chains()[decided]
        order = np.argsort(trajectories, kind="stable")
        starts = np.searchsorted(trajectories[order], trajectories)
        return self._tensor((np.argsort(order) - starts + 1) % horizon == 0)

    def _observations(self, rows: np.ndarray) -> dict[str, Tensor]:
        sensors = (self._tensor(column[rows]) for column in self.tape.observations)
        return dict(zip(self._columns.spec.observations, sensors, strict=True))

    def _inputs(self, observations: Mapping[str, Tensor], rows: np.ndarray) -> Inputs:
        memory = self._tensor(self.tape.memory[rows]) if self._columns.memory else None
        return self._pipeline.inputs(observations)._replace(memory=memory)

    def _tensor(self, column: np.ndarray) -> Tensor:
        return torch.from_numpy(column).to(self._pipeline.device)
