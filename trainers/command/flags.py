"""Reading and checking the command line, without loading torch."""

import itertools
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docopt import DocoptExit, docopt

from ..config import baselines
from ..config.mlagents import run_sections
from ..config.run_settings import RunSettings, UnitySettings
from ..config.values import convert, expanded
from ..contract import UserError, warn
from ..plan.request import Request
from ..setting_fields import fields, setting
from ..settings import OffPolicy
from . import mlagents_flags
from .mlagents_flags import MLAgentsFlags

_ALIASES = {  # docopt keeps only one long name for a flag
    "--copies": "--copys",
    "--render": "--graphic",
    "--checkpoint_dir": "--store-dir",
    "--load_model": "--load",
}
_SAME_AS = {  # flags of mlagents-learn, each with the one of troupe's that does the same
    "--run-id": "--name",
    "--results-dir": "--store-dir",
    "--num-envs": "--copys",
    "--torch-device": "--device",
    "--env-args": "--player-args",
}
_SETTINGS = {  # the setting that each flag gives
    "--algorithm": "algorithm",
    "--rnn": "rnn",
    "--prefill-steps": "prefill_steps",
    "--prefill-choose": "prefill_choose",
    "--demos": "demos",
    "--copys": "copies",
    "--max-step": "max_steps",
    "--unity-env": "scene",
    "--seed": "seed",
    "--train-frame": "frames",
    "--train-step": "updates",
    "--train-episode": "episodes",
    "--train-time": "seconds",
    "--target-score": "target_score",
    "--eval-frequency": "eval_frequency",
    "--save-frequency": "save_frequency",
    "--video-frequency": "video_frequency",
    "--models": "models",
    "--device": "device",
    "--use-wandb": "wandb",
    "--info": "info",
    "--time-scale": "time_scale",
    "--player-args": "player_args",
}
_FOR_TRAINING = ["--train", "--resume", "--models", "--ray", "--use-wandb", "--train-frame"]
_FOR_TRAINING += ["--train-step", "--train-episode", "--train-time", "--target-score"]
_FOR_TRAINING += ["--prefill-steps", "--prefill-choose", "--demos", "--eval-frequency"]
_FOR_TRAINING += ["--tune", "--space"]
_FOR_PLOT = {"--plot", "--store-dir", "--debug", "RUN"}
_FOR_COMPARE = {"--compare", "--store-dir", "--json", "--debug", "RUN"}
_FOR_EXPORT = {"--export", "--load", "--name", "--store-dir", "--set", "--debug"}
_SET_FOR_EXPORT = {"encoder", "network", "package_version", "learned_on", "one_tag_grids"}
_CONFLICTS = (
    ("--resume", "--load"),
    ("--load", "--initialize-from"),
    ("--cuda", "--device"),
    ("--sample", "--deterministic"),
    *itertools.product(("--inference", "--video", "--record", "--export"), _FOR_TRAINING),
    *itertools.product(("--ray", "--tune"), ("--graphic", "--render-episode")),
)


@dataclass(frozen=True)
class Flags(Request):
    """A parsed command line. Its `settings` are from the flags in `_SETTINGS`, and from -e."""

    typed: frozenset[str] = frozenset()  # the flags, by their names in troupe
    runs: tuple[str, ...] = ()  # to plot or compare
    video: str | None = None
    record: str | None = None
    export: str | None = None
    space: str | None = None
    tune: int | None = setting(None, "Trials of a search", 1, 1000)
    plot: bool = False
    compare: bool = False
    json: bool = False
    list: bool = False
    version: bool = False
    help: bool = False

    @property
    def tests(self) -> bool:
        """Whether it runs a stored policy without training it."""
        return self.plays or self.video is not None

    @property
    def may_test_group(self) -> bool:
        """A video, a recording and an export each take a single policy."""
        return self.inference and not (self.video or self.record or self.export)

    @property
    def plays(self) -> bool:
        """Whether it runs `iter` whole episodes."""
        return self.inference or self.record is not None

    @property
    def trains(self) -> bool:
        return not self.tests and self.export is None


