"""The settings that a command takes from a stored run, a checkpoint or a recording."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from ..checkpoint.format import Checkpoint
from ..checkpoint.policies import structural_settings
from ..checkpoint.run_folder import RunFolder
from ..config import demos, yaml_file
from ..config.merge import Layer, chosen
from ..config.parse import spelling
from ..config.run_settings import TWEAKS, UNITY, Player
from ..contract import Source, UserError
from ..setting_fields import fields
from .flags import Flags

# Settings that go with weights, though they may be changed.
_BRAIN = ("log_std", "normalize", "observation_clip", "gumbel_temperature")
_SIGHT = ("frame_stack", "resize", "grayscale", "action_repeat")


def of_the_run(folder: RunFolder, start: Checkpoint | None) -> Layer:
    """The settings to resume with. The user may have edited the file."""
    if start and not folder.config.exists():
        stored = Layer(start.config, str(folder.checkpoint()))
    else:
        stored = Layer(yaml_file.read(folder.config), str(folder.config))
    if any(spelling(key) == "keep_checkpoints" for key in stored.values):
        return stored
    # Format 1 kept every checkpoint, and its owner may count on them.
    return stored._replace(values={**stored.values, "keep_checkpoints": None})


def of_the_checkpoint(
    flags: Flags, path: Path | None, start: Checkpoint | None, is_own: bool
) -> Layer:
    """The settings that a test or a new run takes from it."""
    if not start:
        return Layer({})
    kept = ["env", "scene", "player_args", *TWEAKS]
    if flags.tests:  # meet what training met
        kept += ["max_steps", "copies", "seed", "env_seed", "timeout", "environment_parameters"]
        kept += fields(Player)
    elif is_own and start.config.get("demos"):
        kept += ["demos", "demo_episodes", "late_actions", "recorded_on"]
    values = {name: start.config[name] for name in kept if name in start.config}
    return Layer(values | _brains(start), str(path))


def moved(stored: Layer, start: Checkpoint, source: Source) -> Layer:
    """What still holds in an environment of another name."""
    if is_same_task(source.name, before := start.config["env"]):
        return stored
    kept = ["seed", *_SIGHT] if source.kind in ("gymnasium", "mujoco") else ["seed"]
    if source.kind in UNITY:  # as when the editor tests what a build trained
        kept += ["environment_parameters"]
    for name in ("env_kwargs", "player_args"):
        if stored.get(name):
            notice = "Leaving out the %s, which were for %s."
            logging.getLogger("troupe").warning(notice, name, before)
    values = {name: stored.values[name] for name in kept if name in stored.values}
    return Layer({**_brains(start), **values}, stored.source)


def of_the_demos(given: list[Layer], read: demos.Read) -> Layer:
    """How the first file's environment was made."""
    names, named = chosen("demos", given), any(layer.get("env") for layer in given)
    if not names or (named and not os.path.isfile(names[0])):  # noqa: PTH113 (it must not raise)
        return Layer({})
    shown = read(names[0], chosen("late_actions", given))
    if isinstance(shown.task.get("env"), str):
        return Layer({it: shown.task[it] for it in demos.TASK if it in shown.task}, shown.source)
    if not named:
        raise UserError(f"{shown.source} does not say where it was recorded. Say so with -e.")
    return Layer({})


def is_same_task(*names: str) -> bool:
    """A file may have moved."""
    return len({PureWindowsPath(it).name.removeprefix("gymnasium:").lower() for it in names}) == 1


def _brains(start: Checkpoint) -> dict[str, Any]:
    """The settings that its weights are tied to. A lone brain's hold under any name."""

    def tied(settings: Mapping[str, Any]) -> dict[str, Any]:
        values = {**start.config, **settings}
        return {it: values[it] for it in ("algorithm", *structural_settings(values, *_BRAIN))}

    if len(start.behaviors) == 1:
        return tied(start.settings(*start.behaviors))
    sections = {name: tied(it) for name, it in start.config.get("behaviors", {}).items()}
    return {**tied(start.config), "behaviors": sections}
