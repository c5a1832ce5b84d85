"""A policy made of options: ways of acting that each go on until they end (Sutton et al. 1999)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec
from ..networks.distributions.base import Distribution, columns
from ..networks.distributions.discrete import Categorical
from ..networks.network import Network
from ..settings import NetworkSettings, OnPolicy, structural
from .policy import Policy


@dataclass(frozen=True)
class WithOptions(OnPolicy):
    options: int = structural(4, "Ways of acting that the policy switches between", 1, 256)

    rnn: ClassVar = False  # type: ignore[misc]
    # Demonstrations do not say which option was running.
    cloning: ClassVar = 0.0  # type: ignore[misc]
    cloning_frames: ClassVar = 0  # type: ignore[misc]

    @property
    def memory_width(self) -> int:
        """The running option, one-hot, and what is left of its fuse."""
        return self.options + 1


class OptionValues(Network):
    """Q(s, o), standardized. Options share a term, so one that seldom runs does not go stale."""

    def __init__(self, spec: Spec, settings: WithOptions, generator: torch.Generator) -> None:
        super().__init__(spec, settings, 1 + settings.options, 1.0, generator)
        self._count = settings.options

    def each(self, inputs: Inputs) -> Tensor:
        """[B, options]."""
        shared, own = columns(super().forward(inputs), [1, self._count])
        return shared + own

    def forward(self, inputs: Inputs) -> Tensor:
        """[B, 1], for the one-hot options that `inputs` end with."""
        return (self.each(inputs) * inputs[-1]).sum(1, keepdim=True)


class OptionPolicy(Policy):
    """Its memory is the running option. A subclass gives the policy over options.

    An option starts with a fuse of exponential length. Each step burns -log(1 - beta) of it, so the
    option ends there with chance beta, just as if a coin were tossed. Without noise the fuse has
    its mean length, 1. A test's options then last about as long as they do in training, where a
    threshold on beta might never end them.
    """

    scores: ClassVar = 0  # outputs for each option that `over_options` reads

    def __init__(self, spec: Spec, settings: WithOptions, generator: torch.Generator) -> None:
        self.count = settings.options
        super().__init__(spec, settings, generator)
        self.settings = settings  # which knows the memory's width

    def over_options(self, inputs: Inputs, outputs: Tensor) -> Categorical:
        """Which option starts, if one does."""
        raise NotImplementedError

    def follow(self, values: OptionValues) -> None:
        """Take note of the critic's latest values, if options are chosen by them."""

    def held(self, inputs: Inputs) -> Tensor:
        """The option that each row arrives with, [B, options]. All 0 at an episode's start."""
        return inputs[-2][:, : self.count]

    def ending(self, inputs: Inputs, outputs: Tensor) -> Tensor:
        """The chance beta that the held option ends, [B, 1]. It is 1 where none is held."""
        return 1 - (self.held(inputs) * (1 - self.parts(outputs)[1].sigmoid())).sum(1, keepdim=True)

    def within(self, outputs: Tensor, running: Tensor, masks: Tensor | None) -> Distribution:
        """The intra-option policy of each row's one-hot `running` option."""
        every = self.parts(outputs)[0].reshape(-1, self.count, self.head.widths.outputs)
        own = (every * running.reshape(-1, self.count, 1)).sum(1)
        return self.head.distribution(own, self.log_std, masks)

    def choose(
        self, inputs: Inputs, masks: Tensor | None, noise: Tensor, gumbel: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """In training, `gumbel` noise [B, options + 1] draws the next option and its fuse."""
        outputs, memory = self.network(inputs), inputs[-2]
        pick, length = columns(memory * 0 if gumbel is None else gumbel, [self.count, 1])
        picked = self.one_hot(self.over_options(inputs, outputs).sample(pick))
        # A tiny addend would not do: Unity's importer adds it to the 1, where it vanishes.
        fuse = memory[:, self.count :] + (1 - self.ending(inputs, outputs)).clamp(1e-30, 1).log()
        ends = (fuse < 0).float()
        new, old = torch.cat([picked, (length * -1).exp()], 1), [self.held(inputs), fuse]
        memory = ends * new + (1 - ends) * torch.cat(old, 1)
        choices = self.within(outputs, memory[:, : self.count], masks).sample(noise)
        return torch.cat([choices, memory], 1), self.head.actions(choices)

    def parts(self, outputs: Tensor) -> list[Tensor]:
        """Those for every option's actions, then its logit of ending, then each of its `scores`."""
        widths = [self.head.widths.outputs, *[1] * (1 + self.scores)]
        return columns(outputs, [self.count * it for it in widths])

    def one_hot(self, indices: Tensor) -> Tensor:
        """Of indices [B, 1], with only the operators that Unity's own models use."""
        gaps = indices - torch.arange(self.count, dtype=torch.float32, device=indices.device)
        return (gaps * gaps < 0.5).float()

    def _network(self, design: NetworkSettings, generator: torch.Generator) -> Network:
        outputs = self.count * (self.head.widths.outputs + 1 + self.scores)
        return Network(self.spec, design, outputs, 0.01, generator)
