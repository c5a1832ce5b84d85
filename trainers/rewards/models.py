"""What the models of curiosity, RND and GAIL share."""

import dataclasses

from torch import Tensor, nn

from ..batches import Inputs
from ..networks.normalizer import Normalizer
from ..policies.policy import Policy
from ..settings import NetworkSettings, OffPolicy, OnPolicy

EPOCHS = 2


def inline_epochs(settings: OnPolicy | OffPolicy) -> int:
    """A model's passes over each batch that it rewards. A replay buffer may train it instead."""
    return 0 if settings.reward_updates_per_frame else EPOCHS


def network_settings(settings: OnPolicy | OffPolicy, signal: str) -> NetworkSettings:
    """The policy's, but for what the signal has of its own. It reads every observation."""
    hidden = getattr(settings, f"{signal}_hidden") or settings.hidden
    own = dataclasses.replace(
        settings, hidden=hidden, network=None, normalize_at="before", critic_only=()
    )
    if kind := getattr(settings, f"{signal}_visual_encoder"):
        features = hidden[0] if hidden else settings.visual_features
        own = dataclasses.replace(own, visual_encoder=kind, visual_features=features)
    if (kind := getattr(settings, f"{signal}_goal_conditioning")) != "same":
        own = dataclasses.replace(own, goal_conditioning=kind)
    return own


class SignalInputs(nn.Module):
    """A policy's inputs without their memory, and with their vector normalized or not.

    With None they are as the policy reads them. It has state only if it must normalize by itself.
    """

    def __init__(self, policy: Policy, normalize: bool | None) -> None:
        super().__init__()
        settings = policy.settings
        is_normalized = settings.normalize and settings.normalize_at == "before"
        self._differs = normalize not in (None, is_normalized)
        self._of_policy = (policy.normalizer,)  # in a tuple, so that it is no part of this module
        self.normalizer = None
        if self._differs and normalize:
            self.normalizer = Normalizer(policy.spec.width, settings.observation_clip)

    def update(self, inputs: Inputs) -> None:
        if self.normalizer:
            self.normalizer.update(self._raw(inputs.vector))

    def forward(self, inputs: Inputs) -> Inputs:
        vector = self._raw(inputs.vector) if self._differs else inputs.vector
        return Inputs(self.normalizer(vector) if self.normalizer else vector, inputs.sensors)

    def _raw(self, vector: Tensor) -> Tensor:
        [normalizer] = self._of_policy
        return normalizer.denormalize(vector) if normalizer.count else vector


class ErrorScale(Normalizer):
    """A model's errors have no natural scale, so they are divided by their root mean square."""

    def __init__(self) -> None:
        super().__init__(1)

    def scaled(self, errors: Tensor, size: float) -> Tensor:
        """`errors` [N], on a scale at which all so far, these included, have this typical size."""
        self.update(errors[:, None])
        return size * errors / ((self.variance + self.mean.square()).sqrt().float() + 1e-12)
