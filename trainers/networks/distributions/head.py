"""From a network's outputs to a distribution, and from its choices to actions."""

import numpy as np
import torch
from torch import Tensor

from ...contract import Spec, UserError
from ...settings import PolicySettings
from .base import Distribution, Joint, Widths, columns
from .continuous import Beta, Normal, TanhNormal
from .discrete import Bernoulli, Categorical, GumbelSoftmax

MIN_LOG_STD = -12.0  # if it depends on the state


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
        self.normal_width = n * (Beta.NOISE_WIDTH if is_beta else 1)  # the other noise is Gumbel
        self._parts = [Widths(outputs, self.normal_width, n, n)] if n else []
        self._parts += [Widths(size, size, size if self._soft else 1, 1) for size in self._branches]
        self._parts += [Widths(k, 2 * k, k, k)] if k else []
        self.widths = Widths(*(sum(part[i] for part in self._parts) for i in range(4)))
        self.learns_log_std = not is_beta and settings.spread != "fixed"
        # Whether the outputs are only the means of a Gaussian, and logits.
        usual = (settings.distribution, settings.discrete) == ("normal", "categorical")
        self.is_plain = usual and not k and settings.spread != "state"

    def noise(self, rows: int, random: np.random.Generator | None) -> np.ndarray:
        """What a distribution's `sample` takes. Without `random`, zeros."""
        if random is None:
            return np.zeros((rows, self.widths.noise), np.float32)
        normal = random.standard_normal((rows, self.normal_width), np.float32)
        if self.normal_width == self.widths.noise:
            return normal
        gumbel = random.gumbel(size=(rows, self.widths.noise - self.normal_width))
        return np.concatenate([normal, gumbel], axis=1, dtype=np.float32)

    def distribution(self, outputs: Tensor, log_std: Tensor, masks: Tensor | None) -> Distribution:
        slices = columns(outputs, [part.outputs for part in self._parts])
        parts: list[Distribution] = []
        if self._continuous:
            parts.append(self._continuous_part(slices.pop(0), log_std))
        widths = [*self._branches, 2 * self._switches] if self._switches else self._branches
        allowed = [None] * len(widths) if masks is None else columns(masks, widths)
        for index, (logits, mask) in enumerate(zip(slices, allowed, strict=True)):
            if index == len(self._branches):
                parts.append(Bernoulli(logits, mask))
            elif self._soft:
                parts.append(GumbelSoftmax(logits, mask, self._settings.gumbel_temperature))
            else:
                parts.append(Categorical(logits, mask))
        return Joint(parts, self._parts) if len(parts) > 1 else parts[0]

    def actions(self, choices: Tensor) -> Tensor:
        """Continuous values, with their bounds at -1 and 1, then an index for each branch."""
        kind = self._settings.distribution
        if kind == "normal" and not self._soft:
            return choices
        slices = columns(choices, [part.choices for part in self._parts])
        first = 1 if self._continuous else 0  # the first branch's part
        if first and kind != "normal":
            slices[0] = 2 * (slices[0] if kind == "beta" else (2 * slices[0]).sigmoid()) - 1
        for index in range(first, first + len(self._branches)) if self._soft else ():
            slices[index] = slices[index].argmax(1, keepdim=True).float()
        return torch.cat(slices, 1) if len(slices) > 1 else slices[0]

    def _continuous_part(self, outputs: Tensor, log_std: Tensor) -> Distribution:
        settings, halves = self._settings, [self._continuous] * 2
        if settings.distribution == "beta":
            # Beta(a, a), stretched over [-1, 1], has a variance of 1 / (2a + 1). Keep a above 1.1.
            initial = ((((log_std * -2).exp() - 1) / 2 - 1.1).relu() + 0.1).log()
            shapes = (1 + (half + initial).clamp(-20, 9).exp() for half in columns(outputs, halves))
            return Beta(*shapes)
        if settings.spread == "state":
            outputs, change = columns(outputs, halves)
            log_std = (log_std + change).clamp(MIN_LOG_STD, settings.max_log_std)
        return (TanhNormal if settings.distribution == "tanh_normal" else Normal)(outputs, log_std)
