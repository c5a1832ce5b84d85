"""Soft Q imitation learning (Reddy et al. 2020, arXiv 1905.11108), and AdRIL (2103.03236)."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..batches import Transitions, concatenate, join_sequences
from ..contract import Step
from ..experience.buffer import BufferSpec, InputPipeline, Relabel
from ..experience.expert import ExpertBuffer
from ..experience.replay import ReplayBuffer
from ..policies.exploration import ExplorationPolicy
from ..setting_fields import fixed, setting
from .base import Algorithm, Metrics, Spec, state_keys
from .sac import SAC
from .sql import SoftQ


class MixedReplayBuffer(ReplayBuffer):
    """Half of each batch is the expert's. The settings give the rewards of both halves.

    In place of the environment's reward, it stores the round in which a row was collected.
    """

    _settings: "SQIL.Settings"

    def __init__(
        self,
        columns: BufferSpec,
        pipeline: InputPipeline,
        settings: "SQIL.Settings",
        expert: ExpertBuffer,
    ) -> None:
        half = replace(settings, batch_size=max(settings.batch_size // 2, 1))
        super().__init__(columns, pipeline, half)
        self._expert = expert

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        """An expert has no stored recurrent state, and that must not tell the two halves apart."""
        super().add(step, None if memory is None else np.zeros_like(memory))

    def batches(
        self, progress: float, limit: float, relabel: Relabel | None
    ) -> Iterator[Transitions]:
        return map(self._with_expert, super().batches(progress, limit, relabel))

    def _rewards(self, step: Step, relabeled: np.ndarray | None = None) -> np.ndarray:
        return np.full(len(step.slots), self._settings.round_after(self.frames), np.float32)

    def _with_expert(self, own: Transitions) -> Transitions:
        settings = self._settings
        expert = self._expert.sample_for(settings)
        fraction = 0.5
        if not settings.balanced:
            fraction = len(self._expert) / (len(self._expert) + self.tape.decisions)
        paid, rewards = settings.rewards(own.rewards, settings.round_after(self.frames), fraction)
        expert = expert._replace(
            rewards=expert.rewards + paid, weights=2 * fraction * expert.weights
        )
        own = own._replace(rewards=rewards, weights=2 * (1 - fraction) * own.weights)
        join = join_sequences if settings.rnn else concatenate
        batch: Transitions = join(_masked_like(expert, own), _masked_like(own, expert))
        return batch.with_absorbing_states(settings.gamma)


def _masked_like(batch: Transitions, other: Transitions) -> Transitions:
    """If only `other` has action masks, `batch` gets masks that allow everything."""
    if batch.masks is not None or other.masks is None:
        return batch
    return batch._replace(masks=(allowed := torch.ones_like(other.masks)), next_masks=allowed)


class SQIL(Algorithm):
    """Soft Q-learning or SAC with reward 1 on expert data, and 0 otherwise (Reddy et al. 2020)."""

    @dataclass(frozen=True)
    class Settings(SoftQ.Settings, SAC.Settings):
        # These six are SAC's in pillbox, the code of Swamy et al.
        hidden: tuple[int, ...] = (256, 256)
        batch_size: int = 256
        updates_per_frame: float = 1.0
        lr: float = 7.3e-4
        gamma: float = 0.98
        tau: float = 0.02
        alpha: float = 0.1
        huber: float = 100.0  # values reach 50, and a terminal row's error must count in full
        epsilon: float = 0.0
        epsilon_frames: int = 0
        balanced: bool = setting(True, "Weight expert and learner data equally, instead of by size")
        n_step: int = fixed(1)
        prioritized: bool = fixed(False)
        # It never sees the environment's reward.
        curiosity: float = fixed(0.0)
        rnd: float = fixed(0.0)
        gail_weight: float = fixed(0.0)
        reward_bonus: str | None = fixed(None)
        reward_scale: float = fixed(0.0)
        normalize_rewards: bool = fixed(False)
        reward_clip: float | None = fixed(None)
        shaping: float = fixed(0.0)
        group_reward: float = fixed(0.0)

        def implied_by(self, given: Set[str]) -> dict[str, object]:
            automatic = (*self.automatic, *{"activation"} - {*given})
            return super().implied_by(given) | {"automatic": tuple(dict.fromkeys(automatic))}

        def constant_settings(self) -> set[str]:
            return {*super().constant_settings(), *self.BUFFER_SETTINGS}

        @property
        def imitates(self) -> bool:
            return True

        def round_after(self, frames: int) -> int:
            return 0

        def rewards(self, rounds: Tensor, current: int, share: float) -> tuple[float, Tensor]:
            """The reward of the expert's rows, and those [B] of the learner's from these rounds.

            The expert's rows have that `share` of the loss.
            """
            return 1.0, torch.zeros_like(rounds)

    Buffer = MixedReplayBuffer
    STATE = state_keys("learner", "policy")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.learner = _base_algorithm(spec)(spec, settings, generator)
        self.policy = self.learner.policy

    @staticmethod
    def Policy(spec: Spec, settings: Settings, generator: torch.Generator) -> ExplorationPolicy:
        return _base_algorithm(spec).Policy(spec, settings, generator)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        return self.learner.update(batch, progress)


class AdRIL(SQIL):
    """SQIL with negative rewards on the learner's data from earlier rounds (Swamy et al. 2021)."""

    @dataclass(frozen=True)
    class Settings(SQIL.Settings):
        PARENT = "sqil"
        balanced: bool = False
        round_frames: int = setting(1250, "Frames per round of reward relabeling", 1)

        def round_after(self, frames: int) -> int:
            return frames // self.round_frames

        def rewards(self, rounds: Tensor, current: int, share: float) -> tuple[float, Tensor]:
            """The past rounds together cancel the expert's reward, and the current one has 0.

            So each of k past rounds has a total weight of -1/k. The larger reward is 1.
            """
            larger = max(share, 1 - share)
            return (1 - share) / larger, (rounds < current) * (-share / larger)


def _base_algorithm(spec: Spec) -> type[SAC] | type[SoftQ]:
    return SAC if spec.continuous else SoftQ
