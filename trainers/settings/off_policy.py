"""The settings of algorithms that learn from a replay buffer."""

from collections.abc import Set
from dataclasses import dataclass
from typing import ClassVar, Literal

from ..setting_fields import fixed, setting, structural
from .base import AlgorithmSettings
from .networks import Activation, CriticLayers
from .rewards import ImitationSettings, NoCloning, OneDiscount, RewardSettings


@dataclass(frozen=True)
class OffPolicy(ImitationSettings, RewardSettings, AlgorithmSettings):
    """For algorithms that learn from a replay buffer."""

    FAMILY = "off_policy"
    BUFFER_SETTINGS: ClassVar = (  # the numbers that a replay buffer reads
        *("gamma", "updates_per_frame", "priority_power", "priority_correction"),
        *("reward_clip", "reward_scale", "shaping", "group_reward", "reward_updates_per_frame"),
    )

    hidden: tuple[int, ...] = (256, 256)
    usual_activation: str = fixed("relu")
    # Adam's moments for a dead ReLU would decay into subnormal numbers, which are very slow.
    gradient_floor: float = fixed(1e-15)
    orthogonal: bool = False
    normalize_at: Literal["before", "after"] = fixed("before")
    sequence_length: int = 8
    burn_in: int = setting(8, "Steps that warm up the recurrent state before a sequence", 0, 2**10)
    rollout: int = setting(1, "Steps per agent between updates", 1, 2**20)
    updates_per_frame: float = setting(1.0, "Gradient steps per frame (replay ratio)", 1e-6, 1000)
    reward_updates_per_frame: float | None = setting(
        None, "Those of curiosity, RND and GAIL; by default, two for each of the others", 1e-6, 1000
    )
    buffer_size: int | None = setting(None, "Replay capacity; by default, 1M rows within 2 GB", 2)
    save_replay: bool = setting(True, "Store the replay buffer, which an exact resume needs")
    prefill_steps: int = setting(1000, "Frames to collect before learning starts")
    prefill_choose: bool = setting(False, "Collect those with the policy instead of at random")
    n_step: int = setting(1, "Length of n-step returns", 1, 256)
    her: bool = setting(False, "Use hindsight experience replay, in a goal environment")
    her_goals: int = setting(4, "Hindsight goals for each step, beside its real one", 1, 64)
    prioritized: bool = setting(False, "Use prioritized experience replay")
    priority_power: float = setting(0.6, "Exponent of priorities (alpha)", 0, 1)
    priority_correction: float = setting(0.4, "Initial exponent of importance weights (beta)", 0, 1)
    normalize_rewards: bool = setting(True, "Scale rewards so that the largest return is 10")
    epsilon: float = setting(0.0, "Final probability of a random action", 0, 1)
    epsilon_frames: int = setting(0, "Frames over which that probability decays from 1")

    @property
    def imitates(self) -> bool:
        return bool(self.gail_weight or self.cloning)

    def implied_by(self, given: Set[str]) -> dict[str, object]:
        implied = super().implied_by(given)
        if self.gail_weight:  # a new discriminator's logits are noise, which scaling would enlarge
            implied["normalize_rewards"] = False
        if self.her:  # later actions were meant for the real goal, and bias a longer sum
            implied["n_step"] = 1
        return implied

    @property
    def replays_sequences(self) -> bool:
        return self.rnn

    @property
    def replayed_length(self) -> int:
        """The consecutive rows that are sampled together."""
        return self.sequence_length if self.replays_sequences else 1

    @property
    def links_back(self) -> bool:
        """Whether the buffer must find the rows before a row."""
        return self.replays_sequences or self.her

    @property
    def her_window(self) -> int:
        """The most steps from one row that a sample needs under one goal."""
        return self.n_step + self.replayed_length - 1

    def epsilon_after(self, frames: int) -> float:
        if frames < self.prefill_steps and not self.prefill_choose:
            return 1.0
        if "epsilon" in self.scheduled:
            return self.epsilon
        left = max(1 - frames / self.epsilon_frames, 0) if self.epsilon_frames else 0
        return self.epsilon + left * (1 - self.epsilon)


@dataclass(frozen=True)
class ValueBased(OneDiscount, NoCloning, OffPolicy):
    """For DQN and its variants."""

    hidden: tuple[int, ...] = (128, 128)
    activation: Activation | None = "normalized_relu"
    batch_size: int = 128
    rollout: int = 4
    updates_per_frame: float = 0.25
    n_step: int = 3
    epsilon: float = 0.03
    epsilon_frames: int = 20_000
    anneal: bool = True
    max_grad_norm: float | None = 10.0
    dueling: bool = structural(False, "Use a dueling network")
    noisy: bool = structural(False, "Use noisy layers (NoisyNet) for the last two")
    max_log_std: float = fixed(4.0)
    atoms: int = fixed(1)  # outputs that describe one action's return


@dataclass(frozen=True)
class ActorCritic(CriticLayers, OffPolicy):
    """For off-policy actor-critics."""

    critic_lr: float | None = setting(None, "The critic's learning rate; by default, lr")
    critic_warmup: int = setting(0, "Number of first updates in which only the critics learn")
    tau: float = setting(0.005, "Polyak averaging rate of the target networks", 0, 1)

    def rates(self, progress: float) -> tuple[float, float]:
        """The actor's learning rate and the critic's."""
        lr = self.lr * self.annealing(progress)
        if self.critic_lr is None:
            return lr, lr
        return lr, self.critic_lr * self.annealing(progress, "critic_lr")


@dataclass(frozen=True)
class DeterministicActorCritic(ActorCritic):
    """For those whose actor is deterministic, and explores by noise on its actions."""

    action_noise: float = setting(
        0.1, "Std of exploration noise; for discrete actions, the chance of a random one", 0, 1
    )
    noise_correlation: float = setting(0.0, "Correlation of that noise between steps", 0, 1)
    max_log_std: float = fixed(4.0)
