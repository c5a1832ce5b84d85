"""The policy of the value-based algorithms: the allowed action with the highest Q-value."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec, UserError
from ..networks.mlp import ACTIVATIONS
from ..networks.noisy import NoisyLayers
from ..networks.recurrent import Backbone, feature_extractor
from ..settings import ValueBased
from .actor import Actor, EpsilonGreedyActor
from .exploration import ExplorationPolicy
from .numpy_network import NumpyMLP


class Noise(NamedTuple):
    """Whatever is random in a forward pass. Without it, the pass is deterministic."""

    weights: Tensor | None = None
    fractions: Tensor | None = None  # at which IQN evaluates quantiles


NO_NOISE = Noise()


def gather_choices(returns: Tensor, choices: Tensor) -> Tensor:
    """From returns [B, D, A, K], those of one index for each branch: [B, D, K]."""
    index = choices.long()[:, :, None, None].expand(-1, -1, 1, returns.shape[3])
    return returns.gather(2, index).squeeze(2)


class QPolicy(ExplorationPolicy):
    """`returns` are [B, D, A, K]: K atoms for each of the A choices of D branches.

    Each branch has Q-values of its own, so their number grows with the sum of the branches' sizes,
    and not their product (Tavakoli et al. 2018, arXiv 1711.08946).
    """

    is_stochastic = False

    def __init__(self, spec: Spec, settings: ValueBased, generator: torch.Generator) -> None:
        if not (hidden := settings.hidden):
            raise UserError("Q-networks need a hidden layer. Give hidden one, as in [64].")
        features = self.make_network(spec, settings, hidden[:-1] or hidden, generator)
        super().__init__(spec, settings, generator, features)
        self.atoms, self._dueling = settings.atoms, settings.dueling
        outputs = self.branches.count * (self.branches.max_size + settings.dueling) * self.atoms
        widths = [*hidden[-2:], outputs]
        self.output_layers = NoisyLayers(
            widths, settings.noisy, generator, settings.orthogonal, settings.hidden_activation
        )
        self._modules_as_built += self.output_layers.modules()

    @staticmethod
    def make_network(
        spec: Spec, settings: ValueBased, hidden: tuple[int, ...], generator: torch.Generator
    ) -> Backbone:
        return feature_extractor(spec, settings, hidden, generator)

    def returns(self, inputs: Inputs, noise: Noise = NO_NOISE) -> Tensor:
        return self.from_features(self.network(inputs), noise)

    def from_features(self, features: Tensor, noise: Noise = NO_NOISE) -> Tensor:
        return self.from_outputs(self.output_layers(self.activated(features), noise.weights))

    def activated(self, features: Tensor) -> Tensor:
        return ACTIVATIONS[self.settings.hidden_activation](features)

    def from_outputs(self, outputs: Tensor) -> Tensor:
        """With `dueling`, Q = V + A - mean A (Wang et al. 2016, arXiv 1511.06581, eq. 9)."""
        branches, max_size = self.branches, self.branches.max_size
        outputs = outputs.reshape(-1, branches.count, max_size + self._dueling, self.atoms)
        if not self._dueling:
            return outputs
        advantages, value = outputs[:, :, :max_size], outputs[:, :, max_size:]
        uniform = (branches.valid / branches.valid.sum(1, keepdim=True))[:, :, None]
        return value + advantages - (uniform * advantages).sum(2, keepdim=True)

    def values(self, returns: Tensor) -> Tensor:
        """The Q-values, [B, D, A]."""
        return returns.sum(3) / self.atoms

    def greedy(self, returns: Tensor, masks: Tensor | None) -> Tensor:
        return self.branches.masked(self.values(returns), masks).argmax(2)

    def noise(self, rows: int, generator: torch.Generator) -> Noise:
        """For so many rows, or 1 for all alike."""
        width = self.output_layers.noise_width
        return Noise(self.normal(rows, width, generator=generator)) if width else NO_NOISE

    def noisy_returns(self, features: Tensor, generator: torch.Generator) -> Tensor:
        """With different noise in the weights for each agent."""
        return self.from_features(features, Noise(self.noise(len(features), generator).weights))

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        features, memory = self.network.step(inputs)
        actions = self.greedy(self.from_features(features), masks).float()
        return torch.cat([actions, *memory], 1) if memory else actions, actions

    def exploratory_actions(
        self, outputs: Tensor, masks: Tensor | None, state: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        return self.greedy(self.noisy_returns(outputs, generator), masks).float(), state

    def actor(self, random: np.random.Generator | None = None) -> Actor:
        if not self._is_plain_mlp() or self.atoms > 1 or self.output_layers.noise_width:
            return self.torch_actor(random)
        # The advantages rank the choices: all outputs but the padding and the state's value.
        branches = self.branches
        outputs = np.arange(branches.count * (branches.max_size + self._dueling))
        table = outputs.reshape(branches.count, -1)[:, : branches.max_size]
        columns = table[branches.valid.cpu().numpy() > 0]
        layers = [*self.network.parameters(), *self.output_layers.parameters()]
        mlp = NumpyMLP(self.normalizer, self.view, layers, self.settings.hidden_activation)
        return EpsilonGreedyActor(self.spec, mlp, columns, self.epsilon, random)