def parse(usage: str, arguments: Sequence[str]) -> Flags:
    # The line is read as mlagents-learn would first, since only that shows whether it is one.
    names, takes_value = _flags_in(usage)
    own = {name: takes_value[flag] for name, flag in names.items()}
    theirs = mlagents_flags.split(arguments, own, as_mlagents=True)
    words = _words(usage, theirs.for_troupe())
    files = [] if words["--plot"] or words["--compare"] else words["RUN"]
    if not (is_mlagents := mlagents_flags.is_mlagents_command(theirs, bool(files))):
        theirs = mlagents_flags.split(arguments, own, as_mlagents=False)
        words = _words(usage, theirs.for_troupe())
    given = {flag: value for flag, value in words.items() if value not in (None, False, [])}
    if files:
        if len(files) > 1 or "--config-file" in given:
            both = f"{files[0]} and {given.get('--config-file') or files[1]}"
            raise UserError(f"There can be only one trainer file, not {both}. Keep one.")
        given["--config-file"] = given.pop("RUN")[0]
    others = _mlagents_fields(theirs, given)
    others["is_mlagents"] = is_mlagents
    for first, second in _CONFLICTS:
        if first in given and second in given:
            raise UserError(f"{first} and {second} do not go together. Keep one.")

    known = fields(RunSettings, UnitySettings, OffPolicy)
    settings = {
        name: convert(known[name], given[flag], flag)
        for flag, name in _SETTINGS.items()
        if words[flag] not in (None, False, [])
    } | run_sections.settings(theirs.take)
    if env := _environment(given):
        is_build = is_mlagents and env == theirs.given.get("--env")
        settings["env"] = mlagents_flags.environment(env) if is_build else expanded(env)
    if "--sample" in given or "--deterministic" in given:
        settings["sample"] = "--sample" in given
    if is_mlagents and "--deterministic" in given:  # there, it holds for training too
        settings["greedy"] = True
    if "--cuda" in given:
        settings["device"] = "cuda"
    others |= {
        field.name: convert(field, given[flag], flag)
        for field in fields(Flags).values()
        if (flag := f"--{field.name.replace('_', '-')}") in given and field.name not in others
    }
    if "--motion" in given:
        if settings.get("env", "mimic").lower() != "mimic":
            raise UserError(f"--motion is for -e mimic, not {env}. Change one, or leave it out.")
        settings["env"] = "mimic"
        settings["env_kwargs"] = {"motion": str(Path(expanded(given["--motion"])).absolute())}
    assignments = dict(map(_assignment, words["--set"]))
    others |= {"runs": tuple(map(expanded, given.get("RUN", ()))), "typed": frozenset(given)}
    others["has_trainer_file"] = bool(files)
    flags = Flags(settings, assignments, (sys.argv[0], *arguments), **others)
    _require_consistent(flags, given)
    return flags


def _words(usage: str, arguments: Sequence[str]) -> dict[str, Any]:
    try:
        return docopt(usage, _normalize(usage, arguments), default_help=False)
    except DocoptExit as error:
        raise UserError(f"{str(error).splitlines()[0]}. See --help.") from None


