"""State-action learned embeddings (SALE), and the actor and critics that read them (section 4)."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from ...batches import Inputs
from ...contract import Spec, UserError
from ...networks.mlp import MLP, linear
from ...networks.network import Network
from ...policies.actor_critic import DeterministicPolicy
from .settings import TD7Settings


def unit_mean_size(x: Tensor) -> Tensor:
    """AvgL1Norm, which keeps an embedding from growing or collapsing."""
    return x / x.abs().mean(1, keepdim=True).clamp_min(1e-8)


def _elu_layers(settings: TD7Settings, widths: list[int], generator: torch.Generator) -> MLP:
    return MLP(widths, 1.0, generator, settings.orthogonal, settings.activation or "elu")


class Embeddings(nn.Module):
    """z_s = f(s), and z_sa = g(z_s, a), which predicts the next state's z_s."""

    def __init__(self, spec: Spec, settings: TD7Settings, generator: torch.Generator) -> None:
        super().__init__()
        size, own = settings.embedding_size, replace(settings, usual_activation="elu")
        self.f = Network(spec, own, size, 1.0, generator)
        self.g = _elu_layers(settings, [size + spec.continuous, *settings.hidden, size], generator)

    def of_state(self, inputs: Inputs) -> Tensor:
        return unit_mean_size(self.f(inputs))

    def of_action(self, state_embedding: Tensor, actions: Tensor) -> Tensor:
        embedding: Tensor = self.g(torch.cat([state_embedding, actions], 1))
        return embedding


class EmbeddingActor(nn.Module):
    """The actions before their tanh, from the observations and z_s."""

    def __init__(self, spec: Spec, settings: TD7Settings, generator: torch.Generator) -> None:
        super().__init__()
        size = settings.embedding_size
        self.first = Network(spec, replace(settings, hidden=()), size, 1.0, generator)
        widths = [2 * size, *settings.hidden, spec.continuous]
        self.mlp = MLP(widths, 1.0, generator, settings.orthogonal, settings.hidden_activation)

    def forward(self, inputs: Inputs, state_embedding: Tensor) -> Tensor:
        features = unit_mean_size(self.first(inputs))
        outputs: Tensor = self.mlp(torch.cat([features, state_embedding], 1))
        return outputs


class EmbeddingCritics(nn.Module):
    """Twin estimates of Q(s, a), [2, B], from the observations, the actions and both embeddings."""

    value_range: Tensor  # the lowest and the highest target so far

    def __init__(self, spec: Spec, settings: TD7Settings, generator: torch.Generator) -> None:
        super().__init__()
        size, inputs = settings.embedding_size, spec.width + spec.continuous
        widths = [3 * size, *settings.for_critics().hidden, 1]
        self.firsts = nn.ModuleList(
            linear(inputs, size, 1.0, generator, settings.orthogonal) for _ in range(2)
        )
        self.heads = nn.ModuleList(_elu_layers(settings, widths, generator) for _ in range(2))
        self.register_buffer("value_range", torch.zeros(2))

    def forward(self, inputs: Inputs, actions: Tensor, *embeddings: Tensor) -> Tensor:
        x, twins = torch.cat([inputs.vector, actions], 1), zip(self.firsts, self.heads, strict=True)
        values = [head(torch.cat([unit_mean_size(f(x)), *embeddings], 1)) for f, head in twins]
        return torch.stack(values).squeeze(2)


class ActorSnapshot(nn.Module):
    """Takes the place of a `Network`: a copy of an actor, with the f that it learned on."""

    def __init__(self, spec: Spec, settings: TD7Settings, generator: torch.Generator) -> None:
        super().__init__()
        self.f = Embeddings(spec, settings, generator).f
        self.actor = EmbeddingActor(spec, settings, generator)

    def forward(self, inputs: Inputs) -> Tensor:
        outputs: Tensor = self.actor(inputs, unit_mean_size(self.f(inputs)))
        return outputs

    def step(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        return self(inputs), []

    def has_statistics(self) -> bool:
        return False

    @torch.no_grad()
    def copy_from(self, f: nn.Module, actor: nn.Module) -> None:
        torch._foreach_copy_([*self.parameters()], [*f.parameters(), *actor.parameters()])


class CheckpointedPolicy(DeterministicPolicy):
    """It explores with its `network`. Tests and exports get its `checkpoint`."""

    def __init__(self, spec: Spec, settings: TD7Settings, generator: torch.Generator) -> None:
        if spec.encoded:
            raise UserError("td7 reads vectors, and not images or sets. Choose -a xqc or -a td3.")
        super().__init__(spec, settings, generator, ActorSnapshot(spec, settings, generator))
        self.checkpoint = copy.deepcopy(self.network)
        self._modules_as_built += self.checkpoint.modules()

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.checkpoint(inputs).tanh()
        return actions, actions
