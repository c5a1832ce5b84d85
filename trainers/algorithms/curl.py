"""Contrastive unsupervised representations (Srinivas et al. 2020, arXiv 2004.04136).

It augments images by random shifts, where the paper uses random crops.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..batches import Inputs, Transitions
from ..contract import UserError
from ..critics.action_value import FEATURES
from ..networks.augment import random_shift
from ..networks.mlp import linear
from ..privileged import policy_spec
from ..setting_fields import setting
from .base import Adam, Metrics, Spec, TargetNetwork, compilable, state_keys
from .sac import SAC


class CURL(SAC):
    """SAC from pixels, with a contrastive loss on augmented images (Srinivas et al. 2020)."""

    @dataclass(frozen=True)
    class Settings(SAC.Settings):
        batch_size: int = 128
        augment_shift: int = setting(4, "Largest random shift of an image, in pixels", 1, 256)
        contrast: float = setting(1.0, "Weight of the contrastive loss")
        key_tau: float = setting(0.05, "Polyak averaging rate of the key encoder", 0, 1)

    settings: Settings
    actions = ("continuous",)
    observations = "must include an image"
    STATE = state_keys("bilinear", keys="key_encoder")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        if not any(sensor.is_picture for sensor in policy_spec(spec, settings.critic_only).encoded):
            raise UserError("curl learns from images, and the policy sees none. Choose -a sac.")
        super().__init__(spec, settings, generator)
        self.key_encoder = TargetNetwork(self.critics.encoder)
        self.bilinear = linear(FEATURES, FEATURES, 0.1, generator)
        both = nn.ModuleList([self.critics, self.bilinear])
        self.critic_optimizer = Adam(both, self.critic_loss, settings)
        self._contrastive_loss = torch.zeros(())  # `critic_loss` writes to it

    def update(self, batch: Transitions, progress: float) -> Metrics:
        queries, later, keys = map(self.augment, (batch.inputs, batch.next_inputs, batch.inputs))
        views = batch._replace(inputs=queries, next_inputs=later, extras={"keys": keys})
        metrics = super().update(views, progress)
        self.key_encoder.update(self.settings.key_tau)
        return metrics | {"contrastive_loss": self._contrastive_loss}

    @compilable
    def critic_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        loss, errors = super().critic_loss(batch, noise)
        contrastive = self.contrastive_loss(batch)
        self._contrastive_loss.copy_(contrastive.detach())
        return loss + self.settings.contrast * contrastive, errors

    def contrastive_loss(self, batch: Transitions) -> Tensor:
        """InfoNCE (eq. 4): a query's positive is the other view of its own row."""
        with torch.no_grad():
            keys = self.key_encoder.module.features(batch.extras["keys"])
        logits = self.bilinear(self.critics.encoder.features(batch.inputs)) @ keys.T
        return -batch.mean(logits.log_softmax(1).diagonal())

    def augment(self, inputs: Inputs) -> Inputs:
        return random_shift(inputs, self.policy.spec, self.settings.augment_shift, self.generator)
