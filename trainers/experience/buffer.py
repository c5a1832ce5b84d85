"""What the training loop asks of a buffer, and what a buffer may ask of a policy."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..contract import Spec, Step
from ..settings import RewardSettings
from .memory_limit import Footprint

# From raw observations and their rollout, the log probabilities under the policy that acted.
LogProbs = Callable[[Mapping[str, Tensor], Rollout], Tensor]


class Relabel(Protocol):
    """A behavior's reward transforms. They add what they have to report to `metrics`."""

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        """The rollout with other rewards."""

    def learn(self, rollout: Rollout, metrics: dict[str, float]) -> None:
        """One pass of their models over it, if `reward_updates_per_frame` sets their pace."""


@dataclass(frozen=True)
class BufferSpec:
    """What a buffer stores for each decision, as widths in columns."""

    spec: Spec
    choices: int
    memory: int = 0
    extras: Mapping[str, int] = field(default_factory=dict)  # stored after the choices, by name
    sequence_length: int | None = None  # if the policy is recurrent
    seed: int = 0  # of sampling

    @property
    def recorded(self) -> int:
        """The width of what `Buffer.record` is given."""
        return self.choices + sum(self.extras.values())


class InputPipeline(Protocol):
    """From stored observations to network inputs. Buffers store raw observations, because the
    normalizer's statistics keep changing.
    """

    @property
    def device(self) -> torch.device: ...

    def inputs(self, observations: Mapping[str, Tensor]) -> Inputs: ...

    def update_normalizer(self, observations: Mapping[str, Tensor]) -> None: ...

    def has_statistics(self) -> bool:
        """Whether the normalizer has seen any observation."""


class Buffer(Protocol):
    """Experience in, batches out. It is built from a `BufferSpec`, an `InputPipeline`, the
    algorithm's settings, and an `ExpertBuffer` if the algorithm has demonstrations.
    """

    REPORT_EVERY: int  # updates between two rows of metrics
    frames: int = 0  # the transitions given so far, if a schedule of exploration follows them

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        """Store what the agents reported, and the recurrent state that each row came with."""

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        """Store what the waiting agents chose."""

    def abandon(self, slots: slice) -> None:
        """Truncate the episodes in `slots`, whose last decisions will have no outcome."""

    def frames_needed(self) -> int:
        """How many more transitions it needs before the next update."""
        return 0

    def ready(self) -> bool:
        return self.frames_needed() <= 0

    def batches(self, progress: float, limit: float, relabel: Relabel | None) -> Iterator[Any]:
        """A batch for each update that is due, up to `limit`, with its rewards relabeled."""

    def updates_due(self, limit: float) -> int:
        """How many batches it would serve now."""
        return 1

    def split(
        self, progress: float, limit: float, log_probs: LogProbs | None
    ) -> tuple["Buffer", "Buffer"]:
        """One buffer to serve the `batches` that are due, and one to add experience to meanwhile.

        Different threads may use the two. Afterwards the second is `merged`.
        """
        raise NotImplementedError

    def merged(self) -> "Buffer":
        """The whole buffer, once the other part of a `split` is no longer in use."""
        return self

    def feedback(self, metrics: Mapping[str, Any]) -> None:
        """Take what the update on the last batch returned."""

    def reward_metrics(self) -> dict[str, float]:
        """What `relabel` last reported."""
        return {}

    def discard(self) -> None:
        """Skip the updates that are due."""

    def footprint(self) -> Footprint:
        return Footprint(rows=0, row_bytes=0)

    def is_prefilling(self) -> bool:
        """Whether it is in a wait for its first update that may outlast the budget."""
        return False

    def restored(self) -> None:
        """Called once its state has come from a checkpoint, whose settings may have differed."""


def total_rewards(step: Step) -> np.ndarray:
    """What scores, ratings and recordings count: an agent's own reward, plus its group's."""
    return step.rewards if step.group_rewards is None else step.rewards + step.group_rewards


def training_rewards(
    step: Step, settings: RewardSettings, clip: float | None, rewards: np.ndarray | None = None
) -> np.ndarray:
    """The rewards that are learned from. Any `rewards` replace the step's own."""
    rewards = step.rewards if rewards is None else rewards
    if step.group_rewards is not None:
        rewards = rewards + settings.group_reward * step.group_rewards
    if clip:
        rewards = np.minimum(np.maximum(rewards, -clip), clip)
    if step.shaping is not None:
        rewards = rewards + settings.shaping * step.shaping
    return rewards if settings.reward_scale == 1 else settings.reward_scale * rewards
