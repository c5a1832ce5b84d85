"""The settings that algorithms share: small groups, and the families that are composed of them.

An algorithm's `Settings` extends one family, and adds its own settings and defaults.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from .contract import UserError
from .setting_fields import TINY, Setting, fields, fixed, setting, structural

AUTO = "auto"  # in place of a number that `policies.automatic` chooses
# The reward signals that are learned, each with the setting that turns it on.
SIGNALS = {"curiosity": "curiosity", "rnd": "rnd", "gail": "gail_weight"}
VisualEncoder = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"]
OwnConditioning = Literal["same", "none", "hyper"]  # a reward signal's: the policy's, or its own


@dataclass(frozen=True)
class NetworkSettings:
    hidden: tuple[int, ...] = structural((64, 64), "Hidden layer sizes", 1, 2**14)
    activation: Literal["tanh", "relu", "swish"] | None = structural(
        None, "Activation of hidden layers, if not tanh, or with replay relu"
    )
    usual_activation: str = fixed("tanh")
    orthogonal: bool = setting(True, "Initialize weights orthogonally instead of uniformly")
    encoder: str | None = structural(None, "Your own image encoder, as file.py:Class")
    visual_encoder: VisualEncoder | None = structural(None, "An image encoder of ML-Agents")
    visual_features: int = structural(128, "Number of that encoder's outputs", 1, 2**14)
    entity_attention: Literal["separate", "joint"] = structural(
        "separate", "Whether attention covers each sensor's entities, or those of all sensors"
    )
    goal_conditioning: Literal["none", "hyper"] = structural(
        "none", "Whether goal sensors give the last hidden layer its weights"
    )
    network: str | None = structural(None, "Your own hidden layers, as file.py:Class")
    rnn: bool = structural(False, "Use a recurrent policy")
    cell: Literal["gru", "lstm"] = structural("gru", "Type of the recurrent cell")
    memory_size: int = structural(64, "Hidden size of the recurrent cell", 1, 2**12)
    cell_bypass: bool = structural(True, "Let the output layer read the cell's input too")
    sequence_length: int = setting(32, "Steps of backpropagation through time", 1, 2**10)
    normalize: bool = setting(True, "Normalize observations by their running mean and variance")
    normalize_at: Literal["before", "after"] = structural(
        "before", "Whether to normalize before or after the encoders"
    )
    observation_clip: float | None = setting(10.0, "Clip normalized observations to this", TINY)

    @property
    def hidden_activation(self) -> str:
        return self.activation or self.usual_activation

    @property
    def recurrent_width(self) -> int:
        """The size of one agent's recurrent state, or 0 without a recurrent cell."""
        return self.rnn * self.memory_size * (2 if self.cell == "lstm" else 1)


@dataclass(frozen=True)
class ActingSettings(NetworkSettings):
    """What the policies of all families have."""

    greedy: bool = setting(False, "Always take the likeliest action, even in training")
    max_log_std: float = setting(4.0, "Limit of a log standard deviation that varies", -10, 10)


@dataclass(frozen=True)
class PolicySettings(ActingSettings):
    """With a spec, this is all that is needed to build a `Policy`."""

    distribution: Literal["normal", "tanh_normal", "beta"] = structural(
        "normal", "Distribution of continuous actions"
    )
    spread: Literal["learned", "state", "fixed"] = structural(
        "learned", "Whether their standard deviation is a parameter, state-dependent or constant"
    )
    log_std: float = setting(-0.7, "Initial log standard deviation of continuous actions", -10, 3)
    discrete: Literal["categorical", "gumbel_softmax"] = structural(
        "categorical", "Distribution of discrete actions"
    )
    gumbel_temperature: float = setting(1.0, "Temperature of the Gumbel-softmax", 0.01, 100)


@dataclass(frozen=True)
class OptimizerSettings:
    lr: float = setting(1e-3, "Learning rate")
    betas: tuple[float, float] = setting((0.9, 0.999), "Adam's beta1 and beta2", 0, 0.999999)
    anneal: bool = setting(False, "Decay learning rates linearly over the budget")
    batch_size: int = setting(256, "Minibatch size", 1, 2**16)
    max_grad_norm: float | None = setting(None, "Clip the gradient's norm to this", TINY)
    gradient_floor: float = fixed(0.0)  # added to every element of a gradient
    scheduled: tuple[str, ...] = fixed(())  # the settings that the user's functions keep changing
    automatic: tuple[str, ...] = fixed(())  # those that were given as auto

    def annealing(self, progress: float, rate: str = "lr") -> float:
        """The factor on that learning rate when `progress` of the budget is spent."""
        return max(1 - progress, 0.02) if self.anneal and rate not in self.scheduled else 1.0


