"""The intrinsic curiosity module (Pathak et al. 2017, arXiv 1705.05363)."""

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ..batches import Inputs, Rollout, minibatches, select_rows
from ..contract import Spec
from ..networks.distributions.action_likelihood import one_hot_actions
from ..networks.distributions.head import Head
from ..networks.mlp import MLP, tanh
from ..networks.network import Network
from ..networks.normalizer import Normalizer
from ..optim.adam import Adam
from ..settings import Learning, NetworkSettings, OnPolicy
from ..state_keys import state_keys

FEATURES = 32
FORWARD_SHARE = 0.2  # the paper's beta
PASSES = 2


class Curiosity:
    """Pays for steps whose outcome it failed to predict, in features that the agent can affect."""

    STATE = state_keys("generator", "models", "errors", "optimizer")

    def __init__(self, spec: Spec, settings: Learning, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        design = dataclasses.replace(settings, network=None) if settings.network else settings
        if isinstance(design, OnPolicy):
            design = dataclasses.replace(design, normalize_at="before")
            self._head = Head(spec, design)
        else:  # in replay, choices are actions already
            self._head = Head(spec, NetworkSettings())
        self._spec = spec
        actions = spec.one_hot_width
        self.models = nn.ModuleDict(
            {
                "encode": Network(spec, design, FEATURES, 1.0, generator),
                "infer": MLP([2 * FEATURES, 128, actions], 1.0, generator),
                "predict": MLP([FEATURES + actions, 128, FEATURES], 1.0, generator),
            }
        )
        self.errors = Normalizer(1)
        self.optimizer = Adam(self.models, self.loss, settings)

    def reward(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        """The rollout with its bonuses, which is then learned from."""
        sensors = 1 + len(self._spec.encoded)  # a memory is no part of the world
        now, last = rollout.inputs[:sensors], rollout.last_inputs[:sensors]
        after = select_rows(tuple(map(torch.cat, zip(now, last, strict=True))), rollout.next)
        steps = now, after, one_hot_actions(self._head.actions(rollout.choices), self._spec)
        with torch.no_grad():
            errors = self._errors(*steps)[0]
            # Errors have no natural size, so a bonus is measured against all so far.
            self.errors.observe(errors[:, None])
            typical = (self.errors.variance + self.errors.mean.square()).sqrt().float()
            bonuses = self.settings.curiosity * errors / (typical + 1e-12)
        for _ in range(PASSES):
            for batch in minibatches(steps, self.settings.batch_size, self.generator):
                loss = self.optimizer.step(batch, self.settings.curiosity_lr)
        metrics |= {"curiosity": bonuses.mean().item(), "curiosity_loss": loss.item()}
        return dataclasses.replace(rollout, rewards=rollout.rewards + bonuses)

    def loss(self, now: Inputs, after: Inputs, actions: Tensor) -> Tensor:
        """Equation 7, less the policy's part."""
        forward, inverse = self._errors(now, after, actions)
        return (FORWARD_SHARE * forward + (1 - FORWARD_SHARE) * inverse).mean()

    def _errors(self, now: Inputs, after: Inputs, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Of the next features given the action (eq. 5), and of the action given both (eq. 3)."""
        models, spec = self.models, self._spec
        here, there = tanh(models["encode"](now)), tanh(models["encode"](after))
        # Only the inverse model shapes the features. The forward one would gain by erasing them.
        predicted = models["predict"](torch.cat([here.detach(), actions], 1))
        forward = 0.5 * (predicted - there.detach()).square().sum(1)
        widths = [spec.continuous, *spec.branches]
        values, *logits = models["infer"](torch.cat([here, there], 1)).split(widths, 1)
        true_values, *one_hots = actions.split(widths, 1)
        inverse = mse_loss(values, true_values, reduction="none").sum(1)
        for guess, truth in zip(logits, one_hots, strict=True):
            inverse = inverse - (truth * guess.log_softmax(1)).sum(1)
        return forward, inverse
