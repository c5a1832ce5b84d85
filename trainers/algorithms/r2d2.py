"""Recurrent replay distributed DQN (Kapturowski et al. 2019): Ape-X on sequences.

A sequence may start at any row, so each row has the priority of the last sequence that held it.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from torch import Tensor

from ..batches import Transitions
from ..experience.priorities import Priorities
from ..experience.tape import NOWHERE
from ..policies.q_policy import Noise
from ..setting_fields import setting
from .apex.algorithm import ApeX
from .apex.buffer import ActorPriorityBuffer
from .apex.settings import ApeXSettings
from .dqn import Losses, td_target

_SLOPE = 1e-3  # the paper's epsilon, which keeps the inverse from growing too steep


def rescaled(x: Any) -> Any:
    """h(x) = sign(x) (sqrt(|x| + 1) - 1) + epsilon x (Pohlen et al. 2018), of tensors or arrays."""
    return x / ((abs(x) + 1) ** 0.5 + 1) + _SLOPE * x


def unscaled(y: Any) -> Any:
    """The inverse of h. Like it, this is written without a difference of near-equal terms."""
    linear = 1 + 2 * _SLOPE
    root = 2 * y / ((linear**2 + 4 * _SLOPE * abs(y)) ** 0.5 + linear)  # sign(x) (sqrt(|x|+1) - 1)
    return root * (abs(root) + 2)


class SequencePriorityBuffer(ActorPriorityBuffer):
    _settings: "R2D2.Settings"

    def first_errors(self, rows: np.ndarray) -> np.ndarray:
        """Those of the sequences that end at these rows."""
        path = self.tape.backward(rows, self._settings.replayed_length - 1)
        distinct, places = np.unique(path, return_inverse=True)
        errors = super().first_errors(distinct)[places].reshape(path.shape)
        return self.mixed(errors, np.diff(path, axis=0, prepend=NOWHERE) != 0)

    def targets(self, rewards: np.ndarray, discounts: np.ndarray, best: np.ndarray) -> np.ndarray:
        return np.asarray(rescaled(rewards + discounts * unscaled(best)))

    def mixed(self, errors: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """eta max + (1 - eta) mean, [S], over the errors [L, S] that count."""
        errors, eta = errors * counts, self._settings.priority_max_weight
        return np.asarray(eta * errors.max(0) + (1 - eta) * errors.sum(0) / counts.sum(0).clip(1))

    def _prioritize(self, priorities: Priorities, rows: np.ndarray, errors: np.ndarray) -> None:
        """A row that was not learned from has an error of 0, and does not count."""
        errors = errors.reshape(self._settings.replayed_length, -1)
        super()._prioritize(priorities, rows, np.tile(self.mixed(errors, errors > 0), len(errors)))


class R2D2(ApeX):
    """Recurrent Ape-X, with value rescaling and sequence priorities (Kapturowski et al. 2019)."""

    @dataclass(frozen=True)
    class Settings(ApeXSettings):
        rnn: bool = True
        cell: Literal["gru", "lstm"] = "lstm"
        sequence_length: int = 16
        batch_size: int = 256
        updates_per_frame: float = 0.1
        n_step: int = 5
        priority_power: float = 0.9
        priority_correction: float = 0.6
        priority_max_weight: float = setting(
            0.9, "Weight of a sequence's largest error in its priority, beside its mean", 0, 1
        )

    Buffer = SequencePriorityBuffer

    def td_losses(self, q: Tensor, next_q: Tensor, batch: Transitions, noise: Noise) -> Losses:
        """The network predicts h(Q), so the target is h(r + gamma h^-1(next_q))."""
        losses, errors = self.huber_losses(q, rescaled(td_target(batch, unscaled(next_q))))
        return losses, errors * (batch.weights > 0)