class SignalHead(NamedTuple):
    """A critic's output for one reward signal, beside its first, which is for all the others."""

    signal: str
    gamma: float
    is_episodic: bool  # whether its value is 0 in a terminal state


@dataclass(frozen=True)
class SignalDiscounts:
    """For algorithms whose critic can have a value head for each reward signal."""

    curiosity_gamma: float | None = setting(None, "Discount of a value head for curiosity", 0, 1)
    rnd_gamma: float | None = setting(None, "Discount of a value head for RND", 0, 1)
    gail_gamma: float | None = setting(None, "Discount of a value head for GAIL", 0, 1)


@dataclass(frozen=True)
class OneDiscount:
    """For those whose critic cannot. As a first base class, it overrides `SignalDiscounts`."""

    curiosity_gamma: float | None = fixed(None)
    rnd_gamma: float | None = fixed(None)
    gail_gamma: float | None = fixed(None)


@dataclass(frozen=True)
class RewardSettings:
    gamma: float = setting(0.99, "Discount factor", 0, 1)
    reward_clip: float | None = setting(None, "Clip rewards to this magnitude in training", TINY)
    reward_scale: float = setting(1.0, "Multiply rewards by this in training")
    shaping: float = setting(1.0, "Weight of the environment's shaping reward, if it has one")
    group_reward: float = setting(1.0, "Weight of the reward that an agent's group shares")
    curiosity: float = setting(0.0, "Typical size of the curiosity (ICM) bonus; 0 turns it off")
    curiosity_lr: float = setting(1e-3, "Learning rate of the curiosity module")
    curiosity_hidden: tuple[int, ...] = setting((), "Its encoder's layers, if not hidden", 1, 2**14)
    curiosity_normalize: bool | None = setting(None, "Normalize its inputs; by default, normalize")
    curiosity_visual_encoder: VisualEncoder | None = setting(None, "Its own visual_encoder")
    curiosity_goal_conditioning: OwnConditioning = setting("same", "Its goal_conditioning")
    rnd: float = setting(0.0, "Typical size of the random network distillation bonus; 0 is off")
    rnd_lr: float = setting(1e-3, "Learning rate of RND's predictor")
    rnd_hidden: tuple[int, ...] = setting((), "Its networks' layers, if not hidden", 1, 2**14)
    rnd_normalize: bool | None = setting(None, "Normalize their inputs; by default, normalize")
    rnd_visual_encoder: VisualEncoder | None = setting(None, "Its own visual_encoder")
    rnd_goal_conditioning: OwnConditioning = setting("same", "Its goal_conditioning")
    reward_bonus: str | None = setting(None, "Your own reward bonus, as file.py:Class")
    reward_updates_per_frame: float | None = fixed(None)

    @property
    def value_heads(self) -> int:
        return 1 + len(self.signal_heads())

    def signal_heads(self) -> list[SignalHead]:
        """As in ML-Agents, an exploration bonus goes on past a terminal state, and GAIL's ends."""
        scheduled = getattr(self, "scheduled", ())  # a weight of those may be 0 only for now
        return [
            SignalHead(signal, gamma, is_episodic=signal == "gail")
            for signal, weight in SIGNALS.items()
            if (gamma := getattr(self, f"{signal}_gamma", None)) is not None
            and (getattr(self, weight) or weight in scheduled)
        ]


