"""The intrinsic curiosity module (Pathak et al. 2017, arXiv 1705.05363)."""

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ..batches import Inputs, Rollout, minibatches, one_hot_actions
from ..networks.mlp import MLP, tanh
from ..networks.network import Network
from ..networks.normalizer import Normalizer
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..policies.policy import Policy
from ..settings import OffPolicy, OnPolicy
from ..state_keys import state_keys

FEATURES = 32
FORWARD_WEIGHT = 0.2  # the paper's beta
EPOCHS = 2


class Curiosity:
    """A bonus for a forward model's error, in features that the agent's actions can affect."""

    STATE = state_keys("generator", "models", "errors", "optimizer")

    def __init__(
        self, policy: Policy, settings: OnPolicy | OffPolicy, generator: torch.Generator, _: object
    ) -> None:
        self.settings, self.generator = settings, generator
        self._spec, self._to_actions = policy.spec, policy.to_actions
        encoder = dataclasses.replace(settings, network=None, normalize_at="before")
        actions = policy.spec.one_hot_width
        self.models = nn.ModuleDict()
        self.models["encoder"] = Network(policy.spec, encoder, FEATURES, 1.0, generator)
        self.models["inverse_model"] = MLP([2 * FEATURES, 128, actions], 1.0, generator)
        self.models["forward_model"] = MLP([FEATURES + actions, 128, FEATURES], 1.0, generator)
        self.errors = Normalizer(1)
        self.optimizer = Adam(self.models, self.loss, settings)

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        actions = one_hot_actions(self._to_actions(rollout.choices), self._spec)
        steps = rollout.inputs.without_memory(), rollout.next_inputs, actions
        with torch.no_grad():
            errors = self._errors(*steps)[0]
            # Errors have no natural scale, so they are divided by their root mean square so far.
            self.errors.update(errors[:, None])
            scale = (self.errors.variance + self.errors.mean.square()).sqrt().float()
            bonuses = self.settings.curiosity * errors / (scale + 1e-12)
        for _ in range(EPOCHS):
            for batch in minibatches(steps, self.settings.batch_size, self.generator):
                loss = self.optimizer.step(batch, self.settings.curiosity_lr)
        metrics |= {"curiosity": bonuses.mean().item(), "curiosity_loss": loss.item()}
        return dataclasses.replace(rollout, rewards=rollout.rewards + bonuses)

    @compilable
    def loss(self, inputs: Inputs, next_inputs: Inputs, actions: Tensor) -> Tensor:
        """Equation 7, without the policy's term."""
        forward, inverse = self._errors(inputs, next_inputs, actions)
        return (FORWARD_WEIGHT * forward + (1 - FORWARD_WEIGHT) * inverse).mean()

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
