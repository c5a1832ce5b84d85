"""A policy made of options: sub-policies that run until they terminate (Sutton et al. 1999)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec
from ..networks.distributions.base import Distribution, columns
from ..networks.distributions.discrete import Categorical
from ..networks.distributions.head import Head
from ..networks.network import Network
from ..settings import OptionSettings
from .policy import OUTPUT_GAIN, Chosen, Policy


class OptionValues(Network):
    """Q(s, o), normalized. Options share a term, so one that seldom runs does not go stale."""

    def __init__(self, spec: Spec, settings: OptionSettings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, 1 + settings.options, 1.0, generator)
        self._count = settings.options

    def forward(self, inputs: Inputs) -> Tensor:
        """[B, options]."""
        shared, own = columns(super().forward(inputs), [1, self._count])
        return shared + own


def policy_values(spec: Spec, settings: OptionSettings, generator: torch.Generator) -> OptionValues:
    """With the critic's layers and the policy's observations."""
    own = replace(settings.for_critics(), critic_only=settings.critic_only)
    return OptionValues(spec, own, generator)


class OptionPolicy(Policy):
    """Its memory is the active option, one-hot, and a timer. A subclass gives `over_options`.

    An option starts with an exponentially distributed timer. Each step subtracts -log(1 - beta),
    so the option terminates there with probability beta, as if a coin were tossed. Without noise
    the timer starts at its mean, 1. A test's options then last about as long as they do in
    training, where a threshold on beta might never end them.
    """

    SCORES: ClassVar = 0  # outputs for each option that `over_options` reads
    READS_VALUES: ClassVar[bool] = False  # whether that needs `update_values`

    def __init__(self, spec: Spec, settings: OptionSettings, generator: torch.Generator) -> None:
        outputs = settings.options * (Head(spec, settings).widths.outputs + 1 + self.SCORES)
        network = Network(spec, settings, outputs, OUTPUT_GAIN, generator)
        super().__init__(spec, settings, generator, network)
        self.count, self.memory_width = settings.options, settings.options + 1

    def over_options(self, inputs: Inputs, outputs: Tensor) -> Categorical:
        """Which option starts, if one does."""
        raise NotImplementedError

    def update_values(self, values: OptionValues) -> None:
        """Take the critic's latest values, if options are chosen by them."""

    def active_option(self, inputs: Inputs) -> Tensor:
        """The option that each row arrives with, [B, options]. All 0 at an episode's start."""
        assert inputs.memory is not None
        return inputs.memory[:, : self.count]

    def termination(self, inputs: Inputs, outputs: Tensor) -> Tensor:
        """The probability beta that the active option ends, [B, 1]. It is 1 if there is none."""
        continues = 1 - self.split_outputs(outputs)[1].sigmoid()
        return 1 - (self.active_option(inputs) * continues).sum(1, keepdim=True)

    def intra_option(self, outputs: Tensor, option: Tensor, masks: Tensor | None) -> Distribution:
        """The policy of each row's one-hot `option`."""
        every = self.split_outputs(outputs)[0].reshape(-1, self.count, self.head.widths.outputs)
        own = (every * option.reshape(-1, self.count, 1)).sum(1)
        return self.head.distribution(own, self.log_std, masks)

    def choose(
        self, inputs: Inputs, masks: Tensor | None, noise: Tensor, gumbel: Tensor | None = None
    ) -> Chosen:
        """In training, `gumbel` noise [B, options + 1] samples the next option and its timer."""
        outputs, memory = self.network(inputs), inputs.memory
        assert memory is not None
        pick, length = columns(memory * 0 if gumbel is None else gumbel, [self.count, 1])
        picked = self.one_hot(self.over_options(inputs, outputs).sample(pick))
        # A tiny addend would not do: Unity's importer adds it to the 1, where it vanishes.
        spent = (1 - self.termination(inputs, outputs)).clamp(1e-30, 1).log()
        timer = memory[:, self.count :] + spent
        ends = (timer < 0).float()
        new, old = torch.cat([picked, (length * -1).exp()], 1), [self.active_option(inputs), timer]
        memory = ends * new + (1 - ends) * torch.cat(old, 1)
        choices = self.intra_option(outputs, memory[:, : self.count], masks).sample(noise)
        return torch.cat([choices, memory], 1), self.to_actions(choices)

    def explore(self, inputs: Inputs, masks: Tensor | None, random: np.random.Generator) -> Chosen:
        noise = self._noise(inputs, random)
        gumbel = random.gumbel(size=(len(noise), self.count + 1)).astype(np.float32)
        return self.choose(inputs, masks, noise, torch.tensor(gumbel).to(self.device))

    def split_outputs(self, outputs: Tensor) -> list[Tensor]:
        """For all options: their actions, their termination logits, and each of their `SCORES`."""
        widths = [self.head.widths.outputs, *[1] * (1 + self.SCORES)]
        return columns(outputs, [self.count * width for width in widths])

    def one_hot(self, indices: Tensor) -> Tensor:
        """Of indices [B, 1], with only the operators that Unity's own models use."""
        gaps = indices - torch.arange(self.count, dtype=torch.float32, device=indices.device)
        return (gaps * gaps < 0.5).float()
