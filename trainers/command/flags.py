"""Reading and checking the command line, without loading torch."""

import itertools
import logging
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docopt import DocoptExit, docopt

from ..config.parse import convert, expanded
from ..config.run_settings import Player, Run
from ..contract import UserError
from ..errors import unknown
from ..setting_fields import fields, setting
from ..settings import OffPolicy

_ALIASES = {  # docopt keeps only one long name for a flag
    "--copies": "--copys",
    "--render": "--graphic",
    "--checkpoint_dir": "--store-dir",
    "--load_model": "--load",
}
_SETTINGS = {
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
    "--save-frequency": "save_frequency",
    "--video-frequency": "video_frequency",
    "--models": "models",
    "--device": "device",
    "--use-wandb": "wandb",
    "--info": "info",
    "--time-scale": "time_scale",
    "--player-args": "player_args",
}
_STOPS = ("--train-frame", "--train-step", "--train-episode", "--train-time", "--target-score")
_PREFILL = ("--prefill-steps", "--prefill-choose")
_FOR_LEARNING = (*_STOPS, *_PREFILL, "--demos")
_FOR_TRAINING = ("--train", "--resume", "--models", "--ray", "--use-wandb", *_FOR_LEARNING)
_FOR_PLOT = {"--plot", "--store-dir", "RUN"}
_FOR_EXPORT = {"--export", "--load", "--name", "--store-dir", "--set"}
_SET_FOR_EXPORT = {"encoder", "network", "package_version", "learned_on", "one_tag_grids"}
_CONFLICTS = (
    ("--resume", "--load"),
    ("--cuda", "--device"),
    *itertools.product(("--inference", "--video", "--record", "--export"), _FOR_TRAINING),
    *itertools.product(("--ray",), ("--graphic", "--render-episode")),
)


@dataclass(frozen=True)
class Flags:
    """The flags that are settings of a run, and the others by their own names."""

    settings: dict[str, Any]
    assignments: dict[str, str]  # from --set
    runs: tuple[str, ...]  # to plot
    command: tuple[str, ...]  # as it was typed
    name: str | None = setting(None, "")
    store_dir: str = setting("save_model", "")
    load: str | None = setting(None, "")
    config_file: str | None = setting(None, "")
    video: str | None = setting(None, "")
    record: str | None = setting(None, "")
    export: str | None = setting(None, "")
    sampler: str | None = setting(None, "")
    ray: str | None = setting(None, "")
    host: str = setting("127.0.0.1", "")
    port: int | None = setting(None, "", 1, 65535)
    iter: int = setting(16, "", 1)
    render_episode: int | None = setting(None, "")
    gym_env_seed: int | None = setting(None, "", 0, 2**31 - 1)
    unity_env_seed: int | None = setting(None, "", 0, 2**31 - 1)
    graphic: bool = setting(False, "")
    resume: bool = setting(False, "")
    inference: bool = setting(False, "")
    plot: bool = setting(False, "")
    json: bool = setting(False, "")
    print_config: bool = setting(False, "")
    list: bool = setting(False, "")
    version: bool = setting(False, "")
    help: bool = setting(False, "")

    @property
    def tests(self) -> bool:
        return self.plays or self.video is not None

    @property
    def plays(self) -> bool:
        """Whether it plays so many whole episodes."""
        return self.inference or self.record is not None

    @property
    def trains(self) -> bool:
        return not self.tests and self.export is None


def parse(usage: str, arguments: Sequence[str]) -> Flags:
    try:
        words = docopt(usage, _spell_out(usage, arguments), default_help=False)
    except DocoptExit as error:
        raise UserError(f"{str(error).splitlines()[0]}. See --help.") from None
    given = {flag: value for flag, value in words.items() if value not in (None, False, [])}
    for first, second in _CONFLICTS:
        if first in given and second in given:
            raise UserError(f"{first} and {second} do not go together. Keep one.")

    run = fields(Run, Player, OffPolicy)
    settings = {
        name: convert(run[name], given[flag], flag)
        for flag, name in _SETTINGS.items()
        if flag in given
    }
    if env := _environment(given):
        settings["env"] = expanded(env)
    if "--cuda" in given:
        settings["device"] = "cuda"
    others = {
        field.name: convert(field, given[flag], flag)
        for field in fields(Flags).values()
        if (flag := f"--{field.name.replace('_', '-')}") in given
    }
    assignments = dict(map(_assignment, words["--set"]))
    runs = tuple(map(expanded, words["RUN"]))
    flags = Flags(settings, assignments, runs, (sys.argv[0], *arguments), **others)
    if flags.plot and (extra := given.keys() - _FOR_PLOT):
        raise UserError(f"--plot only draws runs. Leave out {min(extra)}.")
    if "--iter" in given and not flags.plays:
        raise UserError("--iter counts the episodes of a test. Add -i, or use --train-episode.")
    if flags.export and not flags.tests and (extra := given.keys() - _FOR_EXPORT):
        raise UserError(f"--export takes the checkpoint as it is. Leave out {min(extra)}.")
    if flags.export and not flags.tests and (extra := assignments.keys() - _SET_FOR_EXPORT):
        raise UserError(f"--export takes the checkpoint as it is. Leave out --set {min(extra)}.")
    for flag, suffix in (("--video", ".mp4"), ("--record", ".npz"), ("--export", ".onnx")):
        path = Path(others.get(flag.lstrip("-"), ""))
        if flag in given and (path.suffix.lower() != suffix or path.is_dir()):
            raise UserError(f"{flag} takes a file name that ends in {suffix}, not '{given[flag]}'.")
    return flags


def _spell_out(usage: str, arguments: Sequence[str]) -> list[str]:
    """Every flag by its one long name. docopt would accept abbreviations, and explains nothing."""
    lines = re.findall(r"^  (?:(-\w), )?(--[\w-]+)( [A-Z])?", usage, re.MULTILINE)
    takes_value = {flag: bool(value) for _, flag, value in lines}
    names = {flag: flag for flag in takes_value} | _ALIASES
    names |= {short: flag for short, flag, _ in lines if short}
    spelt: dict[str, None] = {}
    pending = list(arguments)
    while pending:
        word = pending.pop(0)
        if not word.startswith("-") or word == "-":
            if "--plot" not in arguments:
                raise UserError(
                    f"'{word}' follows no flag. An environment goes after -e; see --help."
                )
            spelt[word] = None
            continue
        typed, equals, value = word.partition("=") if word[1] == "-" else (word[:2], "", word[2:])
        if f"-{word}" in names:  # -resume would otherwise read as a run of short flags
            typed = word
        if typed not in names:
            raise unknown("flag", typed, names, "See --help.")
        flag = names[typed]
        if flag not in ("--set", "--demos") and any(it.partition("=")[0] == flag for it in spelt):
            raise UserError(f"{typed} is given twice. Keep one.")
        if not takes_value[flag]:
            if equals:
                raise UserError(f"{typed} takes no value.")
            pending[:0] = [f"-{value}"] if value else []  # the rest of -ui
            spelt[flag] = None
            continue
        if not (equals or value) and pending and pending[0] not in names:
            value = pending.pop(0)
        if not value:
            raise UserError(f"{typed} needs a value. See --help.")
        spelt.pop(pair := f"{flag}={value}", None)  # the last --set of a key must stay the last
        spelt[pair] = None
    return [*spelt]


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
        logging.getLogger("troupe").warning("Ignoring %s, since %s is given.", loser, winner)
    return str(name)


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise UserError(f"--set takes KEY=VALUE, such as lr=3e-4, not '{text}'.")
    return key.strip(), value
