"""The Q critics of the off-policy actor-critics."""

import dataclasses

import torch
from torch import Tensor, nn

from ..batches import Inputs, map_tensors
from ..contract import Spec
from ..networks.mlp import HIDDEN_GAIN
from ..networks.network import Network, hidden_layers
from ..networks.recurrent import feature_extractor
from ..policies.actor_critic import Action
from ..policies.exploration import ExplorationPolicy
from ..privileged import SensorView
from ..settings import OffPolicy

FEATURES = 64


class CriticEncoder(nn.Module):
    """The state as critics read it: the flat vector, or features if there is more to it.

    The sensors' encoders are the policy's, and only the critics train them (Yarats et al. 2021,
    arXiv 1910.01741). The recurrent cell is their own, and starts from the policy's stored state.
    Both read what the policy reads, and any `critic_only` sensors join their features.
    """

    def __init__(
        self, policy: ExplorationPolicy, settings: OffPolicy, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.network, self.width, self._is_recurrent = None, policy.spec.width, settings.rnn
        if policy.own_spec.encoded or settings.rnn:
            settings = dataclasses.replace(settings, network=None)
            self.network = feature_extractor(policy.spec, settings, (FEATURES,), generator)
            self.network.share_encoders(policy.network.encoders)
            self.width = FEATURES if settings.rnn else FEATURES + self.width
        self.privileged = None
        if policy.view and (settings.rnn or policy.spec.encoded != policy.own_spec.encoded):
            self.privileged = _PrivilegedEncoder(policy.spec, policy.view, settings, generator)
            self.width += self.privileged.width

    def features(self, inputs: Inputs) -> Tensor:
        assert self.network
        return nn.functional.layer_norm(self.network(inputs), (FEATURES,))

    def forward(self, inputs: Inputs) -> Tensor:
        state = self._state(inputs)
        return torch.cat([state, *self.privileged(inputs)], 1) if self.privileged else state

    def _state(self, inputs: Inputs) -> Tensor:
        if not self.network:
            return inputs.vector
        features = self.features(inputs).tanh()
        # A sequence's vector also has the rows of its burn-in, so it cannot be appended.
        return features if self._is_recurrent else torch.cat([inputs.vector, features], 1)


class _PrivilegedEncoder(nn.Module):
    """The `critic_only` sensors that are not in the state already, as parts [B, n] to append."""

    def __init__(
        self, spec: Spec, of_policy: SensorView, settings: OffPolicy, generator: torch.Generator
    ) -> None:
        super().__init__()
        self._view = SensorView(spec, [not keep for keep in of_policy.kept])
        spec, self.network = self._view.narrowed(spec), None
        self._gives_vector = settings.rnn and spec.width > 0
        if spec.encoded:
            encoder = settings.encoder if any(each.is_picture for each in spec.encoded) else None
            own = dataclasses.replace(
                settings.for_critics(), hidden=(), network=None, encoder=encoder
            )
            self.network = Network(spec, own, FEATURES, HIDDEN_GAIN, generator)
        self.width = spec.width * self._gives_vector + FEATURES * bool(spec.encoded)

    def forward(self, inputs: Inputs) -> list[Tensor]:
        own = self._view(inputs.without_memory())
        if (window := inputs.window) and inputs.memory is not None:
            burn_in = len(inputs.memory) * len(window.valid)
            own = map_tensors(lambda rows: rows[burn_in:].index_select(0, window.output_rows), own)
        parts = [own.vector] if self._gives_vector else []
        if self.network:
            parts.append(nn.functional.layer_norm(self.network(own), (FEATURES,)).tanh())
        return parts


class ActionCritics(nn.Module):
    """`count` separate estimates of Q(s, a), over one encoder.

    If reward signals have value heads of their own, each estimate is one for each head. A loss that
    takes the mean over rows then takes that over heads too, as in ML-Agents.
    """

    def __init__(
        self,
        policy: ExplorationPolicy,
        settings: OffPolicy,
        generator: torch.Generator,
        count: int,
        encoder: CriticEncoder | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder or CriticEncoder(policy, settings, generator)
        self._value_heads = heads = settings.value_heads
        sizes = self.encoder.width + policy.spec.continuous, heads * (1 + policy.branches.width)
        self.heads = nn.ModuleList(
            hidden_layers(settings.for_critics(), *sizes, 1.0, generator) for _ in range(count)
        )

    def forward(self, inputs: Inputs, action: Action, count: int | None = None) -> Tensor:
        """[critics, B] or [critics, value heads, B], from all of them or the first `count`."""
        x = torch.cat([self.encoder(inputs), action.values], 1)
        outputs = torch.stack([head(x) for head in [*self.heads][:count]])
        if self._value_heads > 1:
            outputs = outputs.unflatten(2, (self._value_heads, -1)).transpose(1, 2)
        if outputs.shape[-1] == 1:
            return outputs.squeeze(-1)
        return outputs[..., 0] + (outputs[..., 1:] * action.probs.flatten(1)).sum(-1)
