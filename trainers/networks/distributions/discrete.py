"""Distributions over discrete actions. Their noise is standard Gumbel, one for each choice."""

import math
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from .base import FORBIDDEN, Distribution, columns


class Categorical(Distribution):
    """One index among the allowed columns of logits [B, n]."""

    def __init__(self, logits: Tensor, allowed: Tensor | None = None) -> None:
        if allowed is not None:
            logits = logits + (1 - allowed.float()) * FORBIDDEN
        self.parameters = (logits,)
        self.log_probs = logits.log_softmax(1)

    def sample(self, noise: Tensor) -> Tensor:
        return (self.parameters[0] + noise).argmax(1, keepdim=True).float()

    def log_prob(self, choices: Tensor) -> Tensor:
        return self.action_log_prob(choices)

    def action_log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(1, actions.long()).squeeze(1)

    def mean_action(self) -> Tensor:
        return self.log_probs.exp()

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(1)

    def kl(self, other: Self) -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(1)


class GumbelSoftmax(Categorical):
    """A soft one-hot vector, whose draws have a gradient (Jang et al., arXiv 1611.01144).

    A choice is that vector's log [B, n] (Maddison et al., arXiv 1611.00712, appendix C.3). Its
    largest entry is the action, which is exactly categorical. Entropy and KL are the action's.
    """

    def __init__(self, logits: Tensor, allowed: Tensor | None, temperature: float) -> None:
        super().__init__(logits, allowed)
        self.temperature = temperature

    def sample(self, noise: Tensor) -> Tensor:
        return ((self.parameters[0] + noise) / self.temperature).log_softmax(1)

    def log_prob(self, choices: Tensor) -> Tensor:
        allowed = self.log_probs > FORBIDDEN / 2
        count, scores = allowed.sum(1).float(), self.log_probs - self.temperature * choices
        total = scores.masked_fill(~allowed, FORBIDDEN).logsumexp(1)
        constant = count.lgamma() + (count - 1) * math.log(self.temperature)
        return constant + scores.masked_fill(~allowed, 0).sum(1) - count * total

    def detach(self) -> Self:
        return type(self)(self.parameters[0].detach(), None, self.temperature)


class Bernoulli(Distribution):
    """Independent switches with logits [B, n]. `allowed` [B, 2n] has each one's off, then on."""

    def __init__(self, logits: Tensor, allowed: Tensor | None = None) -> None:
        if allowed is not None:
            pairs = allowed.float().reshape(-1, int(logits.shape[1]), 2)
            logits = logits + (pairs[:, :, :1] - pairs[:, :, 1:]).sum(2) * FORBIDDEN
        self.parameters = (self.logits,) = (logits,)

    def sample(self, noise: Tensor) -> Tensor:
        off, on = columns(noise, [int(self.logits.shape[1])] * 2)
        return (off < self.logits + on).float()

    def log_prob(self, choices: Tensor) -> Tensor:
        return self.log_prob_terms(choices).sum(1)

    def log_prob_terms(self, choices: Tensor) -> Tensor:
        return logsigmoid((2 * choices - 1) * self.logits)

    def entropy(self) -> Tensor:
        return self._cross_entropy(self).sum(1)

    def kl(self, other: Self) -> Tensor:
        return (self._cross_entropy(other) - self._cross_entropy(self)).sum(1)

    def mean_action(self) -> Tensor:
        return torch.stack([-self.logits, self.logits], 2).sigmoid().flatten(1)

    def _cross_entropy(self, other: Self) -> Tensor:
        on, off = torch.sigmoid(self.logits), torch.sigmoid(-self.logits)
        return -(on * logsigmoid(other.logits) + off * logsigmoid(-other.logits))
