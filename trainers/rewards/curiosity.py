"""The intrinsic curiosity module (Pathak et al. 2017, arXiv 1705.05363)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ..batches import Inputs, Rollout, minibatches, one_hot_actions
from ..networks.mlp import MLP, tanh
from ..networks.network import Network
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..policies.policy import Policy
from ..settings import OffPolicy, OnPolicy
from ..state_keys import state_keys
from .models import ErrorScale, SignalInputs, inline_epochs, network_settings

FEATURES = 32
FORWARD_WEIGHT = 0.2  # the paper's beta


class Curiosity:
    """A bonus for a forward model's error, in features that the agent's actions can affect."""

    STATE = state_keys("generator", "models", "errors", "optimizer")

    def __init__(
        self, policy: Policy, settings: OnPolicy | OffPolicy, generator: torch.Generator, _: object
    ) -> None:
        self.settings, self.generator = settings, generator
        self._spec, self._to_actions = policy.spec, policy.to_actions
        encoder = network_settings(settings, "curiosity")
        actions = policy.spec.one_hot_width
        self.models = nn.ModuleDict()
        self.models["encoder"] = Network(policy.spec, encoder, FEATURES, 1.0, generator)
        self.models["inverse_model"] = MLP([2 * FEATURES, 128, actions], 1.0, generator)
        self.models["forward_model"] = MLP([FEATURES + actions, 128, FEATURES], 1.0, generator)
        self.models["inputs"] = self._read = SignalInputs(policy, settings.curiosity_normalize)
        self.errors = ErrorScale()
        self.optimizer = Adam(self.models, self.loss, settings)

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        self._read.update(rollout.inputs)
        steps = self._steps(rollout)
        with torch.no_grad():
            bonuses = self.errors.scaled(self._errors(*steps)[0], self.settings.curiosity)
        metrics["curiosity"] = bonuses.mean().item()
        for _ in range(inline_epochs(self.settings)):
            self._epoch(steps, metrics)
        return rollout.with_bonus("curiosity", bonuses)

    def learn(self, rollout: Rollout, metrics: dict[str, float]) -> None:
        self._epoch(self._steps(rollout), metrics)

    @compilable
    def loss(self, inputs: Inputs, next_inputs: Inputs, actions: Tensor) -> Tensor:
        """Equation 7, without the policy's term."""
        forward, inverse = self._errors(inputs, next_inputs, actions)
        return (FORWARD_WEIGHT * forward + (1 - FORWARD_WEIGHT) * inverse).mean()

    def _steps(self, rollout: Rollout) -> tuple[Inputs, Inputs, Tensor]:
        read, actions = self._read, self._to_actions(rollout.choices)
        return read(rollout.inputs), read(rollout.next_inputs), one_hot_actions(actions, self._spec)

    def _epoch(self, steps: tuple[Inputs, Inputs, Tensor], metrics: dict[str, float]) -> None:
        for batch in minibatches(steps, self.settings.batch_size, self.generator):
            loss = self.optimizer.step(batch, self.settings.curiosity_lr)
        metrics["curiosity_loss"] = loss.item()

    def _errors(
        self, inputs: Inputs, next_inputs: Inputs, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Of the next features given the action (eq. 5), and of the action given both (eq. 3)."""
        models, widths = self.models, [self._spec.continuous, *self._spec.branches]
        phi, next_phi = tanh(models["encoder"](inputs)), tanh(models["encoder"](next_inputs))
        # Only the inverse model trains the features. The forward one would gain by erasing them.
        predicted = models["forward_model"](torch.cat([phi.detach(), actions], 1))
        forward = 0.5 * (predicted - next_phi.detach()).square().sum(1)
        values, *logits = models["inverse_model"](torch.cat([phi, next_phi], 1)).split(widths, 1)
        true_values, *one_hots = actions.split(widths, 1)
        inverse = mse_loss(values, true_values, reduction="none").sum(1)
        for branch, one_hot in zip(logits, one_hots, strict=True):
            inverse = inverse - (one_hot * branch.log_softmax(1)).sum(1)
        return forward, inverse
