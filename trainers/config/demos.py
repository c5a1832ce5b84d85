"""Checking and reading the demonstrations that a config names."""

import dataclasses
from collections.abc import Callable, Sequence

from ..contract import UserError, warn
from ..demonstrations.episodes import Demonstrations, require_actions
from ..demonstrations.unity import UnityDemonstrations
from ..settings import AlgorithmSettings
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


def check_actions(
    algorithm: str,
    settings: AlgorithmSettings,
    for_gail: Sequence[Demonstrations],
    for_cloning: Sequence[Demonstrations],
) -> None:
    """Only GAIL can learn from demonstrations without actions."""
    has_gail = getattr(settings, "gail_weight", 0)
    if getattr(settings, "cloning", 0):
        fix = "Name files with actions in cloning_demos, or set cloning=0 and use gail_weight."
        require_actions(for_cloning, "cloning", fix)
    elif not has_gail:
        fix = "Give --demos a file with actions, or choose -a gail, which needs none."
        require_actions(for_gail, algorithm, fix)
    lacking = [file for file in for_gail if not all(each.has_actions for each in file.episodes)]
    has_some = any(each.has_actions for file in for_gail for each in file.episodes)
    if has_gail and getattr(settings, "gail_actions", False) and lacking and has_some:
        warn(f"{lacking[0].source} lacks actions, so GAIL uses those of no demonstration.")


def _imitating_algorithms(config: Config) -> list[str]:
    return [behavior.algorithm for behavior in config.all_behaviors() if behavior.settings.imitates]
