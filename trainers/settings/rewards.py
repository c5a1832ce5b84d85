"""The settings of the rewards that an algorithm learns from, and of imitation beside them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..setting_fields import TINY, fixed, setting
from .networks import VisualEncoder

# The reward signals that are learned, each with the setting that turns it on.
SIGNALS = {"curiosity": "curiosity", "rnd": "rnd", "gail": "gail_weight"}
OwnConditioning = Literal["same", "none", "hyper"]  # a reward signal's: the policy's, or its own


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
    gail_actions: bool = setting(True, "It sees actions, or next observations if demos have none")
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
