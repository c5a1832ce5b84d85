"""ML-Agents' `NetworkBody`, as the settings and weights of a `Network` that computes the same."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...networks.encoders.entities import JointAttention
from ...networks.encoders.images import CONVOLUTIONS
from ...networks.normalizer import Normalizer

Weights = dict[str, Tensor]
_BY_FILTERS = {layers[0][0] if layers else 0: name for name, layers in CONVOLUTIONS.items()}
_ONLY_LAYER = "seq_layers.0"  # of its `LinearEncoder`


def under(weights: Mapping[str, Tensor], prefix: str) -> Weights:
    """The weights of one part of a module."""
    start = f"{prefix}."
    return {key.removeprefix(start): weights[key] for key in weights if key.startswith(start)}


def as_part(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    return {f"{prefix}.{key}": value for key, value in weights.items()}


def numbered(weights: Mapping[str, Tensor], prefix: str) -> list[Weights]:
    """The parts of a list of modules that have weights, in order."""
    indices = {int(key.partition(".")[0]) for key in under(weights, prefix)}
    return [under(weights, f"{prefix}.{index}") for index in sorted(indices)]


def mlp(layers: list[Weights]) -> Weights:
    parts = (as_part(f"layers.{depth}", layer) for depth, layer in enumerate(layers))
    return {key: value for part in parts for key, value in part.items()}


class Body:
    """The encoders of the sensors, the hidden layers, and any LSTM."""

    def __init__(self, module: Mapping[str, Tensor]) -> None:
        """`module` is the state of an actor or a critic."""
        body = under(module, "network_body")
        self._encoder = under(body, "observation_encoder")
        self._sensors = [
            under(self._encoder, f"processors.{index}") for index in range(_sensor_count(module))
        ]
        self._vectors = [part for part in self._sensors if _form(part) == "flat"]
        self._images = [part for part in self._sensors if _form(part) == "image"]
        self._sets = [part for part in self._sensors if _form(part) == "entities"]
        self._own = under(self._encoder, f"x_self_encoder.{_ONLY_LAYER}")
        self.lstm = under(body, "lstm.lstm")
        self.layers = numbered(body, "_body_endoder.seq_layers")  # as ML-Agents spells it
        self.goal_width = 0
        if not self.layers:
            *plain, hyper = numbered(body, "_body_endoder.layers")
            *goal_layers, last = numbered(hyper, "hypernet")
            weights = as_part("goal_layers", mlp(goal_layers)) | as_part("to_weights", last)
            self.layers = [*plain, {"bias": hyper["bias"], **weights}]
            self.goal_width = goal_layers[0]["weight"].shape[1]
        self._units = len((first := self.layers[0])["bias"])
        inputs = first.get("weight", first.get("to_weights.bias", first["bias"])).numel()
        encoded = len(self._images) * self._units + JointAttention.width * bool(self._sets)
        self.vector_width = inputs // self._units - encoded

    def settings(self) -> dict[str, Any]:
        values = {
            "hidden": [self._units] * len(self.layers),
            "activation": "swish",
            "normalize": any(self._vectors),
            "observation_clip": 5.0,
            "entity_attention": "joint",
            "goal_conditioning": "hyper" if self.goal_width else "none",
        }
        if self._images:
            values["visual_encoder"] = _visual_encoder(self._images[0])
            values["visual_features"] = self._units
        if self.lstm:
            size = self.lstm["weight_hh_l0"].shape[1]
            values |= {"rnn": True, "cell": "lstm", "memory_size": size, "cell_bypass": False}
        return values

    def sensors(self) -> list[tuple[str, int | None]]:
        """Each one's form, and if the weights tell it, the size of its vector or of an entity."""
        return [(_form(part), self._size(part)) for part in self._sensors]

    def network(self, *last: Weights) -> Weights:
        """The weights of a `Network`, with any `last` layer after the hidden ones."""
        weights = as_part("mlp", mlp([*self.layers, *last]))
        encoders = [
            *map(_image_encoder, self._images),
            *([self._attention()] if self._sets else []),
        ]
        for index, encoder in enumerate(encoders):
            weights |= as_part(f"encoders.{index}", encoder)
        return weights

    def normalizer(self) -> Weights:
        """Its variance is a sum over steps. Ours gains a floor, which is taken off here."""
        normalizer = Normalizer(self.vector_width)
        if any(self._vectors):
            parts = [under(part, "normalizer") for part in self._vectors]
            normalizer.count.copy_(parts[0]["normalization_steps"])
            normalizer.mean.copy_(torch.cat([part["running_mean"] for part in parts]))
            variances = [part["running_variance"] / part["normalization_steps"] for part in parts]
            normalizer.variance.copy_(torch.cat(variances) - normalizer.floor())
        return dict(normalizer.state_dict())

    def _size(self, sensor: Weights) -> int | None:
        if _form(sensor) == "entities":
            columns = sensor[f"self_ent_encoder.{_ONLY_LAYER}.weight"].shape[1]
            return columns - JointAttention.width * bool(self._own)
        if "normalizer.running_mean" in sensor:
            return len(sensor["normalizer.running_mean"])
        return self.vector_width if not sensor and len(self._vectors) == 1 else None

    def _attention(self) -> Weights:
        """It embeds the agent's features and an entity side by side, and we add two embeddings."""
        weights, own = as_part("encode_own", self._own), JointAttention.width * bool(self._own)
        for index, sensor in enumerate(self._sets):
            layer = under(sensor, f"self_ent_encoder.{_ONLY_LAYER}")
            weights |= as_part(f"embed.{index}", layer | {"weight": layer["weight"][:, own:]})
            if own:
                part = {"weight": layer["weight"][:, :own], "bias": torch.zeros(own)}
                weights |= as_part(f"embed_own.{index}", part)
        for ours, theirs in {"query": "q", "key": "k", "value": "v", "projection": "out"}.items():
            weights |= as_part(ours, under(self._encoder, f"rsa.fc_{theirs}"))
        return weights


def _sensor_count(module: Mapping[str, Tensor]) -> int:
    """A vector that is not normalized has no weights, but torch lists every module's name."""
    names = [*module, *getattr(module, "_metadata", ())]
    pattern = re.compile(r"network_body\.observation_encoder\.processors\.([0-9]{1,3})\b")
    return 1 + max((int(found[1]) for found in map(pattern.match, names) if found), default=0)


def _form(sensor: Weights) -> str:
    if under(sensor, "self_ent_encoder"):
        return "entities"
    return "image" if under(sensor, "dense") else "flat"


def _visual_encoder(image: Weights) -> str:
    if under(image, "sequential"):
        return "resnet"
    return _BY_FILTERS[len(image.get("conv_layers.0.bias", ()))]


def _image_encoder(image: Weights) -> Weights:
    """The convolutions have the same places in ours. Then come an activation and a `Flatten`."""
    if (kind := _visual_encoder(image)) == "resnet":
        stack = under(image, "sequential")
        layers = {key.replace(".layers.", "."): value for key, value in stack.items()}
        return as_part("layers", layers | as_part("14", under(image, "dense")))
    dense = as_part(str(2 * len(CONVOLUTIONS[kind]) + 1), under(image, "dense.0"))
    return as_part("layers", under(image, "conv_layers") | dense)