@dataclass(frozen=True)
class ImitationSettings:
    """Learning from demonstrations beside the environment's reward."""

    gail_weight: float = setting(0.0, "Weight of the GAIL reward; 0 turns it off")
    gail_lr: float = setting(1e-3, "Learning rate of the GAIL discriminator")
    gail_penalty: float = setting(0.1, "Weight of the discriminator's gradient penalty")
    gail_actions: bool = setting(True, "Give the discriminator actions as well as observations")
    gail_vail: bool = setting(False, "Give it a variational bottleneck (VAIL)")
    gail_hidden: tuple[int, ...] = setting((), "Its layers, if not hidden", 1, 2**14)
    gail_normalize: bool | None = setting(None, "Normalize its inputs; by default, normalize")
    gail_visual_encoder: VisualEncoder | None = setting(None, "Its own visual_encoder")
    gail_goal_conditioning: OwnConditioning = setting("same", "Its goal_conditioning")
    gail_demos: tuple[str, ...] = setting((), "Those of demos that it learns from; by default, all")
    cloning: float = setting(0.0, "Behavioral cloning's learning rate as a multiple of lr")
    cloning_frames: int = setting(0, "Frames over which that rate decays to 0; 0 is no decay")
    cloning_batch_size: int | None = setting(
        None, "Its minibatch size, if not batch_size", 1, 2**16
    )
    cloning_epochs: int | None = setting(None, "Its passes over the demonstrations per update", 1)
    cloning_samples: int | None = setting(None, "The most samples in one such pass", 1)
    cloning_demos: tuple[str, ...] = setting((), "Those of demos that it clones; by default, all")


@dataclass(frozen=True)
class NoCloning:
    """As a first base class, it takes behavioral cloning away from another."""

    cloning: float = fixed(0.0)
    cloning_frames: int = fixed(0)
    cloning_batch_size: int | None = fixed(None)
    cloning_epochs: int | None = fixed(None)
    cloning_samples: int | None = fixed(None)
    cloning_demos: tuple[str, ...] = fixed(())


@dataclass(frozen=True)
class AlgorithmSettings(OptimizerSettings, ActingSettings):
    """What every family has, and what a config needs to know about an algorithm."""

    FAMILY: ClassVar[str]  # the config section that applies to its whole family
    PARENT: ClassVar[str | None] = None  # an algorithm whose config section it also reads
    ALIASES: ClassVar[Mapping[str, str]] = {}  # other names that its settings may be given by
    MAY_BE_AUTO: ClassVar[tuple[str, ...]] = ("log_std",)
    DEFAULT_UPDATES: ClassVar[int | None] = None  # the budget, if frames cannot be one

    @property
    def imitates(self) -> bool:
        """Whether it needs demonstrations."""
        return False

    def constant_settings(self) -> set[str]:
        """The numbers that cannot follow a schedule, mostly because they are read only once."""
        return {"observation_clip", "log_std", "max_log_std", "gumbel_temperature", "held_out"}


