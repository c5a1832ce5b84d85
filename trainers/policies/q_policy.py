"""The policy of the value-based algorithms: the legal action that is worth the most."""

import dataclasses
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec, UserError
from ..networks.network import Network
from ..networks.noisy import NoisyLayers
from ..networks.recurrent import Recurrent
from ..settings import NetworkSettings, OffPolicy, structural, with_default
from .exploration import ExplorationPolicy


@dataclass(frozen=True)
class ValueBased(OffPolicy):
    hidden: tuple[int, ...] = with_default(OffPolicy, "hidden", (128, 128))
    batch_size: int = with_default(OffPolicy, "batch_size", 128)
    rollout: int = with_default(OffPolicy, "rollout", 4)
    updates_per_frame: float = with_default(OffPolicy, "updates_per_frame", 0.25)
    epsilon: float = with_default(OffPolicy, "epsilon", 0.03)
    epsilon_frames: int = with_default(OffPolicy, "epsilon_frames", 20_000)
    anneal: bool = with_default(OffPolicy, "anneal", True)
    max_grad_norm: float | None = with_default(OffPolicy, "max_grad_norm", 10.0)
    dueling: bool = structural(False, "Learn a state's value apart from its actions' advantages")
    noisy: bool = structural(False, "Also explore by learned noise in the last two layers")
    atoms: ClassVar[int] = 1  # numbers that describe an action's return


class Noise(NamedTuple):
    """Whatever is random in a pass through the network. Without it, the pass is the typical one."""

    weights: Tensor | None = None
    fractions: Tensor | None = None  # at which IQN asks for quantiles


CALM = Noise()


def with_features(
    spec: Spec, design: NetworkSettings, hidden: tuple[int, ...], generator: torch.Generator
) -> Network | Recurrent:
    """A network whose outputs are the last of these layers, before its activation."""
    kind = Recurrent if design.rnn else Network
    design = dataclasses.replace(design, hidden=hidden[:-1])
    return kind(spec, design, hidden[-1], math.sqrt(2), generator)


def of_choice(returns: Tensor, choices: Tensor) -> Tensor:
    """From returns [B, D, A, K], those of one index for each branch: [B, D, K]."""
    index = choices.long()[:, :, None, None].expand(-1, -1, 1, returns.shape[3])
    return returns.gather(2, index).squeeze(2)


class QPolicy(ExplorationPolicy):
    """`returns` are [B, D, A, K]: K atoms for each of the A choices of D branches.

    Each branch has values of its own, so they grow in number with the sum of the branches' sizes,
    and not their product (Tavakoli et al. 2018, arXiv 1711.08946).
    """

    is_random = False

    def __init__(self, spec: Spec, settings: ValueBased, generator: torch.Generator) -> None:
        if not settings.hidden:
            raise UserError("Q-networks need a hidden layer. Give hidden one, as in [64].")
        super().__init__(spec, settings, generator)
        self.atoms, self._dueling = settings.atoms, settings.dueling
        outputs = self.branches.count * (self.branches.most + settings.dueling) * self.atoms
        widths = [*settings.hidden[-2:], outputs]
        self.top = NoisyLayers(widths, settings.noisy, generator, settings.orthogonal)

    def returns(self, inputs: Inputs, noise: Noise = CALM) -> Tensor:
        return self.from_features(self.network(inputs), noise)

    def from_features(self, features: Tensor, noise: Noise = CALM) -> Tensor:
        return self.tabled(self.top(features.relu(), noise.weights))

    def tabled(self, outputs: Tensor) -> Tensor:
        """With `dueling`, Q = V + A - mean A (Wang et al. 2016, arXiv 1511.06581, eq. 9)."""
        branches, most = self.branches, self.branches.most
        outputs = outputs.reshape(-1, branches.count, most + self._dueling, self.atoms)
        if not self._dueling:
            return outputs
        advantages, value = outputs[:, :, :most], outputs[:, :, most:]
        shares = (branches.real / branches.real.sum(1, keepdim=True))[:, :, None]
        return value + advantages - (shares * advantages).sum(2, keepdim=True)

    def advantage_columns(self) -> Tensor:
        """With one atom, the outputs that rank the choices: no padding, and no state's value."""
        places = torch.arange(self.branches.count * (self.branches.most + self._dueling))
        table = places.view(self.branches.count, -1)[:, : self.branches.most]
        return table[self.branches.real.cpu().bool()]

    def values(self, returns: Tensor) -> Tensor:
        """Their means, [B, D, A]."""
        return returns.sum(3) / self.atoms

    def best(self, returns: Tensor, masks: Tensor | None) -> Tensor:
        return self.branches.legal(self.values(returns), masks).argmax(2)

    def noise(self, rows: int, generator: torch.Generator) -> Noise:
        """For so many rows, or 1 for all alike."""
        width = self.top.noise_width
        return Noise(self.normal(rows, width, generator=generator)) if width else CALM

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        features, memory = self.think(inputs)
        actions = self.best(self.from_features(features), masks).float()
        return torch.cat([actions, *memory], 1) if memory else actions, actions

    def try_out(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        return self.best(self.tried(outputs, generator), masks).float(), exploration_state

    def tried(self, features: Tensor, generator: torch.Generator) -> Tensor:
        """Returns, with other noise in the weights for each agent."""
        return self.from_features(features, Noise(self.noise(len(features), generator).weights))

    def _network(self, design: NetworkSettings, generator: torch.Generator) -> Network | Recurrent:
        return with_features(self.spec, design, design.hidden[:-1] or design.hidden, generator)
