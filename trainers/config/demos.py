"""The demonstrations that a run's config asks for."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from ..contract import UserError
from ..demonstrations.episodes import Demonstrations
from ..demonstrations.unity import UnityDemonstrations
from .run_settings import TWEAKS
from .schema import Config

Read = Callable[[str, bool | None], Demonstrations]  # a file's name, and `late_actions`
TASK = ("env", "max_steps", *(it for it in TWEAKS if it != "idle_steps"))  # what a file may name


def settled(config: Config, named: bool) -> Config:
    """With files that mean the same from any folder, or none if nothing learns from them.

    `named` says whether the user gave them for this very run.
    """
    files, learners = (
        config.run.demos,
        [it for it in config.all_behaviors() if it.settings.imitates],
    )
    if named and not learners:
        raise UserError(
            f"{config.run.algorithm} does not learn from demonstrations. Choose -a bc, gail, sqil, "
            "adril or advil, or add them to an on-policy algorithm, as with --set gail_weight=0.1."
        )
    full = tuple(str(Path(it).absolute()) for it in files) if learners else ()
    return dataclasses.replace(config, run=dataclasses.replace(config.run, demos=full))


def read_all(config: Config, read: Read) -> tuple[Demonstrations, ...]:
    learners = [it for it in config.all_behaviors() if it.settings.imitates]
    if learners and not config.run.demos:
        raise UserError(
            f"{learners[0].algorithm} is set to learn from demonstrations, and there are none. "
            "Give a file with --demos. To make one: -i --load RUN --record FILE.npz"
        )
    files = tuple(read(name, config.run.late_actions) for name in config.run.demos)
    if not config.player:
        return files
    return tuple(UnityDemonstrations.of(it, config.player.recorded_on) for it in files)
