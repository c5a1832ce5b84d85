"""The flags of `mlagents-learn`. Most of them stand for a key of the trainer file."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..config.mlagents import run_sections
from ..config.values import absolute, convert
from ..contract import UserError, locate
from ..setting_fields import Setting

_WITH_VALUE = {  # the key that each flag overrides
    "--run-id": "checkpoint_settings/run_id",
    "--results-dir": "checkpoint_settings/results_dir",
    "--initialize-from": "checkpoint_settings/initialize_from",
    "--env-args": "env_settings/env_args",
    "--base-port": "env_settings/base_port",
    "--num-envs": "env_settings/num_envs",
    "--num-areas": "env_settings/num_areas",
    "--timeout-wait": "env_settings/timeout_wait",
    "--max-lifetime-restarts": "env_settings/max_lifetime_restarts",
    "--restarts-rate-limit-n": "env_settings/restarts_rate_limit_n",
    "--restarts-rate-limit-period-s": "env_settings/restarts_rate_limit_period_s",
    "--width": "engine_settings/width",
    "--height": "engine_settings/height",
    "--quality-level": "engine_settings/quality_level",
    "--target-frame-rate": "engine_settings/target_frame_rate",
    "--capture-frame-rate": "engine_settings/capture_frame_rate",
    "--torch-device": "torch_settings/device",
}
_SWITCHES = {
    "--force": "checkpoint_settings/force",
    "--no-graphics": "engine_settings/no_graphics",
    "--no-graphics-monitor": "engine_settings/no_graphics_monitor",
}
REMOVED = ("--torch", "--tensorflow")  # it accepts these, to no effect
ONLY_THEIRS = (*_WITH_VALUE, *_SWITCHES, *REMOVED)
# troupe has these too.
_SHARED_WITH_VALUE = ("--env", "--seed", "--time-scale")
_SHARED = ("--resume", "--inference", "--deterministic", "--debug", "--train", "--load")
FLAGS = (*ONLY_THEIRS, *_SHARED_WITH_VALUE, *_SHARED)
_FLAG_OF = {key: flag for flag, key in (_WITH_VALUE | _SWITCHES).items()}


@dataclass
class MLAgentsFlags:
    """A command line, split into the flags of `mlagents-learn` and all other words."""

    given: dict[str, Any] = field(default_factory=dict)  # as typed. The last of a flag holds.
    others: list[str] = field(default_factory=list)

    def take(self, key: str, setting: Setting) -> Any:
        value = self.given.get(flag := _FLAG_OF.get(key, ""))
        return None if value is None else convert(setting, value, flag)

    def for_troupe(self) -> list[str]:
        """The words that troupe's own parser reads."""
        shared = {flag: value for flag, value in self.given.items() if flag not in ONLY_THEIRS}
        shared.pop("--train", None)  # which has no effect there, even beside --inference
        if shared.get("--seed") == str(run_sections.ANY_SEED):
            del shared["--seed"]
        if "--inference" in shared or "-i" in self.others:
            shared.pop("--resume", None)  # which then only says whose weights to use
        words = [flag if value is True else f"{flag}={value}" for flag, value in shared.items()]
        return [*self.others, *words]


def split(arguments: Sequence[str], own: Mapping[str, bool], as_mlagents: bool) -> MLAgentsFlags:
    """Take out the flags that only `mlagents-learn` has.

    `own` says whether each of troupe's flags takes a value, which may look like a flag.
    `as_mlagents` also takes those that troupe shares, and abbreviations, as its argparse does.
    """
    flags, pending = MLAgentsFlags(), list(arguments)
    while pending:
        word = pending.pop(0)
        typed, equals, value = word.partition("=")
        flag = _flag(typed, as_mlagents)
        has_next = bool(pending) and not _is_flag(pending[0])
        if flag == "--load":  # alone, it is the old name of --resume
            names_run = equals or (has_next and not _is_yaml(pending[0]))
            flag = None if names_run else "--resume"
        if flag is None:
            has_value = own.get(word) and pending and pending[0] not in own
            flags.others += [word, pending.pop(0)] if has_value else [word]
        elif flag == "--env-args":
            flags.given[flag], pending = ([value], pending) if equals else (pending, [])
        elif flag in _WITH_VALUE or flag in _SHARED_WITH_VALUE:
            flags.given[flag] = pending.pop(0) if has_next and not equals else value
            if not flags.given[flag]:
                raise UserError(f"{typed} needs a value. See --help.")
        elif equals:
            raise UserError(f"{typed} takes no value.")
        else:
            flags.given[flag] = True
    return flags


def is_mlagents_command(flags: MLAgentsFlags, has_trainer_file: bool) -> bool:
    """Whether the line can only have been written for `mlagents-learn`, or names its run."""
    has_no_other = not flags.others and not flags.given.keys().isdisjoint(ONLY_THEIRS)
    return has_trainer_file or "--run-id" in flags.given or has_no_other


def is_trainer_file(word: str) -> bool:
    """Whether a word that follows no flag is meant as one, and not as a build or a recording."""
    may_be_text = Path(word).suffix.lower() in ("", ".txt", ".json", ".cfg", ".conf", ".config")
    return _is_yaml(word) or (may_be_text and os.path.isfile(word))  # noqa: PTH113


def environment(name: str) -> str:
    """`mlagents-learn --env Walker` is the build of that name, here, with or without its suffix.

    troupe's environments can still be given, by their exact names.
    """
    with contextlib.suppress(UserError):
        if (source := locate(absolute(name))).kind == "unity":
            return source.name
    if ":" in name:
        return name
    with contextlib.suppress(UserError):
        if (source := locate(name)).kind == "unity" or source.name == name:
            return name
    return absolute(name)


def _flag(typed: str, as_mlagents: bool) -> str | None:
    known = FLAGS if as_mlagents else ONLY_THEIRS
    if exact := next((flag for flag in (typed, f"-{typed}") if flag in known), None):
        return exact
    longer = [flag for flag in known if flag.startswith(typed)]
    return longer[0] if as_mlagents and len(longer) == 1 else None


def _is_flag(word: str) -> bool:
    return word.startswith("-") and not word[1:2].isdigit()


def _is_yaml(word: str) -> bool:
    return word.lower().endswith((".yaml", ".yml"))
