"""The feed-forward network: encoders for the sensors, and then hidden layers."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..batches import Inputs
from ..contract import Spec, UserError
from ..privileged import policy_view
from ..settings import NetworkSettings
from .custom import CustomModule
from .encoders.entities import EntityAttention, JointAttention
from .encoders.images import Convolutions
from .hypernetwork import GoalConditionedMLP, Spans, select_columns
from .mlp import HIDDEN_GAIN, MLP
from .normalizer import Normalizer


def hidden_layers(
    settings: NetworkSettings,
    inputs: int,
    outputs: int,
    gain: float,
    generator: torch.Generator,
    goal: Spans = (),
) -> nn.Module:
    """The inputs in `goal` condition the last layer that an activation follows."""
    if settings.network:
        return CustomModule(settings.network, (inputs,), generator, outputs)
    widths, activation = [inputs, *settings.hidden, outputs], settings.hidden_activation
    arguments = widths, gain, generator, settings.orthogonal, activation
    depth = len(settings.hidden) - (gain != HIDDEN_GAIN)
    if goal and settings.goal_conditioning == "hyper" and depth >= 0:
        return GoalConditionedMLP(*arguments, goal=goal, depth=depth)
    return MLP(*arguments)


class Network(nn.Module):
    """With `reads_memory`, a recurrent policy's state is one more input. It has none of its own.

    It is given every sensor, and leaves out those that its settings have as `critic_only`.
    """

    def __init__(
        self,
        spec: Spec,
        settings: NetworkSettings,
        outputs: int,
        gain: float,
        generator: torch.Generator,
        reads_memory: bool = False,
    ) -> None:
        super().__init__()
        if settings.encoder and not any(sensor.is_picture for sensor in spec.encoded):
            raise UserError("encoder is for images, and the task has none. Set network instead.")
        self.view = policy_view(spec, settings.critic_only)
        spec = self.view.narrowed(spec) if self.view else spec
        is_joint = settings.entity_attention == "joint"
        self._joint = [is_joint and sensor.form == "entities" for sensor in spec.encoded]
        encoders: list[Convolutions | EntityAttention] = [
            EntityAttention(sensor, spec.width, generator, settings.orthogonal)
            if sensor.form == "entities"
            else Convolutions(sensor, settings, generator)
            for sensor, joint in zip(spec.encoded, self._joint, strict=True)
            if not joint
        ]
        width = spec.width + sum(encoder.width for encoder in encoders)
        self.encoders = nn.ModuleList(encoders)
        separate = (encoder.width for encoder in encoders)
        spans = _spans(spec, [0 if joint else next(separate) for joint in self._joint])
        # As in ML-Agents, so that its weights fit whatever the sensors' sizes.
        self._order = None
        if settings.visual_encoder and spans != sorted(spans):
            self._order = [(start, stop) for start, stop in spans if start < stop]
            spans = [*itertools.pairwise([0, *itertools.accumulate(b - a for a, b in spans)])]
        pairs = zip(spec.observations.values(), spans, strict=True)
        goal = [(start, stop) for sensor, (start, stop) in pairs if sensor.is_goal and start < stop]
        if sets := [*itertools.compress(spec.encoded, self._joint)]:
            self.encoders.append(JointAttention(sets, width, generator, settings.orthogonal))
            width += JointAttention.width
        self.normalizer = None
        if settings.normalize and settings.normalize_at == "after":
            self.normalizer = Normalizer(width, settings.observation_clip)
        self._reads_memory = reads_memory and settings.rnn
        width += settings.recurrent_width * self._reads_memory
        self.mlp = hidden_layers(settings, width, outputs, gain, generator, goal)

    def forward(self, inputs: Inputs) -> Tensor:
        features = self._features(inputs)
        if self.normalizer:
            features = self.normalizer(features)
        if self._reads_memory and inputs.memory is not None:
            features = torch.cat([features, inputs.memory], 1)
        outputs: Tensor = self.mlp(features)
        return outputs

    def step(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and the new recurrent state, of which it has none."""
        return self(inputs), []

    def narrow_to_view(self) -> None:
        self.view = None

    def without_encoders(self) -> nn.Module:
        return self.mlp

    def share_encoders(self, encoders: nn.ModuleList) -> None:
        self.encoders = encoders

    @torch.no_grad()
    def update_normalizer(self, inputs: Inputs) -> None:
        """Update the statistics of the encoders' features, if those are normalized."""
        if self.normalizer:
            self.normalizer.update(self._features(inputs))

    def has_statistics(self) -> bool:
        return bool(self.normalizer and self.normalizer.count)

    def _features(self, inputs: Inputs) -> Tensor:
        inputs = self.view(inputs) if self.view else inputs
        vector, sensors = inputs.vector, zip(inputs.sensors, self._joint, strict=True)
        separate = zip([each for each, joint in sensors if not joint], self.encoders, strict=False)
        features = _appended(vector, [encoder(values, vector) for values, encoder in separate])
        if self._order:
            features = select_columns(features, self._order)
        if sets := [*itertools.compress(inputs.sensors, self._joint)]:
            features = _appended(features, [self.encoders[-1](sets, features)])
        return features


def _appended(vector: Tensor, parts: list[Tensor]) -> Tensor:
    return torch.cat([vector, *parts] if vector.shape[1] else parts, 1) if parts else vector


def _spans(spec: Spec, encoded_widths: Sequence[int]) -> list[tuple[int, int]]:
    """Each sensor's columns, where the flat sensors come before the others' features."""
    flat_widths = [sensor.width for sensor in spec.observations.values() if sensor.is_flat]
    spans = [*itertools.pairwise([0, *itertools.accumulate([*flat_widths, *encoded_widths])])]
    flat, encoded = iter(spans), iter(spans[len(flat_widths) :])
    return [next(flat if sensor.is_flat else encoded) for sensor in spec.observations.values()]
