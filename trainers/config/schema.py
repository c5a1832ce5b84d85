"""`Config`, which holds every setting of a run, and how it is written as YAML."""

import copy
import dataclasses
import functools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import yaml

from .. import plugins
from ..contract import without_team
from ..setting_fields import Setting, fields
from ..settings import AUTO, Offline
from . import parameters
from .migrations import VERSION
from .parameters import CompletionCriteria, Lesson
from .run_settings import SELF_PLAY, RunSettings, SelfPlaySettings, UnitySettings
from .schedules import MARKER, Schedule
from .values import choices_of

OTHERS = "*"  # the name of the section for behaviors that have none of their own
T = TypeVar("T")


@dataclass(frozen=True)
class BehaviorConfig:
    """How one behavior learns."""

    algorithm: str
    settings: Any  # an instance of the algorithm's `Settings`
    frames: int | None = None  # after this many frames of its own, it acts but stops learning
    self_play: SelfPlaySettings | None = None
    demos: tuple[str, ...] = ()  # those of the run's files that its section names
    refusal: str | None = None  # the error to raise if it appears, from an unsupported section
    schedules: Mapping[str, Schedule] = dataclasses.field(default_factory=dict)  # by setting
    outputs: Mapping[str, int | None] = dataclasses.field(default_factory=dict)  # its own OUTPUTS

    def as_data(self) -> dict[str, Any]:
        self_play = (True, *dataclasses.astuple(self.self_play)) if self.self_play else (False,)
        return {
            "algorithm": self.algorithm,
            "frames": self.frames,
            **dict(zip(SELF_PLAY, self_play, strict=False)),
            **({"demos": list(self.demos)} if self.demos else {}),
            **({"refusal": self.refusal} if self.refusal else {}),
            **self.outputs,
            **_values(self.settings),
        }


@dataclass(frozen=True)
class Config:
    run: RunSettings
    settings: Any  # those of `run.algorithm`
    player: UnitySettings | None  # None outside Unity
    behaviors: Mapping[str, BehaviorConfig]  # those that have a section
    parameters: Mapping[str, tuple[Lesson, ...]]
    schedules: Mapping[str, Schedule] = dataclasses.field(default_factory=dict)  # of `settings`

    def behavior(self, behavior: str) -> BehaviorConfig:
        return listed(self.behaviors, behavior) or self._default_behavior

    def self_play(self, behavior: str) -> SelfPlaySettings | None:
        """These settings apply to all of a behavior's teams, which then share a policy."""
        return None if self.is_offline else self.behavior(without_team(behavior)).self_play

    def output(self, behavior: str, name: str) -> Any:
        """A behavior's value of one of the run's settings in `OUTPUTS`."""
        return self.behavior(behavior).outputs.get(name, getattr(self.run, name))

    def all_behaviors(self) -> list[BehaviorConfig]:
        """The configs of the behaviors that have a section, and the config of any other."""
        return [*{**self.behaviors, OTHERS: self.behavior(OTHERS)}.values()]

    def goals(self) -> list[CompletionCriteria]:
        return parameters.all_criteria(self.parameters)

    @property
    def has_self_play(self) -> bool:
        return any(map(self.self_play, [*self.behaviors, OTHERS]))

    @property
    def is_offline(self) -> bool:
        """Whether the run learns without taking steps in the environment."""
        return bool(self.settings.FAMILY == Offline.FAMILY)

    @functools.cached_property
    def _default_behavior(self) -> BehaviorConfig:
        self_play = SelfPlaySettings.of(vars(self.run))
        algorithm, settings = self.run.algorithm, self.settings
        return BehaviorConfig(algorithm, settings, self_play=self_play, schedules=self.schedules)

    def as_data(self) -> dict[str, Any]:
        data = {"version": VERSION, **_values(self.run, self.settings, self.player)}
        if self.behaviors:
            data["behaviors"] = {name: own.as_data() for name, own in self.behaviors.items()}
        if self.parameters:
            data["environment_parameters"] = parameters.as_data(self.parameters)
        return data

    def as_yaml(self) -> str:
        """Return a file that `--config-file` reads back, with each setting's help text."""
        known, lines = fields(RunSettings, UnitySettings, type(self.settings)), []
        for name, value in plugins.as_text(self.as_data()).items():
            if isinstance(value, dict) and name not in known:
                lines.append(yaml.safe_dump({name: value}, sort_keys=False))
            else:
                comment = _help(known[name]) if name in known else "Version of this file format"
                lines.append(f"{f'{name}: {_inline_yaml(value)}':<28}  # {comment}\n")
        return "".join(lines)


def names_for(behavior: str) -> tuple[str, str]:
    """Return the names that a file may use for a behavior: with its team, and without."""
    base, _, team = behavior.partition("?")
    return f"{base}?{team or 'team=0'}", base


def covers(name: str, behavior: str) -> bool:
    return name in names_for(behavior)


def listed(sections: Mapping[str, T], behavior: str) -> T | None:
    names = (*names_for(behavior), OTHERS)
    return next((sections[name] for name in names if name in sections), None)


def _values(*groups: Any) -> dict[str, Any]:
    pairs = [(name, getattr(one, name)) for one in groups if one for name in fields(type(one))]
    data = {name: list(value) if isinstance(value, tuple) else value for name, value in pairs}
    data |= {name: MARKER for one in groups for name in getattr(one, "scheduled", ())}
    data |= {name: AUTO for one in groups for name in getattr(one, "automatic", ())}
    return copy.deepcopy(data)


def _help(field: Setting) -> str:
    text, choices = " ".join(field.help.split()), " or ".join(choices_of(field))
    return f"{text}: {choices}" if choices else text


def _inline_yaml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_inline_yaml(key)}: {_inline_yaml(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline_yaml, value))}]"
    if isinstance(value, str):
        return yaml.safe_dump(value, default_style='"', width=math.inf).strip()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf")
    text = json.dumps(value)  # YAML would take 1e-05 for text
    return text if "." in text or not isinstance(value, float) else f"{value:.1e}"
