"""Settings are frozen dataclasses whose fields carry their meaning and their range."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

from .contract import UserError

T = TypeVar("T")
TINY = 1e-12  # the lower bound of a setting that must be positive


def setting(default: T, meaning: str, low: float = 0, high: float = math.inf) -> T:
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


def structural(default: T, meaning: str, low: float = 0, high: float = math.inf) -> T:
    """A setting of one algorithm that its weights cannot be carried across."""
    metadata = {"meaning": meaning, "low": low, "high": high, "structural": True}
    return field(default=default, metadata=metadata)


def fields(*kinds: type) -> dict[str, dataclasses.Field[Any]]:
    return {it.name: it for kind in kinds for it in dataclasses.fields(kind)}


def with_default(base: type, name: str, default: Any) -> Any:
    """An inherited setting, with another default."""
    return field(default=default, metadata=fields(base)[name].metadata)


def _annealing(anneal: bool, progress: float) -> float:
    return max(1 - progress, 0.02) if anneal else 1.0


@dataclass(frozen=True)
class NetworkSettings:
    """How a policy is built. With a layout, this is all that its weights need."""

    hidden: tuple[int, ...] = setting((64, 64), "Layer widths of the actor and critic", 1, 2**14)
    orthogonal: bool = setting(True, "Start from orthogonal weights, and not uniform ones")
    encoder: str | None = setting(None, "Your own file.py:Class, in place of the convolutions")
    network: str | None = setting(None, "Your own file.py:Class, in place of the hidden layers")
    rnn: bool = setting(False, "Give the policy a memory")
    cell: Literal["gru", "lstm"] = setting("gru", "The kind of memory")
    memory_size: int = setting(64, "Units in the memory's cell", 1, 2**12)
    sequence_length: int = setting(32, "Steps that the memory is trained over", 1, 2**10)
    distribution: Literal["normal", "tanh_normal", "beta"] = setting(
        "normal", "Of continuous actions"
    )
    spread: Literal["learned", "state", "fixed"] = setting("learned", "How its spread is set")
    log_std: float = setting(-0.7, "Log of the first spread of continuous actions", -10, 3)
    discrete: Literal["categorical", "gumbel_softmax"] = setting(
        "categorical", "Of discrete actions"
    )
    gumbel_temperature: float = setting(1.0, "Of the Gumbel-softmax", 0.01, 100)
    normalize: bool = setting(True, "Standardize observations by their running moments")
    normalize_at: Literal["before", "after"] = setting(
        "before", "Standardize before or after encoders"
    )
    observation_clip: float | None = setting(10.0, "Cut standardized observations to this", TINY)

    @property
    def memory_width(self) -> int:
        """Of one agent's state."""
        return self.rnn * self.memory_size * (2 if self.cell == "lstm" else 1)


@dataclass(frozen=True)
class OnPolicy(NetworkSettings):
    """What every algorithm that learns from fresh rollouts with a critic can be told."""

    rollout: int = setting(128, "Steps per agent between updates", 1, 2**20)
    buffer_size: int | None = setting(None, "Steps of all agents in a rollout, if not rollout", 1)
    gamma: float = setting(0.99, "Discount", 0, 1)
    gae_lambda: float = setting(0.95, "How far advantages trust rewards over the critic", 0, 1)
    reward_clip: float | None = setting(None, "Learn from rewards cut to this size", TINY)
    reward_scale: float = setting(1.0, "Learn from rewards multiplied by this")
    normalize_rewards: bool = setting(False, "Divide rewards by the running spread of returns")
    shaping: float = setting(1.0, "Weight of the environment's hints, such as the Walker's gait")
    group_reward: float = setting(1.0, "Weight of the reward that an agent's group shares")
    curiosity: float = setting(0.0, "Typical bonus for a step that surprises; 0 is none")
    curiosity_lr: float = setting(1e-3, "The learning rate of curiosity's models")
    lr: float = setting(3e-4, "Adam's learning rate")
    critic_lr: float | None = setting(None, "The critic's learning rate, if it is not lr")
    betas: tuple[float, float] = setting((0.9, 0.999), "Adam's two decay rates", 0, 0.999999)
    anneal: bool = setting(True, "Lower learning rates in step with the budget")
    epochs: int = setting(10, "Passes over each rollout", 1)
    batch_size: int = setting(256, "Rows in a minibatch", 1)
    max_grad_norm: float | None = setting(0.5, "Shorten Adam's gradients to this length", TINY)
    value_weight: float = setting(1.0, "Weight of the critic's loss, before that shortening")
    value_clip: float | None = setting(None, "A value's gainful move, in spreads of returns", TINY)
    reward_clip_end: float | None = setting(None, "Move reward_clip to this over the budget", TINY)
    gail_weight: float = setting(0.0, "Weight of a reward for acting as the demos do; 0 is none")
    gail_lr: float = setting(1e-3, "The learning rate of its discriminator")
    gail_penalty: float = setting(0.1, "Weight of that discriminator's squared slope")
    gail_actions: bool = setting(True, "It sees actions, and not only observations")
    cloning: float = setting(0.0, "Also copy the demos' actions, at this multiple of lr")
    cloning_frames: int = setting(0, "Decisions over which that falls to 0; 0 is never")

    @property
    def imitates(self) -> bool:
        """Whether it needs demonstrations."""
        return self.uses("gail_weight") or self.uses("cloning")

    def uses(self, name: str) -> bool:
        """Whether that setting is on, and is not a user's own one of the same name."""
        field, ours = fields(type(self)).get(name), fields(OnPolicy)[name].metadata["meaning"]
        return bool(field and field.metadata.get("meaning") == ours) and bool(getattr(self, name))

    def annealing(self, progress: float) -> float:
        """The share of a learning rate left when `progress` of the budget is spent."""
        return _annealing(self.anneal, progress)

    def critic_rate(self, progress: float) -> float:
        return (self.lr if self.critic_lr is None else self.critic_lr) * self.annealing(progress)

    def __post_init__(self) -> None:
        if self.reward_clip_end and not self.reward_clip:
            raise UserError("reward_clip_end is where reward_clip ends up. Give reward_clip too.")

    def reward_limit(self, progress: float) -> float | None:
        """It changes by the same factor in each share of the budget."""
        if not (self.reward_clip and self.reward_clip_end):
            return self.reward_clip
        return self.reward_clip * math.pow(self.reward_clip_end / self.reward_clip, progress)


