"""The policy: all that is needed to test, record or export what a run has learned."""

import copy
import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn

from ..batches import Inputs, action_range
from ..contract import Spec, UserError
from ..experience.buffer import BufferSpec
from ..networks.distributions.base import Distribution, columns
from ..networks.distributions.head import Head
from ..networks.normalizer import Normalizer
from ..networks.one_hot import one_hot
from ..networks.recurrent import Backbone, Recurrent, backbone
from ..privileged import policy_view
from ..setting_fields import narrowed
from ..settings import PolicySettings
from . import observed, spaces, wrappers
from .actor import Actor, SamplingActor, TorchActor
from .numpy_network import NumpyMLP, NumpyRecurrent

Observations = Mapping[str, Tensor]
Chosen = tuple[Tensor, Tensor]  # choices and actions
# Tiny output weights make the first policy the same in every state (Andrychowicz et al. 2020).
OUTPUT_GAIN = 0.01
_EXPORT_SETTINGS = ("package_version", "learned_on", "one_tag_grids")


class PolicyWriter(Protocol):
    """Writes a policy's files. Higher layers know the formats, and give each policy one."""

    def save(self, policy: "Policy", path: Path) -> None: ...
    def export(self, policy: "Policy", path: Path, **options: str | None) -> None: ...


class Policy(nn.Module):
    """Raw observations in, actions in the environment's units out.

    In between are *choices*: samples of the distribution, which are what algorithms learn from.
    A continuous choice is squashed into [-1, 1] and scaled to its bounds to become an action.
    """

    is_stochastic = True  # whether `choose` uses its noise
    is_off_policy = False
    has_attention = False
    provenance: PolicyWriter | None = None  # set by the run that trains it, or on loading

    def __init__(
        self, spec: Spec, settings: PolicySettings, generator: torch.Generator, network: Any = None
    ) -> None:
        """A subclass may give the `network`."""
        super().__init__()
        self.spec, self.head = spec, Head(spec, settings)
        # Without the algorithm's own settings, whose class may need a user's code to unpickle.
        self.settings = narrowed(settings, PolicySettings)
        self.normalizer = Normalizer(spec.width, settings.observation_clip)
        self.view = policy_view(spec, settings.critic_only)
        if network is None:
            network = backbone(spec, settings, self.head.widths.outputs, OUTPUT_GAIN, generator)
        self.network: Backbone = network
        log_std = torch.full((spec.continuous,), float(settings.log_std))
        self.log_std = nn.Parameter(log_std, self.head.learns_log_std)
        self.memory_width = settings.recurrent_width  # what an agent carries between its steps
        self._memory: Tensor | None = None  # of `act`
        self._random: np.random.Generator | None = None  # of `act`, made on first use
        self._modules_as_built = [*self.modules()][1:]

    def __init_subclass__(cls) -> None:
        """A subclass may compute anything, so it acts in torch unless it has its own `actor`."""
        if "actor" not in vars(cls):
            setattr(cls, "actor", Policy.torch_actor)  # noqa: B010

    @property
    def device(self) -> torch.device:
        return self.log_std.device

    @property
    def own_spec(self) -> Spec:
        """Its spec without the sensors that only critics read."""
        return self.view.narrowed(self.spec) if self.view else self.spec

    @property
    def state_width(self) -> int:
        """What an agent carries between its steps in training: its memory, and any more."""
        return self.memory_width

    def forward(
        self,
        observations: Observations,
        masks: Tensor | None,
        noise: Tensor,
        memory: Tensor | None = None,
    ) -> Chosen:
        """Choices and actions for a batch. Zero `noise` gives the deterministic ones.

        With a `memory`, the choices end with the new one.
        """
        choices, actions = self.choose(self.inputs(observations, memory), masks, noise)
        if not (n := self.spec.continuous):
            return choices, actions
        center, scale, low, high = (bound[:n] for bound in action_range(self.spec))
        values, indices = columns(actions, [n, len(self.spec.branches)])
        values = center + scale * values
        if len({*self.spec.low}) == len({*self.spec.high}) == 1:  # exports as one Clip
            values = values.clamp(low[0].item(), high[0].item())
        else:
            values = values.maximum(low).minimum(high)
        return choices, torch.cat([values, indices], 1) if self.spec.branches else values

    def spec_for(self, behavior: str, given: Spec) -> Spec:
        """The spec that must fit a behavior's `given` one, for this policy to play it."""
        return self.spec

    def inputs(self, observations: Observations, memory: Tensor | None = None) -> Inputs:
        vector = self.vector(observations)
        if self.normalizer.count:
            vector = self.normalizer(vector)
        sensors = zip(self.spec.observations.values(), observations.values(), strict=True)
        encoded = tuple(
            observed.brightened(sensor, sensor.as_images(values))
            for sensor, values in sensors
            if not sensor.is_flat
        )
        return Inputs(vector, encoded, memory)

    def vector(self, observations: Observations) -> Tensor:
        """The flat sensors, concatenated and not yet normalized: [B, width]."""
        sensors, parts = self.spec.observations.values(), []
        for sensor, values in zip(sensors, observations.values(), strict=True):
            if sensor.categories:
                values = one_hot(sensor, values)
            if sensor.width:
                values = values.float() if values.dtype == torch.uint8 else values
                parts.append(values.reshape(-1, sensor.width))
        rows = len(next(iter(observations.values())))
        return torch.cat(parts, 1) if parts else torch.empty(rows, 0, device=self.device)

    def distribution(self, inputs: Inputs, masks: Tensor | None) -> Distribution:
        return self.head.distribution(self.network(inputs), self.log_std, masks)

    def cloning_losses(self, inputs: Inputs, masks: Tensor | None, actions: Tensor) -> Tensor:
        """-log pi of an expert's actions, [B]."""
        return -self.distribution(inputs, masks).action_log_prob(actions)

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> Chosen:
        """As `forward`, but with the actions not yet scaled to their bounds."""
        if not self.memory_width:
            choices = self.distribution(inputs, masks).sample(noise)
            return choices, self.head.actions(choices)
        outputs, memory = self.network.step(inputs)
        choices = self.head.distribution(outputs, self.log_std, masks).sample(noise)
        return torch.cat([choices, *memory], 1), self.head.actions(choices)

    def explore(self, inputs: Inputs, masks: Tensor | None, random: np.random.Generator) -> Chosen:
        """As `choose`, in training. The choices are what is stored, and then the new state.

        `inputs.memory` is the agent's whole state, of `state_width` columns.
        """
        return self.choose(inputs, masks, self._noise(inputs, random))

    def attention(self, inputs: Inputs) -> Tensor:
        """Where in its first image it looks, [B, height, width], if it `has_attention`."""
        raise NotImplementedError

    def to_actions(self, choices: Tensor) -> Tensor:
        """From stored choices: continuous values in [-1, 1], then an index for each branch."""
        return self.head.actions(choices)

    def actor(self, random: np.random.Generator | None = None) -> Actor:
        """The fastest way to act. Without `random`, it takes the deterministic actions."""
        if not (self._has_plain_network() and self.head.is_plain):
            return self.torch_actor(random)
        network, random = self._numpy_network(), None if self.settings.greedy else random
        return SamplingActor(self.spec, network, self.log_std, lambda n: self.head.noise(n, random))

    def torch_actor(
        self, random: np.random.Generator | None = None, kind: type[TorchActor] = TorchActor
    ) -> Actor:
        def choose(sensors: Observations, masks: Tensor | None, state: Tensor | None) -> Chosen:
            inputs = self.inputs(sensors, state)
            if random:
                return self.explore(inputs, masks, random)
            return self.choose(inputs, masks, self._noise(inputs, None))

        return kind(self.spec, choose, self.device)

    def test_actor(self, random: np.random.Generator | None) -> Actor:
        """Acts as an exported model does: it samples with `random`, but never explores."""
        if not (random and self.is_stochastic):
            return self.actor()

        def choose(sensors: Observations, masks: Tensor | None, state: Tensor | None) -> Chosen:
            inputs = self.inputs(sensors, state)
            return self.choose(inputs, masks, self._noise(inputs, random))

        return TorchActor(self.spec, choose, self.device)

    def act(
        self,
        observation: Any,
        masks: Any = None,
        *,
        deterministic: bool = True,
        normalized: bool = False,
    ) -> Any:
        """The likeliest action for one observation or a batch, or else one that is sampled.

        Both are in the environment's own form. Several sensors come as a dict or a tuple.
        Those in `critic_only` may be left out.
        `masks` has a flag for every discrete choice, true where it is allowed.
        A recurrent policy keeps a state for each row from call to call, until `reset`.
        If it learned behind NormalizeObservation, this applies that, unless it is `normalized`.
        """
        for name, flag in (("deterministic", deterministic), ("normalized", normalized)):
            if not isinstance(flag, bool | np.bool_):
                raise UserError(f"{name} must be True or False, not {flag!r:.60}.")
        batch, single = spaces.to_batch(observation, self.own_spec)
        batch = spaces.completed(batch, self.spec) if self.view else batch
        batch = batch if normalized else wrappers.for_act(self.spec, batch)
        masks = spaces.given_masks(observation, self.spec) if masks is None else masks
        rows, width = len(next(iter(batch.values()))), self.memory_width
        allowed = None if masks is None else spaces.to_masks(masks, rows, self.spec)
        if width and self._memory is None:
            self._memory = torch.zeros(rows, width)
        if self._memory is not None and len(self._memory) != rows:
            raise UserError(
                f"The policy remembers {len(self._memory)} agents, not {rows}. Call reset()."
            )
        noise = torch.zeros(rows, self.head.widths.noise)
        if self.is_stochastic and not deterministic:
            self._random = self._random or np.random.default_rng(0)
            noise = torch.tensor(self.head.noise(rows, self._random))
        with torch.no_grad():
            choices, actions = self(batch, allowed, noise, self._memory)
        self._memory = choices[:, -width:] if width else None
        return spaces.to_action_space(actions.numpy(), self.spec, single)

    def reset(self, rows: Any = None, *, seed: int | None = None) -> None:
        """At an episode's end, clear the recurrent state of `act`: all of it, or these rows.

        `seed` restarts the generator that `act` samples with.
        """
        if not (seed is None or (isinstance(seed, Integral) and seed >= 0)):
            raise UserError(f"seed must be a whole number from 0, not {seed!r:.60}.")
        indices = None if rows is None else spaces.to_rows(rows)
        if indices is None or self._memory is None:
            self._memory = None
        else:
            try:
                self._memory.numpy()[indices] = 0
            except IndexError:
                count = len(self._memory)
                raise UserError(f"The policy has {count} rows, so not {rows!r:.60}.") from None
        if seed is not None:
            self._random = np.random.default_rng(seed)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a checkpoint with the present weights, to load, test, export or fine-tune."""
        if (file := _file_path(path, "save")).suffix.lower() == ".onnx":
            raise UserError("save writes a checkpoint, such as policy.pt. For ONNX, call export.")
        self._writer().save(self, file)
        return file

    def export(self, path: str | os.PathLike[str], **unity: str | None) -> Path:
        """Write an ONNX model. `unity` are the settings that --export takes for Unity's models."""
        for name, value in unity.items():
            if name not in _EXPORT_SETTINGS or not isinstance(value, str | None):
                names = ", ".join(_EXPORT_SETTINGS)
                raise UserError(f"export takes {names}, as text, and not {name}={value!r:.60}.")
        if (file := _file_path(path, "export")).suffix.lower() != ".onnx":
            raise UserError(f"export takes a file name that ends in .onnx, not '{file}'.")
        self._writer().export(self, file, **unity)
        return file

    def without_critic_only(self) -> "Policy":
        """A copy that takes only the sensors of its `own_spec`, or itself if those are all."""
        if not self.view:
            return self
        policy = copy.deepcopy(self)
        for module in policy.modules():
            if narrow := getattr(module, "narrow_to_view", None):
                narrow()
        return policy

    def narrow_to_view(self) -> None:
        """Drop what it has for other sensors. Each module that has a `view` has this method."""
        if view := self.view:
            self.spec, self.view, normalizer = self.own_spec, None, self.normalizer
            normalizer.mean = normalizer.mean[view.columns]
            normalizer.variance = normalizer.variance[view.columns]

    def buffer_spec(self) -> BufferSpec:
        length = self.settings.sequence_length if self.settings.rnn else None
        return BufferSpec(self.spec, self.head.widths.choices, self.memory_width, {}, length)

    def update_normalizer(self, observations: Observations) -> None:
        if self.settings.normalize_at == "after":
            self.network.update_normalizer(self.inputs(observations))
        elif self.settings.normalize:
            self.normalizer.update(self.vector(observations))

    def has_statistics(self) -> bool:
        """Whether a normalizer has seen any observation."""
        return bool(self.normalizer.count) or self.network.has_statistics()

    def schedule_exploration(self, frames: int) -> None:
        """Follow any schedule of exploration, once its buffer has had so many transitions."""

    def follow_schedules(self, settings: Any) -> None:
        """Renew its copies of any settings that schedules have changed."""

    def metrics(self) -> dict[str, Tensor]:
        """What to log about its exploration."""
        return {}

    def apply_fixed_std(self) -> None:
        """A fixed standard deviation is a setting, so it overrides the one of stored weights."""
        if self.settings.spread == "fixed" and self.settings.distribution != "beta":
            self.log_std.fill_(self.settings.log_std)

    def is_modified(self) -> bool:
        """Whether a user's algorithm has replaced or hooked any of its modules."""
        modules = [*self.modules()]
        return modules[1:] != self._modules_as_built or any(
            module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
            for module in modules
        )

    def _writer(self) -> PolicyWriter:
        if self.provenance is None:
            raise UserError("That policy has no run behind it. Use one from train or load.")
        return self.provenance

    def _is_plain_mlp(self) -> bool:
        return not (self.memory_width or self.settings.greedy) and self._has_plain_network()

    def _has_plain_network(self) -> bool:
        settings, sensors = self.settings, self.own_spec.observations.values()
        if settings.network or settings.normalize_at != "before":
            return False
        if settings.goal_conditioning == "hyper" and any(sensor.is_goal for sensor in sensors):
            return False
        is_flat = all(sensor.is_flat and not sensor.categories for sensor in sensors)
        return is_flat and not self.is_modified()

    def _numpy_network(self) -> NumpyMLP:
        activation = self.settings.hidden_activation
        if self.memory_width:
            network = cast(Recurrent, self.network)
            return NumpyRecurrent(self.normalizer, network, activation, self.settings.cell)
        return NumpyMLP(self.normalizer, self.view, self.network.parameters(), activation)

    def _noise(self, inputs: Inputs, random: np.random.Generator | None) -> Tensor:
        random = None if self.settings.greedy else random
        return torch.tensor(self.head.noise(len(inputs.vector), random)).to(self.device)


def _file_path(path: object, method: str) -> Path:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not (isinstance(text, str) and text.strip() and text.isprintable()):
        raise UserError(f"{method} takes the name of a file, not {path!r:.60}.")
    text = os.path.expanduser(text)  # noqa: PTH111 (pathlib's raises on an unknown user)
    if os.path.isdir(text) or text.endswith(("/", os.sep)):  # noqa: PTH112 (must not raise)
        raise UserError(f"{text} is a folder. Give {method} the name of a file.")
    return Path(text)


def on_cpu(policy: Policy) -> Policy:
    """The policy itself, or a copy if it is on a GPU."""
    return policy if policy.log_std.is_cpu else copy.deepcopy(policy).cpu()
