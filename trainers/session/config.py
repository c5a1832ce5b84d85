"""Every setting of a run, merged from presets, files and flags."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from .. import algorithms, presets
from ..errors import UserError, unknown
from ..settings import TINY, setting
from .values import convert

VERSION = 1
STOPS = ("frames", "updates", "episodes", "seconds", "target_score")


@dataclass(frozen=True)
class Run:
    """The settings that belong to no algorithm."""

    algorithm: str = setting("ppo", "What learns")
    env: str = setting("walker", "Where it learns")
    scene: str | None = setting(None, "The Unity scene's name")
    copies: int = setting(16, "Copies of the environment", 1, 2**14)
    max_steps: int | None = setting(None, "Cut episodes short at this many steps", 1)
    seed: int = setting(0, "Seed of the weights and of exploration", 0, 2**31 - 1)
    env_seed: int | None = setting(None, "Seed of the environment, if not seed", 0, 2**31 - 1)
    frames: int | None = setting(1_000_000, "Stop after this many decisions", 1)
    updates: int | None = setting(None, "Stop after this many updates", 1)
    episodes: int | None = setting(None, "Stop after this many episodes", 1)
    seconds: float | None = setting(None, "Stop after training for this long", TINY)
    target_score: float | None = setting(None, "Stop at this mean of 100 returns", -math.inf)
    save_frequency: int | None = setting(None, "Updates between checkpoints, or else 3 minutes", 1)
    video_frequency: int | None = setting(None, "Updates between videos, or else 10 minutes", 1)
    video_seconds: float = setting(15.0, "Length of a video; 0 makes none", 0, 3600)
    info: str | None = setting(None, "A note to keep with the run")


class Layer(NamedTuple):
    """Settings from one source, flat or under an algorithm's name."""

    values: Mapping[str, Any]
    source: str = ""  # for error messages


@dataclass(frozen=True)
class Config:
    run: Run
    settings: Any  # the algorithm's own

    def as_data(self) -> dict[str, Any]:
        data = {**dataclasses.asdict(self.run), **dataclasses.asdict(self.settings)}
        lists = {name: list(value) for name, value in data.items() if isinstance(value, tuple)}
        return {"version": VERSION, **data, **lists}

    def as_yaml(self) -> str:
        """A file that `--config-file` reads back, with each setting's meaning."""
        fields, lines = _fields(type(self.settings)), []
        for name, value in self.as_data().items():
            if isinstance(value, str):
                text = yaml.safe_dump(value, default_style='"', width=math.inf).strip()
            else:
                text = json.dumps(value)
                text = text if "." in text or not isinstance(value, float) else f"{value:.1e}"
            meaning = fields[name].metadata["meaning"] if name in fields else "Of this format"
            lines.append(f"{f'{name}: {text}':<28}  # {meaning}\n")
        return "".join(lines)


def chosen(name: str, layers: Iterable[Layer]) -> str:
    """The strongest layer's algorithm or env, which must be known before the rest can be read."""
    field = _fields()[name]
    choice = field.default
    for layer in layers:
        for key, value in layer.values.items():
            if _spelling(key) == name:
                choice = convert(field, value, _label(name, layer))
    return str(choice)


def merge(env: str, kind: str, layers: Iterable[Layer]) -> Config:
    """Lay `layers`, weakest first, over the presets of the environment `env`."""
    layers = [*map(Layer, presets.matching(kind, env)), *layers]
    algorithm = algorithms.canonical(chosen("algorithm", layers))
    settings = algorithms.find(algorithm).Settings
    merged: dict[str, Any] = {}
    for layer in layers:
        values = _read(layer, algorithm, settings)
        if any(values.get(stop) is not None for stop in STOPS):
            merged |= dict.fromkeys(STOPS)  # a budget replaces the whole of a weaker one
        merged |= values
    merged |= {"algorithm": algorithm, "env": env}
    run = Run(**{name: merged.pop(name) for name in _fields() if name in merged})
    return Config(run, settings(**merged))


def _read(layer: Layer, algorithm: str, settings: type) -> dict[str, Any]:
    """One layer's values for `algorithm`, checked. Its section beats the layer's top level."""
    fields, older = _fields(settings), getattr(settings, "older_names", {})
    values: dict[str, Any] = {}
    section: dict[str, Any] = {}
    for key, value in layer.values.items():
        name = older.get(_spelling(key), _spelling(key))
        if name == "version":
            if str(value) != str(VERSION):
                raise UserError(
                    f"{_label(name, layer)} is {value}, and this troupe reads {VERSION}. "
                    "Upgrade troupe."
                )
        elif name not in fields and (isinstance(value, dict) or name in algorithms.CLASSES):
            if not isinstance(value, dict | None):
                raise UserError(f"{_label(key, layer)} must have its settings indented under it.")
            if algorithms.canonical(key) == algorithm:
                section |= _read(Layer(value or {}, layer.source), algorithm, settings)
        elif name not in fields:
            hint = f"`--print-config -a {algorithm}` lists them all."
            where = f" in {layer.source}" if layer.source else ""
            raise unknown(f"{algorithm} setting{where}:", key, fields, hint)
        elif name in values:
            raise UserError(f"{_label(name, layer)} is given twice. Keep one.")
        else:
            values[name] = convert(fields[name], value, _label(key, layer))
    return values | section


def _fields(*settings: type) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for kind in (Run, *settings) for field in dataclasses.fields(kind)}


def _spelling(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _label(key: str, layer: Layer) -> str:
    return f"{key} in {layer.source}" if layer.source else key
