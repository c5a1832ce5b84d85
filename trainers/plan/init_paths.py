"""One checkpoint to start from, put together from the `init_path` of each behavior."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..checkpoint import recovery, trust
from ..checkpoint.format import Checkpoint
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..config.schema import OTHERS
from ..config.values import expanded
from ..contract import UserError, without_team
from .request import Request

_MLAGENTS_NAME = re.compile(r"checkpoint\.pt|.+-(\d+)\.pt")


def combined(flags: Request) -> tuple[Path, Checkpoint]:
    """Return the least trusted of the files too. `initialize_from` serves sections without one."""
    store = Store(Path(flags.store_dir))
    paths = {name: _find(flags, name, path) for name, path in flags.init_paths.items() if path}
    if flags.initialize_from:
        earlier = store.checkpoint(flags.initialize_from)
        paths = dict.fromkeys(flags.init_paths, earlier) | paths
    parts = {path: recovery.read(path) for path in dict.fromkeys(paths.values())}
    behaviors: dict[str, Any] = {}
    sections: dict[str, Any] = {}
    for section, path in paths.items():
        part, is_own = parts[path], bool(flags.init_paths.get(section))
        names = _names(section, part, others=flags.init_paths.keys() - {section})
        if len(part.behaviors) == 1 and (is_own or section == OTHERS):  # whatever it is called
            names = dict.fromkeys([section], *part.behaviors)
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


def _find(flags: Request, behavior: str, given: str) -> Path:
    """A bare file name is within the run to initialize from, as in ML-Agents."""
    store, path = Store(Path(flags.store_dir)), Path(expanded(given))
    if flags.initialize_from and path.name == given:
        path = Path(flags.initialize_from, behavior, given)
    if match := _MLAGENTS_NAME.fullmatch(path.name):
        # The file may name a run that troupe has since trained, by the layout of ML-Agents.
        ours = RunFolder(path.parent.parent).checkpoint(match[1] or "last")
        path = ours if os.path.isfile(ours) and not os.path.isfile(path) else path  # noqa: PTH113
    try:
        return store.checkpoint(path)
    except UserError:
        raise UserError(
            f"There is no checkpoint at {path}, the init_path of {behavior} in "
            f"{flags.config_file}. Correct it, or remove the key to start from scratch."
        ) from None
