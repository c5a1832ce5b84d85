"""Every setting of a run, and how it is written down."""

import copy
import dataclasses
import functools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import yaml

from ..contract import without_team
from ..setting_fields import Setting, fields
from ..settings import Offline
from . import parameters
from .parameters import Goal, Lesson
from .parse import choices_of
from .run_settings import SELF_PLAY, Player, Run, SelfPlay

VERSION = 6
OTHERS = "*"  # the name of the section for behaviors that have none of their own
T = TypeVar("T")


@dataclass(frozen=True)
class BehaviorConfig:
    """How one behavior learns."""

    algorithm: str
    settings: Any  # the algorithm's own
    frames: int | None = None  # after so many of its own, it only acts
    self_play: SelfPlay | None = None
    demos: tuple[str, ...] = ()  # its own among the run's, if it names any
    refusal: str | None = None  # why it cannot learn as a trainer file asks, should it appear

    def as_data(self) -> dict[str, Any]:
        own = dataclasses.astuple(self.self_play) if self.self_play else ()
        return {
            "algorithm": self.algorithm,
            "frames": self.frames,
            **dict(zip(SELF_PLAY, (bool(own), *own), strict=False)),
            **({"demos": list(self.demos)} if self.demos else {}),
            **({"refusal": self.refusal} if self.refusal else {}),
            **_values(self.settings),
        }


@dataclass(frozen=True)
class Config:
    run: Run
    settings: Any  # of `run.algorithm`
    player: Player | None  # for Unity
    behaviors: Mapping[str, BehaviorConfig]  # those that a file names
    parameters: Mapping[str, tuple[Lesson, ...]]

    def behavior(self, behavior: str) -> BehaviorConfig:
        return listed(self.behaviors, behavior) or self._unnamed

    def self_play(self, behavior: str) -> SelfPlay | None:
        """It holds for all of a behavior's teams, which then share a brain."""
        return None if self.is_offline else self.behavior(without_team(behavior)).self_play

    def all_behaviors(self) -> list[BehaviorConfig]:
        """Those that it names, and that of any other behavior."""
        return [*self.behaviors.values(), *[self.behavior(OTHERS)] * (OTHERS not in self.behaviors)]

    def goals(self) -> list[Goal]:
        return [it.goal for lessons in self.parameters.values() for it in lessons if it.goal]

    @property
    def has_self_play(self) -> bool:
        return any(map(self.self_play, [*self.behaviors, OTHERS]))

    @property
    def is_offline(self) -> bool:
        """Whether it learns with no step in the environment."""
        return isinstance(self.settings, Offline)

    @functools.cached_property
    def _unnamed(self) -> BehaviorConfig:
        return BehaviorConfig(
            self.run.algorithm, self.settings, self_play=SelfPlay.of(vars(self.run))
        )

    def as_data(self) -> dict[str, Any]:
        data = {"version": VERSION, **_values(self.run, self.settings, self.player)}
        if self.behaviors:
            data["behaviors"] = {name: it.as_data() for name, it in self.behaviors.items()}
        if self.parameters:
            data["environment_parameters"] = parameters.as_data(self.parameters)
        return data

    def as_yaml(self) -> str:
        """A file that `--config-file` reads back, with each setting's meaning."""
        known, lines = fields(Run, Player, type(self.settings)), []
        for name, value in self.as_data().items():
            if isinstance(value, dict) and name not in known:
                lines.append(yaml.dump({name: value}, Dumper=_NoAliases, sort_keys=False))
            else:
                meaning = _meaning(known[name]) if name in known else "Of this format"
                lines.append(f"{f'{name}: {_spelt(value)}':<28}  # {meaning}\n")
        return "".join(lines)


def names_for(behavior: str) -> tuple[str, str]:
    """What a file may call it: with its team, or else as the behavior on every team."""
    base, _, team = behavior.partition("?")
    return f"{base}?{team or 'team=0'}", base


def covers(name: str, behavior: str) -> bool:
    return name in names_for(behavior)


def listed(sections: Mapping[str, T], behavior: str) -> T | None:
    return next((sections[it] for it in (*names_for(behavior), OTHERS) if it in sections), None)


def _values(*groups: Any) -> dict[str, Any]:
    pairs = [
        (name, copy.deepcopy(getattr(it, name))) for it in groups if it for name in fields(type(it))
    ]
    return {name: list(value) if isinstance(value, tuple) else value for name, value in pairs}


def _meaning(field: Setting) -> str:
    choices = " or ".join(choices_of(field))
    meaning = " ".join(field.help.split())
    return f"{meaning}: {choices}" if choices else meaning


def _spelt(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_spelt(key)}: {_spelt(it)}' for key, it in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_spelt, value))}]"
    if isinstance(value, str):
        return yaml.safe_dump(value, default_style='"', width=math.inf).strip()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf")
    text = json.dumps(value)  # YAML would take 1e-05 for text
    return text if "." in text or not isinstance(value, float) else f"{value:.1e}"


class _NoAliases(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True
