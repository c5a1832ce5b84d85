"""A file from elsewhere must not choose a program to run, nor that program's arguments."""

import dataclasses
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import plugins
from ..contract import UserError
from . import pretrained
from .format import Checkpoint
from .store import Store


def is_trusted(path: Path, store: Store, checkpoint: Checkpoint | None) -> bool:
    """Whether a run or its checkpoint is in the user's store, pretrained, or written here."""
    path = path.resolve()
    if path.is_relative_to(store.path.resolve()) or path.parent == pretrained.FOLDER.resolve():
        return True
    return bool(checkpoint and checkpoint.written_here)


def with_named_code(
    checkpoint: Checkpoint, path: Path, store: Store, named: Mapping[str, str]
) -> Checkpoint:
    """Return the checkpoint, ready to build its policies with the classes that the user `named`.

    A policy runs only its encoder and network, never its algorithm, reward bonus or callbacks.
    """
    code = policy_code(named)
    if not is_trusted(path, store, checkpoint):
        unnamed = set(plugins.MODULES) - code.keys()
        require_named(checkpoint.config, path, lambda key: key not in unnamed)
        checkpoint = dataclasses.replace(checkpoint, foreign=path)
    return checkpoint.with_code(code)


def policy_code(named: Mapping[str, str]) -> dict[str, str]:
    return plugins.named_in({key: named.get(key) for key in ("algorithm", *plugins.MODULES)})


def require_named(stored: Mapping[str, Any], path: Path, is_allowed: Callable[[str], bool]) -> None:
    """Refuse any stored setting that names a user's class, unless that setting `is_allowed`."""
    for setting, name in plugins.named_in(stored).items():
        if not is_allowed(setting):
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
    """A build's arguments can make it write anywhere."""
    raise UserError(
        f"{path} was written elsewhere, and gives the build the arguments "
        f"{shlex.join(arguments)!r}. If you trust them, give them with --player-args. "
        "To leave them out, add --set player_args="
    )