def _mlagents_fields(theirs: MLAgentsFlags, given: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that the flags of mlagents-learn give, and add those flags to `given`."""
    for flag in theirs.given.keys() & mlagents_flags.REMOVED:
        warn(f"{flag} has no effect.")
    for flag in theirs.given.keys() & mlagents_flags.ONLY_THEIRS:
        if (own := _SAME_AS.get(flag, flag)) in given:
            raise UserError(f"{flag} and {own} are the same. Keep one.")
        given[own] = theirs.given[flag]
    job = run_sections.job(theirs.take)
    return {
        **{"force": job.force, "initialize_from": job.initialize_from, "base_port": job.base_port},
        "resume": "--resume" in given or "--resume" in theirs.given,
    }


def _require_consistent(flags: Flags, given: dict[str, Any]) -> None:
    if flags.plot and (extra := given.keys() - _FOR_PLOT):
        raise UserError(f"--plot only draws runs. Leave out {min(extra)}.")
    if flags.compare and (extra := given.keys() - _FOR_COMPARE):
        raise UserError(f"--compare only reads runs. Leave out {min(extra)}.")
    if flags.space and not (flags.tune or flags.resume):
        raise UserError("--space gives the settings of a search. Add --tune, as in --tune 20.")
    if "--iter" in given and not flags.plays:
        raise UserError("--iter counts the episodes of a test. Add -i, or use --train-episode.")
    assignments = {f"--set {key}" for key in flags.assignments.keys() - _SET_FOR_EXPORT}
    if flags.export and not flags.tests and (extra := given.keys() - _FOR_EXPORT or assignments):
        raise UserError(f"--export takes the checkpoint as it is. Leave out {min(extra)}.")
    for flag, suffix in (("--video", ".mp4"), ("--record", ".npz"), ("--export", ".onnx")):
        path = Path(expanded(given.get(flag, "")))
        if flag in given and (path.suffix.lower() != suffix or path.is_dir()):
            raise UserError(f"{flag} takes a file name that ends in {suffix}, not '{given[flag]}'.")


def _flags_in(usage: str) -> tuple[dict[str, str], dict[str, bool]]:
    """Return the long name of each spelling of a flag, and whether each long name takes a value."""
    lines = re.findall(r"^  (?:(-\w), )?(--[\w-]+)( [A-Z])?", usage, re.MULTILINE)
    takes_value = {flag: bool(value) for _, flag, value in lines}
    names = {flag: flag for flag in takes_value} | _ALIASES
    return names | {short: flag for short, flag, _ in lines if short}, takes_value


def _normalize(usage: str, arguments: Sequence[str]) -> list[str]:
    """Give each flag its long name. docopt would accept abbreviations, and explain no error."""
    names, takes_value = _flags_in(usage)
    words: dict[str, None] = {}  # an ordered set
    pending = list(arguments)
    while pending:
        word = pending.pop(0)
        if not word.startswith("-") or word == "-":
            names_runs = "--plot" in arguments or "--compare" in arguments
            if not (names_runs or mlagents_flags.is_trainer_file(word)):
                fix = "An environment goes after -e; see --help."
                raise UserError(f"'{word}' follows no flag. {fix}")
            words[word] = None
            continue
        baselines.require_own_flag(word)
        typed, equals, value = word.partition("=") if word[1] == "-" else (word[:2], "", word[2:])
        if f"-{word}" in names:  # -resume would otherwise read as a run of short flags
            typed = word
        if typed not in names:
            raise baselines.unknown_flag(typed, [*names, *mlagents_flags.ONLY_THEIRS])
        flag = names[typed]
        if flag not in ("--set", "--demos") and any(old.split("=")[0] == flag for old in words):
            raise UserError(f"{typed} is given twice. Keep one.")
        if not takes_value[flag]:
            if equals:
                raise UserError(f"{typed} takes no value.")
            pending[:0] = [f"-{value}"] if value else []  # the rest of -ui
            words[flag] = None
            continue
        if not (equals or value) and pending and pending[0] not in names:
            value = pending.pop(0)
        if not value:
            raise UserError(f"{typed} needs a value. See --help.")
        words.pop(pair := f"{flag}={value}", None)  # the last --set of a key must stay the last
        words[pair] = None
    return [*words]


def _environment(given: dict[str, Any]) -> str | None:
    if "--gym-env" in given:
        name, winner, losers = given["--gym-env"], "--gym-env", ("--unity", "--env")
    elif "--gym" in given:
        name, winner, losers = given.get("--env", "CartPole-v1"), "--gym", ("--unity", "")
    elif "--unity" in given:
        name, winner, losers = "unity", "--unity", ("--env", "")
    else:
        return given.get("--env")
    for loser in given.keys() & losers:
        warn("Ignoring %s, since %s is given.", loser, winner)
    return str(name)


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise UserError(f"--set takes KEY=VALUE, such as lr=3e-4, not '{text}'.")
    return key.strip(), value
