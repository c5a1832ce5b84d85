"""Checkpoint files: tensors and plain data, which load without running any code."""

import dataclasses
import hashlib
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .. import plugins
from ..config.schema import listed
from ..contract import Spec, UserError, warn
from ..errors import unknown
from ..policies.policy import Policy
from . import migrations, state, storage
from .policies import rebuild, require_same

T = TypeVar("T")


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    behaviors: dict[str, dict[str, Any]]  # each has a "spec" and a learner's "state"
    run: dict[str, Any]  # the loop's own state
    # Experience and open episodes, or the name of the file beside this one that has them.
    in_flight: dict[str, Any] | str | None = None
    written_here: bool = False  # whether it was read from the machine and folder that wrote it
    # The file from elsewhere that its config came from. A copy is then no more trusted than that.
    foreign: Path | None = None

    @property
    def by_section(self) -> bool:
        """Whether it was put together from `init_path`s, so that no policy serves other names."""
        return bool(self.run.get("by_section"))

    def write(self, *paths: Path) -> None:
        data = {name: getattr(self, name) for name in ("config", "behaviors", "run", "in_flight")}
        data["config"] = plugins.as_text(self.config)
        for path in paths:
            origin = None if self.foreign else _origin(path)
            storage.write(path, {"version": migrations.VERSION, "origin": origin, **data})

    def with_experience_in(self, path: Path) -> "Checkpoint":
        """Write what is `in_flight` there. The result only names that file."""
        storage.write(path, {"version": migrations.VERSION, "in_flight": self.in_flight})
        return dataclasses.replace(self, in_flight=path.name)

    @classmethod
    def read(cls, path: Path, experience: bool = False) -> "Checkpoint":
        """With `experience`, the file that it names is read too."""
        with storage.reading(path):
            data = migrations.upgraded(
                _read(path), lambda name: _read_experience(path, name) if experience else None
            )
            parts = dict(data["config"]), data["behaviors"], data["run"], data["in_flight"]
            checkpoint = cls(*parts, written_here=data["origin"] == _origin(path))
            checkpoint._validate()
        return checkpoint

    def _validate(self) -> None:
        """Raise on a file that lacks the parts of a checkpoint, before any of them is used."""
        if not isinstance(self.config["env"], str):
            raise TypeError
        for behavior, saved in self.behaviors.items():
            Spec.from_data(saved["spec"])
            has_weights = isinstance(saved["state"]["algorithm"]["policy"], dict)
            if not (has_weights and isinstance(self.settings(behavior)["algorithm"], str)):
                raise TypeError

    def settings(self, behavior: str) -> dict[str, Any]:
        """The settings that one of its behaviors was trained with."""
        section = listed(self.config.get("behaviors", {}), behavior) or {}
        return {**self.config, **section}

    def with_code(self, names: Mapping[str, str]) -> "Checkpoint":
        """A copy with `names` in place of the users' files that it was trained with."""

        def renamed(section: Mapping[str, Any]) -> dict[str, Any]:
            keys = [key for key in names if plugins.names_code(section.get(key))]
            for key in keys:
                require_same(key, names[key], section)
            return {**section, **{key: plugins.canonical(names[key]) for key in keys}}

        config = renamed(self.config)
        if sections := config.get("behaviors"):
            config["behaviors"] = {name: renamed(section) for name, section in sections.items()}
        return dataclasses.replace(self, config=config)

    def policies(self) -> dict[str, Policy]:
        policies = {}
        for name, saved in self.behaviors.items():
            if not saved["spec"]["observations"]:
                raise UserError(
                    f"mlagents-learn did not store the sizes of the sensors of {name}, so its "
                    "policy needs the scene. Train on from it there, or test it with -i, to which "
                    "you may add --export."
                )
            policies[name] = rebuild(Spec.from_data(saved["spec"]), self.settings(name))
            state.restore(policies[name], saved["state"]["algorithm"]["policy"], "policy")
        return policies


def for_behavior(policies: Mapping[str, T], behavior: str) -> T:
    """The one of that name. A single one serves any behavior, as environments name them freely."""
    if behavior in policies:
        return policies[behavior]
    if len(policies) == 1:
        return next(iter(policies.values()))
    raise unknown("behavior", behavior, policies, f"There are policies for {', '.join(policies)}.")


def _read_experience(checkpoint: Path, name: str) -> dict[str, Any] | None:
    if not os.path.lexists(path := checkpoint.with_name(Path(name).name)):
        warn("%s is gone, so experience is gathered anew.", path)
        return None
    try:
        return _read(path, lazy=True)
    except storage.CorruptCheckpoint:
        raise UserError(
            f"{path} is damaged. Put a good copy there, or delete it to gather experience anew."
        ) from None


def _read(path: Path, lazy: bool = False) -> dict[str, Any]:
    with storage.reading(path):
        data = dict(storage.read(path, lazy))
        migrations.require_known(data, path)
    return data


def _origin(path: Path) -> str:
    """A hash of the machine and the folder, so that a shared file does not reveal them."""
    return hashlib.sha256(ascii((platform.node(), str(path.resolve().parent))).encode()).hexdigest()
