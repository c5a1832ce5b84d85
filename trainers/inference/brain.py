"""A Unity brain as a policy: it is fed as ML-Agents' `ModelRunner` feeds it in the game."""

import collections
from collections.abc import Mapping
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from .. import unity
from ..contract import Sensor, Spec, UserError, warn
from ..policies.actor import Actor, Array, Chosen, best_allowed
from ..policies.policy import Observations, Policy
from ..settings import PolicySettings
from .brain_file import MASKS, MEMORY, BrainFile, Shape
from .session import BrainSession


class OnnxBrain(Policy):
    """It can act, but has no weights to train or to store."""

    def __init__(self, file: BrainFile) -> None:
        sensors = {name: _sensor(shape) for name, shape in file.observations.items()}
        spec = Spec(sensors, (-1.0,) * file.continuous, (1.0,) * file.continuous, file.branches)
        super().__init__(spec, PolicySettings(), torch.Generator(), nn.Identity())
        self.file, self.memory_width = file, file.memory_width
        BrainSession(file, np.random.default_rng(0))  # to fail before Unity is awaited
        self._actors: dict[np.random.Generator | None, Actor] = {}  # of `act`

    def spec_for(self, behavior: str, given: Spec) -> Spec:
        """A brain records only sizes, so it reads any sensors that have those."""
        file = self.file
        branches = given.branches if file.version > 2 else (sum(given.branches),)
        pairs = (
            ("observations", _listed(_input_shapes(file, given)), _listed(file.observations)),
            ("continuous actions", given.continuous, file.continuous),
            ("discrete branches", [*filter(None, branches)], [*file.branches]),
        )
        differences = [f"its {what} are {its}, not {own}" for what, its, own in pairs if its != own]
        if differences:
            raise UserError(
                f"{file.path} does not fit '{behavior}': {'; '.join(differences)}. Choose the "
                "scene that it was trained in. If that has several behaviors, give --load a "
                "folder with a <Behavior Name>.onnx for each."
            )
        _warn_of_other_layout(file, given)
        return given

    def actor(self, random: np.random.Generator | None = None) -> Actor:
        return _BrainActor(self.file, self.spec, None if self.settings.greedy else random)

    def test_actor(self, random: np.random.Generator | None) -> Actor:
        return self.actor(random)

    def forward(
        self,
        observations: Observations,
        masks: Tensor | None,
        noise: Tensor,
        memory: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The graph draws its own noise, so `noise` says only whether to sample."""
        if self.file.version == 2 and self.spec.branches:
            raise UserError(
                f"{self.file.path} is too old to record the sizes of its branches, so it can act "
                "only in a scene. Use evaluate."
            )
        random = self._random if noise.any() else None
        if random not in self._actors:
            self._actors = {key: actor for key, actor in self._actors.items() if key is None}
            self._actors[random] = self.actor(random)
        arrays = {name: values.numpy() for name, values in observations.items()}
        optional = [None if values is None else values.numpy() for values in (masks, memory)]
        choices, actions = self._actors[random](arrays, *optional)
        return torch.from_numpy(choices), torch.from_numpy(actions)

    def _writer(self) -> NoReturn:
        raise UserError(f"A brain cannot be saved or exported again. Copy {self.file.path}.")


class _BrainActor(Actor):
    def __init__(self, file: BrainFile, spec: Spec, random: np.random.Generator | None) -> None:
        super().__init__(spec)
        self._is_scaled = False  # the graph's actions are in the environment's units
        self._file, self._random, self._session = file, random, BrainSession(file, random)
        self._sources = _sources(file, spec)
        self._scrambled = {name for name in self._sources if file.unscrambles(name)}

    def _choose(self, sensors: list[Array], masks: Array | None, memory: Array | None) -> Chosen:
        file, branches, rows = self._file, self._spec.branches, len(sensors[0])
        inputs = self._inputs(sensors)
        if MASKS in file.inputs:
            inputs[MASKS] = np.ones((rows, sum(branches))) if masks is None else masks
        if memory is not None:
            inputs[MEMORY] = memory.reshape(rows, *file.inputs[MEMORY])
        outputs = self._session(inputs)
        self._require_valid(outputs)
        if file.version == 2 and branches:  # it gives log-probabilities, and the game samples
            scores = outputs["discrete"]
            noise = self._random.gumbel(size=scores.shape) if self._random else 0
            outputs["discrete"] = best_allowed(scores + noise, masks, branches)
        choices = np.concatenate([*outputs.values()], 1)
        return choices, choices[:, : self._spec.action_width]

    def _inputs(self, arrays: list[Array]) -> dict[str, Array]:
        rows, fed = len(arrays[0]), []
        for sensor, values in zip(self._spec.observations.values(), arrays, strict=True):
            if sensor.is_picture:  # every package gives [C, H, W], from 0 to 1
                values = np.moveaxis(sensor.as_images(values), -1, 1) / sensor.full_scale
            fed.append(values.reshape(rows, *_fed_shape(sensor)))
        inputs = {
            name: np.concatenate([fed[index] for index in indices], 1)
            for name, indices in self._sources.items()
        }
        for name in self._scrambled:  # Barracuda fills a table by rows, and reads it by columns
            _, height, width = inputs[name].shape
            inputs[name] = inputs[name].reshape(rows, width, height).swapaxes(1, 2)
        return inputs

    def _require_valid(self, outputs: Mapping[str, Array]) -> None:
        file, branches = self._file, self._spec.branches
        discrete = len(branches) if file.version > 2 else sum(branches)
        widths = {"continuous": file.continuous, "discrete": discrete, "memory": file.memory_width}
        for kind, values in outputs.items():
            is_valid = values.shape[1] == widths[kind] and not np.isnan(values).any()
            if is_valid and kind == "discrete" and file.version > 2:
                is_valid = bool(((values >= 0) & (values < branches)).all())
            if not is_valid:
                raise UserError(
                    f"The {kind} output of {file.path} is NaN, or does not have its declared "
                    "size. Use an earlier brain of that run."
                )


def _sensor(shape: Shape) -> Sensor:
    if len(shape) != 3:
        return Sensor(shape)
    return Sensor((*shape[1:], shape[0]), form="grid", channels_first=True)


def _fed_shape(sensor: Sensor) -> Shape:
    if not sensor.is_picture:
        return sensor.shape or (1,)
    height, width, channels = sensor.image_shape
    return channels, height, width


def _sources(file: BrainFile, spec: Spec) -> dict[str, list[int]]:
    """The indices of the sensors that make up each input."""
    sources: dict[str, list[int]] = collections.defaultdict(list)
    pictures = 0
    for index, (own_name, sensor) in enumerate(spec.observations.items()):
        name, shape = f"obs_{index}", _fed_shape(sensor)
        if spec.observations.keys() == file.observations.keys():
            name = own_name
        elif file.version == 2 and len(shape) == 1:
            name = "vector_observation"
        elif file.version == 2 and len(shape) == 3:
            name, pictures = f"visual_observation_{pictures}", pictures + 1
        if all(shape) or name in file.inputs:  # an exporter may drop an empty input
            sources[name].append(index)
    return sources


def _input_shapes(file: BrainFile, spec: Spec) -> dict[str, Shape]:
    shapes = [*map(_fed_shape, spec.observations.values())]
    return {
        name: (sum(shapes[index][0] for index in indices), *shapes[indices[0]][1:])
        for name, indices in _sources(file, spec).items()
    }


def _listed(shapes: Mapping[str, Shape]) -> str:
    return " + ".join(f"{name} {[*shapes[name]]}" for name in sorted(shapes))


def _warn_of_other_layout(file: BrainFile, spec: Spec) -> None:
    if not (version := spec.player_version):
        return
    for name, shape in file.observations.items():
        is_table = Sensor(shape).is_table
        if is_table and file.unscrambles(name) != unity.runs_on_barracuda(version):
            written_for = "2.x" if file.unscrambles(name) else "3.0 and later"
            warn(
                f"{file.path} reads {name} as com.unity.ml-agents {written_for} lays it out, and "
                f"gets it so here. In a game on {version} it would get it scrambled, and do worse."
            )
