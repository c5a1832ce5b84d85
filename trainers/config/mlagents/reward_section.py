"""A behavior's `reward_signals` and `behavioral_cloning`, translated into troupe's settings."""

import contextlib
from pathlib import Path
from typing import Any

from ... import algorithms
from ...contract import UserError
from ...settings import OnPolicy
from ..values import absolute
from .context import KNOWN, CommandContext, Table, UnsupportedSection, take_section
from .keys import FALSE, TEXT, KeyReader

_EXTRINSIC, _CURIOSITY = "reward_signals/extrinsic", "reward_signals/curiosity"
_GAIL, _RND, _CLONING = "reward_signals/gail", "reward_signals/rnd", "behavioral_cloning"
_SECTIONS: dict[str, Table] = {
    _EXTRINSIC: {"strength": ("reward_scale", 1.0)},
    _CURIOSITY: {"strength": ("curiosity", 1.0), "learning_rate": ("curiosity_lr", 3e-4)},
    _GAIL: {
        "strength": ("gail_weight", 1.0),
        "learning_rate": ("gail_lr", 3e-4),
        "use_actions": ("gail_actions", False),
    },
    _CLONING: {"strength": ("cloning", 1.0), "steps": ("cloning_frames", 0)},
}
# Keys with no counterpart in troupe, each with the values that need no warning.
UNSUPPORTED: dict[str, tuple[str, ...]] = {
    _RND: (),
    **{f"{signal}/network_settings": () for signal in (_EXTRINSIC, _CURIOSITY, _GAIL)},
    **{f"{signal}/encoding_size": () for signal in (_CURIOSITY, _GAIL)},
    f"{_GAIL}/use_vail": FALSE,
    **{f"{_CLONING}/{key}": ("0",) for key in ("samples_per_update", "num_epoch", "batch_size")},
}


def add_to(
    keys: KeyReader, values: dict[str, Any], algorithm: str, command: CommandContext
) -> None:
    """Add the reward signals and behavioral cloning. Any that is not listed has strength 0."""
    signals = _section(keys, _EXTRINSIC) | _section(keys, _CURIOSITY)
    imitation = _section(keys, _GAIL) | _section(keys, _CLONING)
    values |= {"reward_scale": 0.0, "curiosity": 0.0} | signals
    if algorithm.lower() != "gail":
        values["ppo"] |= {"gail_weight": 0.0, "cloning": 0.0} | imitation
    elif not keys.has(_GAIL):  # -a gail brings its own reward, in place of the game's
        del values["reward_scale"]
    values["on_policy"] |= imitation

    given, sections = signals | imitation, (_EXTRINSIC, _CURIOSITY, _GAIL, _CLONING)
    active = [section for section in sections if given.get(_SECTIONS[section]["strength"][0])]
    values["gamma"] = _discount(keys, active)
    if demos := _demos(keys, active, algorithm, command):
        values["demos"] = demos
    if command.trains and not active and (keys.has(_RND) or not given):
        fix = "List one, such as extrinsic: {strength: 1}"
        if keys.has(_RND):
            fix = "troupe has no rnd: write curiosity in its place"
        raise UnsupportedSection(f"{keys.label} has no reward signal to learn from. {fix}.")


def _discount(keys: KeyReader, active: list[str]) -> float:
    """troupe has one discount for all signals, and takes that of the first active one."""
    signals = (_EXTRINSIC, _CURIOSITY, _GAIL)
    gammas = {signal: keys.take(f"{signal}/gamma", KNOWN["gamma"]) for signal in signals}
    first, *others = [signal for signal in signals if signal in active] or [_EXTRINSIC]
    gamma: float = 0.99 if gammas[first] is None else gammas[first]
    keys.ignored += [f"{other}/gamma" for other in others if gammas[other] not in (None, gamma)]
    return gamma


def _demos(
    keys: KeyReader, active: list[str], algorithm: str, command: CommandContext
) -> list[str]:
    found = []
    for section in (_GAIL, _CLONING):
        path = keys.take(f"{section}/demo_path", TEXT)
        if section not in active:
            continue
        if command.trains and not _can_imitate(algorithm):
            raise UnsupportedSection(
                f"troupe cannot add the {section} of {keys.label} to {algorithm}. Add -a ppo, or "
                "-a sqil to learn from the demonstrations alone, or remove the section."
            )
        files = _demo_files(Path(absolute(path))) if path else []
        if command.reads_demos and not files:
            problem = f"there are no demonstrations at {path!r}" if path else "it is missing"
            raise UserError(
                f"Cannot use {section}/demo_path of {keys.label}: {problem}. "
                "Name a file or a folder of .demo files there, or give --demos."
            )
        found.append([absolute(path)] if path and not files else files)
    if command.reads_demos and len(found) == 2 and found[0] != found[1]:
        keys.ignored.append("a demo_path for each (both learn from both)")
    return [*dict.fromkeys(file for files in found for file in files)]


def _can_imitate(algorithm: str) -> bool:
    settings = algorithms.find(algorithm).Settings
    return settings.FAMILY == OnPolicy.FAMILY or settings().imitates


def _demo_files(path: Path) -> list[str]:
    """Return the file itself, or the recordings in a folder."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_dir():
            return sorted(str(file) for file in path.iterdir() if file.suffix.lower() == ".demo")
        if path.is_file():
            return [str(path)]
    return []


def _section(keys: KeyReader, section: str) -> dict[str, Any]:
    return take_section(keys, section, _SECTIONS[section])