@dataclass(frozen=True)
class OnPolicy(
    SignalDiscounts, ImitationSettings, RewardSettings, AlgorithmSettings, PolicySettings
):
    """For algorithms that learn from fresh rollouts, with a critic."""

    FAMILY = "on_policy"
    MAY_BE_AUTO = ("log_std", "gamma", "gae_lambda", "reward_clip", "adapt_kl")

    rollout: int = setting(128, "Steps per agent between updates", 1, 2**20)
    buffer_size: int | None = setting(None, "Total steps between updates; overrides rollout", 1)
    gae_lambda: float = setting(0.95, "Lambda of generalized advantage estimation", 0, 1)
    time_horizon: int | None = setting(None, "Most steps that a return sums, then bootstraps", 1)
    compress_returns: bool = setting(False, "Fit rare, large returns on a logarithmic scale")
    normalize_rewards: bool = setting(False, "Divide rewards by the running std of returns")
    reward_clip_end: float | None = setting(None, "Value of reward_clip at the budget's end", TINY)
    lr: float = 3e-4
    critic_lr: float | None = setting(None, "The critic's learning rate; by default, lr")
    critic_warmup: int = setting(0, "Number of first updates in which only the critic learns")
    popart: bool = setting(False, "Keep the critic's values when the returns' statistics change")
    anneal: bool = True
    epochs: int = setting(10, "Passes over each rollout", 1)
    batch_size: int = setting(256, "Minibatch size", 1)
    max_grad_norm: float | None = 0.5
    value_weight: float = setting(1.0, "Weight of the value loss, before gradient clipping")
    value_clip: float | None = setting(None, "Value clip range, in stds of the returns", TINY)

    def __post_init__(self) -> None:
        if self.reward_clip_end and not self.reward_clip:
            raise UserError("reward_clip_end is where reward_clip ends up. Give reward_clip too.")
        if self.popart and (self.network or self.compress_returns):
            other = "network" if self.network else "compress_returns"
            raise UserError(f"popart does not work with {other}. Turn one of them off.")

    @property
    def imitates(self) -> bool:
        return bool(self.gail_weight or self.cloning)

    def constant_settings(self) -> set[str]:
        ramp = ("reward_clip", "reward_clip_end") if self.reward_clip_end else ()
        return {*super().constant_settings(), *ramp}

    def critic_rate(self, progress: float) -> float:
        if self.critic_lr is None:
            return self.lr * self.annealing(progress)
        return self.critic_lr * self.annealing(progress, "critic_lr")

    def reward_limit(self, progress: float) -> float | None:
        """`reward_clip`, on its geometric schedule toward `reward_clip_end`."""
        if not (self.reward_clip and self.reward_clip_end):
            return self.reward_clip
        return self.reward_clip * math.pow(self.reward_clip_end / self.reward_clip, progress)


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
    prioritized: bool = setting(False, "Use prioritized experience replay")
    priority_power: float = setting(0.6, "Exponent of priorities (alpha)", 0, 1)
    priority_correction: float = setting(0.4, "Initial exponent of importance weights (beta)", 0, 1)
    epsilon: float = setting(0.0, "Final probability of a random action", 0, 1)
    epsilon_frames: int = setting(0, "Frames over which that probability decays from 1")

    @property
    def imitates(self) -> bool:
        return bool(self.gail_weight or self.cloning)

    def epsilon_after(self, frames: int) -> float:
        if frames < self.prefill_steps and not self.prefill_choose:
            return 1.0
        if "epsilon" in self.scheduled:
            return self.epsilon
        left = max(1 - frames / self.epsilon_frames, 0) if self.epsilon_frames else 0
        return self.epsilon + left * (1 - self.epsilon)


@dataclass(frozen=True)
class Offline(AlgorithmSettings, PolicySettings):
    """For algorithms that learn from demonstrations alone."""

    FAMILY = "offline"
    DEFAULT_UPDATES = 10_000

    hidden: tuple[int, ...] = (128, 128)
    log_std: float = -1.5
    held_out: float = fixed(0.0)  # the fraction of episodes that is kept for validation

    @property
    def imitates(self) -> bool:
        return True


@dataclass(frozen=True)
class ValueBased(OneDiscount, NoCloning, OffPolicy):
    """For DQN and its variants."""

    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    rollout: int = 4
    updates_per_frame: float = 0.25
    epsilon: float = 0.03
    epsilon_frames: int = 20_000
    anneal: bool = True
    max_grad_norm: float | None = 10.0
    dueling: bool = structural(False, "Use a dueling network")
    noisy: bool = structural(False, "Use noisy layers (NoisyNet) for the last two")
    max_log_std: float = fixed(4.0)
    atoms: int = fixed(1)  # outputs that describe one action's return


@dataclass(frozen=True)
class ActorCritic(OffPolicy):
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


@dataclass(frozen=True)
class OptionSettings(OneDiscount, NoCloning, OnPolicy):
    """For the option-critics. They cannot clone, since demonstrations name no options."""

    options: int = structural(4, "Number of options", 1, 256)
    compress_returns: bool = fixed(False)
    rnn: bool = fixed(False)
    popart: bool = fixed(False)


# A stored run may lack these. It then had their defaults.
_LATER = (
    *("activation", "visual_encoder", "visual_features", "entity_attention", "goal_conditioning"),
    *("cell_bypass", "greedy", "max_log_std", "critic_warmup"),
)
LATER_DEFAULTS = {name: getattr(OnPolicy, name) for name in _LATER}
FAMILIES = {family.FAMILY: family for family in (OnPolicy, OffPolicy, Offline)}


def policy_fields(group: type) -> dict[str, Setting]:
    """The settings of a group that its policy may read, and so a checkpoint must have."""
    unread = {*fields(SignalDiscounts, RewardSettings, ImitationSettings)}
    unread |= {"reward_updates_per_frame", "save_replay", "time_horizon"}
    return {name: field for name, field in fields(group).items() if name not in unread}
