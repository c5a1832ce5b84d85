"""The settings that shape a network, and those that a policy acts by."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from ..setting_fields import TINY, fixed, setting, structural

AUTO = "auto"  # in place of a value that `policies.automatic` chooses
MAY_BE_AUTO = ("log_std", "gamma", "gae_lambda", "reward_clip", "adapt_kl", "activation")
FEW_ACTIONS = 10  # continuous ones. Up to this many, `auto` is a setting's usual value.
Activation = Literal["tanh", "relu", "normalized_relu", "swish", "elu"]
VisualEncoder = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"]


@dataclass(frozen=True)
class NetworkSettings:
    hidden: tuple[int, ...] = structural((64, 64), "Hidden layer sizes", 1, 2**14)
    activation: Activation | None = structural(
        None, "Activation of hidden layers; null is tanh, or with replay relu"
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
    critic_only: tuple[str, ...] = structural((), "Observation keys that the policy never reads")

    def for_critics(self) -> Self:
        """The settings to build a critic's network with, which reads every observation."""
        own = getattr(self, "critic_hidden", None)
        return replace(self, hidden=self.hidden if own is None else own, critic_only=())

    @property
    def hidden_activation(self) -> str:
        return self.activation or self.usual_activation

    @property
    def recurrent_width(self) -> int:
        """The size of one agent's recurrent state, or 0 without a recurrent cell."""
        return self.rnn * self.memory_size * (2 if self.cell == "lstm" else 1)


@dataclass(frozen=True)
class CriticLayers:
    """For algorithms whose critics are apart from their policy."""

    critic_hidden: tuple[int, ...] | None = structural(
        None, "The critics' hidden layer sizes; by default, hidden", 1, 2**14
    )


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
