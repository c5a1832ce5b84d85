"""Random network distillation (Burda et al. 2018, arXiv 1810.12894)."""

import dataclasses

import torch
from torch import Tensor, nn

from ..batches import Inputs, Rollout, minibatches
from ..networks.network import Network
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..policies.policy import Policy
from ..settings import NetworkSettings, OffPolicy, OnPolicy
from ..state_keys import state_keys
from .models import ErrorScale, SignalInputs, inline_epochs, network_settings

FEATURES = 32


class RND:
    """A bonus for a predictor's error on a fixed random function of the next observation.

    That function is deterministic, so the error falls wherever the agent has often been, even if
    the step there cannot be predicted.
    """

    STATE = state_keys("generator", "models", "errors", "optimizer")

    def __init__(
        self, policy: Policy, settings: OnPolicy | OffPolicy, generator: torch.Generator, _: object
    ) -> None:
        self.settings, self.generator = settings, generator
        own = network_settings(settings, "rnd")
        # A linear target, or one of tanh units near 0, could be learned from any few states.
        hidden = own.hidden or NetworkSettings.hidden
        own = dataclasses.replace(own, hidden=hidden, activation="relu", orthogonal=True)
        self._read = SignalInputs(policy, settings.rnd_normalize)
        self.models = nn.ModuleDict({"inputs": self._read})
        for name in ("target", "predictor"):
            self.models[name] = Network(policy.spec, own, FEATURES, 1.0, generator)
        self.errors = ErrorScale()
        self.optimizer = Adam(self.models["predictor"], self.loss, settings)

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        self._read.update(rollout.inputs)
        inputs, targets = self._examples(rollout)
        with torch.no_grad():
            bonuses = self.errors.scaled(self._errors(inputs, targets), self.settings.rnd)
        metrics["rnd"] = bonuses.mean().item()
        for _ in range(inline_epochs(self.settings)):
            self._epoch((inputs, targets), metrics)
        return rollout.with_bonus("rnd", bonuses)

    def learn(self, rollout: Rollout, metrics: dict[str, float]) -> None:
        self._epoch(self._examples(rollout), metrics)

    @compilable
    def loss(self, inputs: Inputs, targets: Tensor) -> Tensor:
        return self._errors(inputs, targets).mean()

    @torch.no_grad()
    def _examples(self, rollout: Rollout) -> tuple[Inputs, Tensor]:
        inputs = self._read(rollout.next_inputs)
        return inputs, self.models["target"](inputs)

    def _epoch(self, examples: tuple[Inputs, Tensor], metrics: dict[str, float]) -> None:
        for batch in minibatches(examples, self.settings.batch_size, self.generator):
            loss = self.optimizer.step(batch, self.settings.rnd_lr)
        metrics["rnd_loss"] = loss.item()

    def _errors(self, inputs: Inputs, targets: Tensor) -> Tensor:
        """|| f^(s') - f(s') ||^2, [B] (section 2.2)."""
        return torch.sum((self.models["predictor"](inputs) - targets).square(), 1)
