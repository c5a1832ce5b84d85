"""One checkpoint to start from, put together from the `init_path` of each behavior."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..checkpoint import recovery, trust
from ..checkpoint.format import Checkpoint
from ..checkpoint.mlagents import folders
from ..checkpoint.run_folder import RunFolder, file_name
from ..checkpoint.store import Store
from ..config.schema import OTHERS
from ..config.values import expanded
from ..contract import UserError, without_team
from .request import Request


class _Source(NamedTuple):
    path: Path
    behavior: str | None = None  # if the path that was given names one of the file's several


def combined(flags: Request) -> tuple[Path, Checkpoint]:
    """Return the least trusted of the files too. `initialize_from` serves sections without one."""
    store = Store(Path(flags.store_dir))
    sources = {name: _find(flags, name, path) for name, path in flags.init_paths.items() if path}
    if flags.initialize_from:
        earlier = _Source(store.checkpoint(flags.initialize_from))
        sources = dict.fromkeys(flags.init_paths, earlier) | sources
    paths = dict.fromkeys(source.path for source in sources.values())
    parts = {path: recovery.read(path) for path in paths}
    behaviors: dict[str, Any] = {}
    sections: dict[str, Any] = {}
    for section, (path, named) in sources.items():
        part, is_own = parts[path], bool(flags.init_paths.get(section))
        names = _names(section, part, others=flags.init_paths.keys() - {section})
        if len(part.behaviors) == 1 and (is_own or section == OTHERS):  # whatever it is called
            names = dict.fromkeys([section], *part.behaviors)
        elif named and named not in (section, file_name(section)):
            found = _in_folder(named, part)
            names = {section: found[0]} if found else {}
        if is_own and not names:
            raise UserError(
                f"The init_path of {section}, {path}, has policies only for "
                f"{', '.join(part.behaviors)}. Give it another, or remove the key."
            )
        for name, stored in names.items():
            behaviors[name] = part.behaviors[stored]
            sections[name] = {k: v for k, v in part.settings(stored).items() if k != "behaviors"}
    foreign = [path for path, part in parts.items() if not trust.is_trusted(path, store, part)]
    first = (foreign or [*parts])[0]
    config = parts[first].config | {"behaviors": sections, "demos": []}
    run = {"by_section": True, "lessons": None}
    return first, Checkpoint(config, behaviors, run, written_here=not foreign)


def _names(section: str, part: Checkpoint, others: Iterable[str]) -> dict[str, str]:
    """The stored behaviors that a section covers. Each keeps its name."""
    taken = {*others}
    if section == OTHERS:
        own = [name for name in part.behaviors if taken.isdisjoint([name, without_team(name)])]
    else:
        own = [name for name in part.behaviors if section in (name, without_team(name))]
    return {name: name for name in own}


def _find(flags: Request, behavior: str, given: str) -> _Source:
    """A bare file name is within the run to initialize from, as in ML-Agents."""
    store, path = Store(Path(flags.store_dir)), Path(expanded(given))
    if flags.initialize_from and path.name == given:
        path = Path(flags.initialize_from, behavior, given)
    try:
        return _in_troupes_run(path) or _Source(store.checkpoint(path))
    except UserError:
        raise UserError(
            f"There is no checkpoint at {path}, the init_path of {behavior} in "
            f"{flags.config_file}. Correct it, or remove the key to start from scratch."
        ) from None


def _in_troupes_run(path: Path) -> _Source | None:
    """What a path in the layout of ML-Agents stands for, if troupe trained that run."""
    run, numbered = RunFolder(path.parent.parent), folders.NUMBERED.fullmatch(path.name)
    if os.path.exists(path) or not os.path.isfile(run.checkpoint()):  # noqa: PTH110, PTH113
        return None
    if path.name == folders.LAST:
        return _Source(run.checkpoint(), None if path.parent.name == OTHERS else path.parent.name)
    if not numbered:
        return None
    # The number is the behavior's own steps, and troupe's files are named for those of all.
    for file in run.numbered():
        with contextlib.suppress(UserError):  # a damaged one may not be the one that is wanted
            part = Checkpoint.read(file)
            states = [part.behaviors[name]["state"] for name in _in_folder(numbered[1], part)]
            if any((own["frames"] or own["updates"]) == int(numbered[2]) for own in states):
                return _Source(file, numbered[1])
    return None


def _in_folder(name: str, part: Checkpoint) -> list[str]:
    """The stored behaviors that have a folder of that name, in either trainer's layout."""
    return [own for own in part.behaviors if name in (file_name(own), without_team(own))]
