"""A behavior's `reward_signals` and `behavioral_cloning`, translated into troupe's settings."""

import contextlib
from pathlib import Path
from typing import Any

from ... import algorithms
from ...contract import UserError
from ...setting_fields import Setting, fields
from ...settings import SIGNALS
from ..values import absolute
from .context import KNOWN, CommandContext, Table, UnsupportedSection, take_all, take_section
from .keys import BOOLEAN, TEXT, KeyReader

_EXTRINSIC, _CURIOSITY = "reward_signals/extrinsic", "reward_signals/curiosity"
_GAIL, _RND, _CLONING = "reward_signals/gail", "reward_signals/rnd", "behavioral_cloning"
_SECTIONS: dict[str, Table] = {
    _EXTRINSIC: {"strength": ("reward_scale", 1.0)},
    _CURIOSITY: {"strength": ("curiosity", 1.0), "learning_rate": ("curiosity_lr", 3e-4)},
    _RND: {"strength": ("rnd", 1.0), "learning_rate": ("rnd_lr", 1e-4)},
    _GAIL: {
        "strength": ("gail_weight", 1.0),
        "learning_rate": ("gail_lr", 3e-4),
        "use_actions": ("gail_actions", False),
        "use_vail": ("gail_vail", False),
    },
    _CLONING: {"strength": ("cloning", 1.0), "steps": ("cloning_frames", 0)},
}
_NETWORK: Table = {
    "normalize": ("normalize", False),
    "vis_encode_type": ("visual_encoder", "simple"),
    "goal_conditioning_type": ("goal_conditioning", "hyper"),
}
_STRENGTHS = {section: table["strength"][0] for section, table in _SECTIONS.items()}
_LEARNED = {f"reward_signals/{signal}": signal for signal in SIGNALS}
_COUNT, _UNITS = Setting("", int, 0, low=0), Setting("", int, 128, low=1, high=2**14)
_CLONING_EPOCHS = 3


def add_to(
    keys: KeyReader, values: dict[str, Any], algorithm: str, command: CommandContext
) -> None:
    """Add the reward signals and behavioral cloning. Any that is not listed has strength 0."""
    settings = algorithms.find(algorithm).Settings
    known, given = fields(settings), dict[str, Any]()
    for section, table in _SECTIONS.items():
        given |= take_section(keys, section, table)
    for section, signal in _LEARNED.items():
        given |= _network(keys, section, signal)
    _network(keys, _EXTRINSIC, "")  # ML-Agents reads these too, and builds no network from them
    given |= _cloning_passes(keys, settings.FAMILY)
    active = [section for section, strength in _STRENGTHS.items() if given.get(strength)]
    if command.trains and not any(map(keys.has, _SECTIONS)):
        raise UnsupportedSection(
            f"{keys.label} has no reward signal to learn from. "
            "List one, such as extrinsic: {strength: 1}."
        )
    # An algorithm that imitates by itself takes the demonstrations, and has its own reward.
    imitates = settings().imitates
    for section in active if command.trains and not imitates else ():
        if _STRENGTHS[section] not in known:
            raise UnsupportedSection(
                f"troupe cannot add the {section} of {keys.label} to {algorithm}. "
                "Add -a ppo or -a sac, or remove the section."
            )
    given |= _discounts(keys, active, known) | _demos(keys, active, command)
    given = dict.fromkeys(_STRENGTHS.values(), 0.0) | given
    if imitates and not keys.has(_GAIL):
        del given["reward_scale"], given["gail_weight"]
    values |= {name: value for name, value in given.items() if name in known or name == "demos"}


def _network(keys: KeyReader, section: str, signal: str) -> dict[str, Any]:
    """A signal's `network_settings`. As in ML-Agents, it has no memory, whatever they say."""
    network = f"{section}/network_settings"
    units = 128 if section == _EXTRINSIC else keys.take(f"{section}/encoding_size", _UNITS, 128)
    units = keys.take(f"{network}/hidden_units", _UNITS, 128 if keys.has(network) else units)
    layers = min(max(keys.take(f"{network}/num_layers", _COUNT, 2), 1), 100)
    values = take_all(keys, {f"{network}/{key}": row for key, row in _NETWORK.items()})
    keys.take(f"{network}/deterministic", BOOLEAN)
    for key in ("memory_size", "sequence_length"):
        keys.take(f"{network}/memory/{key}", _COUNT)
    values["hidden"] = [units] * layers
    return {f"{signal}_{name}": values[name] for name in values} if keys.has(section) else {}


def _cloning_passes(keys: KeyReader, family: str) -> dict[str, Any]:
    """For each, 0 stands for its default.

    Whole passes after each of SAC's updates would take most of the time, so a key must ask.
    """
    epochs, samples, size = (
        keys.take(f"{_CLONING}/{key}", _COUNT) or None
        for key in ("num_epoch", "samples_per_update", "batch_size")
    )
    if samples or family == "on_policy":
        epochs = epochs or _CLONING_EPOCHS
    values = {"cloning_epochs": epochs, "cloning_samples": samples, "cloning_batch_size": size}
    return values if keys.has(_CLONING) else {}


def _discounts(keys: KeyReader, active: list[str], known: dict[str, Setting]) -> dict[str, Any]:
    """`gamma` is that of the first active signal, and any that must differ gets a value head.

    Curiosity's and RND's always must, since their value goes on past a terminal state.
    """
    signals = (_EXTRINSIC, *_LEARNED)
    gammas = {section: keys.take(f"{section}/gamma", KNOWN["gamma"], 0.99) for section in signals}
    shared = next((gammas[section] for section in signals if section in active), gammas[_EXTRINSIC])
    values = {"gamma": shared}
    for section in filter(_LEARNED.__contains__, active):
        name, gamma = f"{_LEARNED[section]}_gamma", gammas[section]
        values[name] = None if section == _GAIL and gamma == shared else gamma
        if gamma != shared and name not in known:
            keys.ignored.append(f"{section}/gamma")
    return values


def _demos(keys: KeyReader, active: list[str], command: CommandContext) -> dict[str, list[str]]:
    found = {}
    for section, name in ((_GAIL, "gail_demos"), (_CLONING, "cloning_demos")):
        path = keys.take(f"{section}/demo_path", TEXT)
        if section not in active:
            continue
        files = _demo_files(Path(absolute(path))) if path else []
        if command.reads_demos and not files:
            problem = f"there are no demonstrations at {path!r}" if path else "it is missing"
            raise UserError(
                f"Cannot use {section}/demo_path of {keys.label}: {problem}. "
                "Name a file or a folder of .demo files there, or give --demos."
            )
        found[name] = [absolute(path)] if path and not files else files
    if not (demos := [*dict.fromkeys(file for files in found.values() for file in files)]):
        return {}
    return {"demos": demos} | {name: files for name, files in found.items() if files != demos}


def _demo_files(path: Path) -> list[str]:
    """Return the file itself, or the recordings in a folder."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_dir():
            return sorted(str(file) for file in path.iterdir() if file.suffix.lower() == ".demo")
        if path.is_file():
            return [str(path)]
    return []
