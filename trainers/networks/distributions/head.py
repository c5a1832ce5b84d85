"""From a network's outputs to a distribution, and from its choices to actions."""

import numpy as np
import torch
from torch import Tensor

from ...contract import Spec, UserError
from ...settings import PolicySettings
from .base import Distribution, Joint, Widths, columns
from .continuous import Beta, Normal, TanhNormal
from .discrete import Bernoulli, Categorical, GumbelSoftmax

LOG_STD_RANGE = -12.0, 4.0  # where it depends on the state


class Head:
    """Its parts are the continuous actions, each branch, and the switches, in that order."""

    def __init__(self, spec: Spec, settings: PolicySettings) -> None:
        if settings.distribution != "normal" and not spec.is_bounded:
            raise UserError(
                f"A {settings.distribution} distribution needs actions with bounds, and these have "
                "none. Give the action space some, or leave distribution at normal."
            )
        self._settings = settings
        self._continuous, self._switches = n, k = spec.continuous, spec.switches
        self._branches = spec.branches[: len(spec.branches) - k]
        self._soft = settings.discrete == "gumbel_softmax"
        is_beta = settings.distribution == "beta"
        outputs = 2 * n if is_beta or settings.spread == "state" else n
        self.normals = n * (Beta.NOISE if is_beta else 1)  # the rest of the noise is Gumbel
        self._parts = [
            *[Widths(outputs, self.normals, n)] * bool(n),
            *(Widths(size, size, size if self._soft else 1) for size in self._branches),
            *[Widths(k, 2 * k, k)] * bool(k),
        ]
        self.widths = Widths(*(sum(part[i] for part in self._parts) for i in range(3)))
        self.learns_log_std = not is_beta and settings.spread != "fixed"
        # Whether the outputs are only the means of a Gaussian, and logits.
        usual = (settings.distribution, settings.discrete) == ("normal", "categorical")
        self.is_plain = usual and not k and settings.spread != "state"

    def noise(self, rows: int, random: np.random.Generator | None) -> np.ndarray:
        """What a distribution's `sample` takes. Without `random`, zeros."""
        if random is None:
            return np.zeros((rows, self.widths.noise), np.float32)
        normal = random.standard_normal((rows, self.normals), np.float32)
        if self.normals == self.widths.noise:
            return normal
        gumbel = random.gumbel(size=(rows, self.widths.noise - self.normals))
        return np.concatenate([normal, gumbel], axis=1, dtype=np.float32)

    def distribution(self, outputs: Tensor, log_std: Tensor, masks: Tensor | None) -> Distribution:
        shares = columns(outputs, [it.outputs for it in self._parts])
        parts: list[Distribution] = []
        if self._continuous:
            parts.append(self._over_values(shares.pop(0), log_std))
        widths = [*self._branches, *[2 * self._switches] * bool(self._switches)]
        allowed = [None] * len(widths) if masks is None else columns(masks, widths)
        for index, (logits, masked) in enumerate(zip(shares, allowed, strict=True)):
            if index == len(self._branches):
                parts.append(Bernoulli(logits, masked))
            elif self._soft:
                parts.append(GumbelSoftmax(logits, masked, self._settings.gumbel_temperature))
            else:
                parts.append(Categorical(logits, masked))
        return Joint(parts, self._parts) if len(parts) > 1 else parts[0]

    def actions(self, choices: Tensor) -> Tensor:
        """Continuous values, with their bounds at -1 and 1, then an index for each branch."""
        kind = self._settings.distribution
        if kind == "normal" and not self._soft:
            return choices
        shares = columns(choices, [it.choices for it in self._parts])
        first = int(bool(self._continuous))
        if first and kind != "normal":
            shares[0] = 2 * (shares[0] if kind == "beta" else (2 * shares[0]).sigmoid()) - 1
        for index in range(first, first + len(self._branches)) if self._soft else ():
            shares[index] = shares[index].argmax(1, keepdim=True).float()
        return torch.cat(shares, 1) if len(shares) > 1 else shares[0]

    def _over_values(self, outputs: Tensor, log_std: Tensor) -> Distribution:
        settings, halves = self._settings, [self._continuous] * 2
        if settings.distribution == "beta":
            # Beta(a, a), stretched over [-1, 1], has a variance of 1 / (2a + 1). Keep a above 1.1.
            first = ((((log_std * -2).exp() - 1) / 2 - 1.1).relu() + 0.1).log()
            return Beta(*(1 + (it + first).clamp(-20, 9).exp() for it in columns(outputs, halves)))
        if settings.spread == "state":
            outputs, change = columns(outputs, halves)
            log_std = (log_std + change).clamp(*LOG_STD_RANGE)
        return (TanhNormal if settings.distribution == "tanh_normal" else Normal)(outputs, log_std)
