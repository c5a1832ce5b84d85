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
from ..config.run_settings import RunSettings, UnitySettings
from ..config.values import convert, expanded
from ..contract import UserError, warn
from ..plan.request import Request
from ..setting_fields import fields, setting
from ..settings import OffPolicy

_ALIASES = {  # docopt keeps only one long name for a flag
    "--copies": "--copys",
    "--render": "--graphic",
    "--checkpoint_dir": "--store-dir",
    "--load_model": "--load",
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
    ("--cuda", "--device"),
    ("--sample", "--deterministic"),
    *itertools.product(("--inference", "--video", "--record", "--export"), _FOR_TRAINING),
    *itertools.product(("--ray", "--tune"), ("--graphic", "--render-episode")),
)


@dataclass(frozen=True)
class Flags(Request):
    """A parsed command line. Its `settings` are from the flags in `_SETTINGS`, and from -e."""

    runs: tuple[str, ...] = ()  # to plot or compare
    video: str | None = None
    record: str | None = None
    export: str | None = None
    space: str | None = None
    tune: int | None = setting(None, "Trials of a search", 1, 1000)
    plot: bool = False
    compare: bool = False
    debug: bool = False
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
    try:
        words = docopt(usage, _normalize(usage, arguments), default_help=False)
    except DocoptExit as error:
        raise UserError(f"{str(error).splitlines()[0]}. See --help.") from None
    given = {flag: value for flag, value in words.items() if value not in (None, False, [])}
    for first, second in _CONFLICTS:
        if first in given and second in given:
            raise UserError(f"{first} and {second} do not go together. Keep one.")

    known = fields(RunSettings, UnitySettings, OffPolicy)
    settings = {
        name: convert(known[name], given[flag], flag)
        for flag, name in _SETTINGS.items()
        if flag in given
    }
    if env := _environment(given):
        settings["env"] = expanded(env)
    if "--sample" in given or "--deterministic" in given:
        settings["sample"] = "--sample" in given
    if "--cuda" in given:
        settings["device"] = "cuda"
    others = {
        field.name: convert(field, given[flag], flag)
        for field in fields(Flags).values()
        if (flag := f"--{field.name.replace('_', '-')}") in given
    }
    assignments = dict(map(_assignment, words["--set"]))
    runs = tuple(map(expanded, words["RUN"]))
    flags = Flags(settings, assignments, (sys.argv[0], *arguments), runs=runs, **others)
    _require_consistent(flags, given)
    return flags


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


def _normalize(usage: str, arguments: Sequence[str]) -> list[str]:
    """Give each flag its long name. docopt would accept abbreviations, and explain no error."""
    lines = re.findall(r"^  (?:(-\w), )?(--[\w-]+)( [A-Z])?", usage, re.MULTILINE)
    takes_value = {flag: bool(value) for _, flag, value in lines}
    names = {flag: flag for flag in takes_value} | _ALIASES
    names |= {short: flag for short, flag, _ in lines if short}
    words: dict[str, None] = {}  # an ordered set
    pending = list(arguments)
    while pending:
        word = pending.pop(0)
        if not word.startswith("-") or word == "-":
            if "--plot" not in arguments and "--compare" not in arguments:
                fix = "An environment goes after -e; see --help."
                raise UserError(f"'{word}' follows no flag. {fix}")
            words[word] = None
            continue
        baselines.require_own_flag(word)
        typed, equals, value = word.partition("=") if word[1] == "-" else (word[:2], "", word[2:])
        if f"-{word}" in names:  # -resume would otherwise read as a run of short flags
            typed = word
        if typed not in names:
            raise baselines.unknown_flag(typed, names)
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
