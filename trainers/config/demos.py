"""Checking and reading the demonstrations that a config names."""

import dataclasses
from collections.abc import Callable

from ..contract import UserError
from ..demonstrations.episodes import Demonstrations
from ..demonstrations.unity import UnityDemonstrations
from .run_settings import PREPROCESSING
from .schema import Config

Read = Callable[[str, bool | None], Demonstrations]  # from a file's name and `late_actions`
# The settings of its environment that a recording may store.
TASK = ("env", "max_steps", *(name for name in PREPROCESSING if name != "idle_steps"))


def settled(config: Config, named: bool) -> Config:
    """Drop the files if nothing learns from them, or refuse them if the user has `named` them."""
    if _imitating_algorithms(config):
        return config
    if named:
        raise UserError(
            f"{config.run.algorithm} does not learn from demonstrations. Choose -a bc, gail, sqil, "
            "adril or advil, or add them to another algorithm, as with --set gail_weight=0.1."
        )
    return dataclasses.replace(config, run=dataclasses.replace(config.run, demos=()))


def read_all(config: Config, read: Read) -> tuple[Demonstrations, ...]:
    if (imitating := _imitating_algorithms(config)) and not config.run.demos:
        raise UserError(
            f"{imitating[0]} is set to learn from demonstrations, and there are none. "
            "Give a file with --demos. To make one: -i --load RUN --record FILE.npz"
        )
    files = tuple(read(name, config.run.late_actions) for name in config.run.demos)
    if not config.player:
        return files
    return tuple(UnityDemonstrations.of(file, config.player.recorded_on) for file in files)


def _imitating_algorithms(config: Config) -> list[str]:
    return [behavior.algorithm for behavior in config.all_behaviors() if behavior.settings.imitates]
