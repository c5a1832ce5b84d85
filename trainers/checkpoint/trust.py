"""A file from elsewhere must not choose a program to run, nor that program's arguments."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import plugins
from ..contract import UserError
from .format import Checkpoint
from .store import Store


def is_own(path: Path, store: Store, checkpoint: Checkpoint | None) -> bool:
    """Whether a run or its checkpoint lies in the user's store, or where it was written."""
    return store.holds(path) or bool(checkpoint and checkpoint.written_here)


def with_named_code(
    checkpoint: Checkpoint, path: Path, store: Store, named: Mapping[str, str]
) -> Checkpoint:
    """It, ready to give its policies, with the users' modules that are `named` in place."""
    if not is_own(path, store, checkpoint):
        require_named(checkpoint.config, path, [*named, "algorithm"])  # which no policy needs
    return checkpoint.with_code(named)


def require_named(settings: Mapping[str, Any], path: Path | str, named: Collection[str]) -> None:
    for setting, name in plugins.named_in(settings).items():
        if setting not in named:
            raise UserError(
                f"{path} was written elsewhere, and its {setting} {name!r} is a program. "
                f"If you trust it, name it yourself: --set {setting}={plugins.short(name)}"
            )


def refuse_program(path: Path | str, program: str) -> NoReturn:
    raise UserError(
        f"{path} was written elsewhere, and its environment {program!r} is a program. "
        "If you trust that program, name it with -e."
    )


def refuse_arguments(path: Path | str, arguments: Sequence[str]) -> NoReturn:
    """They can make a build write anywhere."""
    raise UserError(
        f"{path} was written elsewhere, and gives the build the arguments "
        f"{shlex.join(arguments)!r}. If you trust them, give them with --player-args. "
        "To leave them out, add --set player_args="
    )