@dataclass(frozen=True)
class OffPolicy(NetworkSettings):
    """What every algorithm that learns from replay can be told.

    To declare an inherited setting as a ClassVar fixes it, so that it is no longer one.
    """

    hidden: tuple[int, ...] = with_default(NetworkSettings, "hidden", (256, 256))
    orthogonal: bool = with_default(NetworkSettings, "orthogonal", False)
    sequence_length: int = with_default(NetworkSettings, "sequence_length", 8)
    burn_in: int = setting(8, "Steps that refresh the memory before a sequence", 0, 2**10)
    rollout: int = with_default(OnPolicy, "rollout", 1)
    updates_per_frame: float = setting(1.0, "Gradient steps for each decision", 1e-6, 1000)
    buffer_size: int | None = setting(None, "Rows of replay, or else a million within 2 GB", 2)
    prefill_steps: int = setting(1000, "Decisions that fill the replay before learning begins")
    prefill_choose: bool = setting(False, "Prefill with the policy's choices, and not at random")
    n_step: int = setting(1, "Rewards in a target, before a value stands for the rest", 1, 256)
    prioritized: bool = setting(False, "Replay large errors more often")
    priority_power: float = setting(0.6, "A row's chance goes by its error to this power", 0, 1)
    priority_correction: float = setting(0.4, "Power of importance weights; it rises to 1", 0, 1)
    epsilon: float = setting(0.0, "The share of actions that end up being random", 0, 1)
    epsilon_frames: int = setting(0, "Decisions over which that share falls from 1")
    gamma: float = with_default(OnPolicy, "gamma", 0.99)
    reward_clip: float | None = with_default(OnPolicy, "reward_clip", None)
    reward_scale: float = with_default(OnPolicy, "reward_scale", 1.0)
    shaping: float = with_default(OnPolicy, "shaping", 1.0)
    group_reward: float = with_default(OnPolicy, "group_reward", 1.0)
    curiosity: float = with_default(OnPolicy, "curiosity", 0.0)
    curiosity_lr: float = with_default(OnPolicy, "curiosity_lr", 1e-3)
    lr: float = with_default(OnPolicy, "lr", 1e-3)
    betas: tuple[float, float] = with_default(OnPolicy, "betas", (0.9, 0.999))
    anneal: bool = with_default(OnPolicy, "anneal", False)
    batch_size: int = setting(256, "Rows in a minibatch", 1, 2**16)
    max_grad_norm: float | None = with_default(OnPolicy, "max_grad_norm", None)

    distribution: ClassVar = "tanh_normal"  # type: ignore[misc]
    spread: ClassVar = "state"  # type: ignore[misc]
    log_std: ClassVar = -0.5  # type: ignore[misc]
    discrete: ClassVar = "categorical"  # type: ignore[misc]
    gumbel_temperature: ClassVar = 1.0  # type: ignore[misc]
    normalize_at: ClassVar = "before"  # type: ignore[misc]
    normalize_rewards: ClassVar = False
    imitates: ClassVar = False

    def annealing(self, progress: float) -> float:
        return _annealing(self.anneal, progress)

    def epsilon_after(self, frames: int) -> float:
        if frames < self.prefill_steps and not self.prefill_choose:
            return 1.0
        left = max(1 - frames / self.epsilon_frames, 0) if self.epsilon_frames else 0
        return self.epsilon + left * (1 - self.epsilon)


@dataclass(frozen=True)
class Offline(NetworkSettings):
    """What every algorithm that learns from demonstrations alone can be told."""

    hidden: tuple[int, ...] = with_default(NetworkSettings, "hidden", (128, 128))
    log_std: float = with_default(NetworkSettings, "log_std", -1.5)
    lr: float = with_default(OnPolicy, "lr", 1e-3)
    betas: tuple[float, float] = with_default(OnPolicy, "betas", (0.9, 0.999))
    anneal: bool = with_default(OnPolicy, "anneal", False)
    batch_size: int = with_default(OffPolicy, "batch_size", 256)
    max_grad_norm: float | None = with_default(OnPolicy, "max_grad_norm", None)

    UPDATES: ClassVar = 10_000  # the budget, if none is given
    held_out: ClassVar = 0.0
    normalize_rewards: ClassVar = False
    curiosity: ClassVar = 0.0
    imitates: ClassVar = True

    def annealing(self, progress: float) -> float:
        return _annealing(self.anneal, progress)


Learning = OnPolicy | OffPolicy
FAMILIES = {"on_policy": OnPolicy, "off_policy": OffPolicy, "offline": Offline}  # as sections
