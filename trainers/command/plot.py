"""--plot: from the runs that are named to one picture."""

import contextlib
from pathlib import Path
from typing import Any

from ..checkpoint.run_folder import RunFolder, file_name
from ..checkpoint.store import Store
from ..config import yaml_file
from ..contract import UserError
from ..reports import metrics_log, plot
from .flags import Flags

# Runs that differ in nothing else are seeds of one experiment.
_INCIDENTAL = {"version", "seed", "env_seed", "info", "wandb", "device", "threads", "workers"}
_INCIDENTAL |= {"save_frequency", "keep_checkpoints", "video_frequency", "video_seconds"}


def draw(flags: Flags) -> Path:
    store = Store(Path(flags.store_dir))
    pictures = [it for it in flags.runs if it.lower().endswith(".png")]
    names = [it for it in dict.fromkeys(flags.runs) if it not in pictures]
    if not names or pictures[1:]:
        raise UserError("--plot takes one or more runs, and may end with one name.png to write.")
    folders = {name: _folder(store, name) for name in names}
    groups = {
        ", ".join(alike): [_curves(it) for name in alike for it in _runs(folders[name])]
        for alike in _experiments(folders)
    }
    if empty := [label for label, seeds in groups.items() if not any(seeds)]:
        raise UserError(
            f"No episode of {empty[0]} has ended yet, so it has no curve. Train on or, if it "
            "learns without playing, test it with -i."
        )
    if pictures:
        path = Path(pictures[0])
    elif names[1:]:
        path = store.path / f"{file_name('-vs-'.join(it.path.name for it in folders.values()))}.png"
    else:
        path = folders[names[0]].path / "curves.png"
    plot.write(plot.draw(groups), path)
    return path


def _folder(store: Store, name: str) -> RunFolder:
    for path in (store.path / name, Path(name)):
        with contextlib.suppress(OSError):
            # Its checkpoints may have stayed on the server.
            if any(metrics_log.has_rows(it.path) for it in _runs(RunFolder(path))):
                return RunFolder(path)
    if isinstance(found := store.find(name), Path):
        raise UserError(f"--plot takes runs' names or folders, and {found} is a file.")
    return found


def _runs(folder: RunFolder) -> list[RunFolder]:
    return [folder] if metrics_log.has_rows(folder.path) else folder.seeds() or [folder]


def _curves(run: RunFolder) -> dict[str, plot.Curve]:
    return plot.curves_in(run.path) if metrics_log.has_rows(run.path) else {}


def _experiments(folders: dict[str, RunFolder]) -> list[list[str]]:
    """A group stands alone. Single runs are pooled with their like, one for each seed."""
    pools: list[tuple[Any, dict[Any, str]]] = []
    for name, folder in folders.items():
        pooled = len(folders) > 1 and folder.config.exists() and _runs(folder) == [folder]
        config = yaml_file.read(folder.config) if pooled else {"name": name}
        settings = {key: it for key, it in config.items() if key not in _INCIDENTAL}
        seeds = str(config.get("seed")), str(config.get("env_seed"))
        pool = next((it for like, it in pools if like == settings and seeds not in it), None)
        if pool is None:
            pools.append((settings, pool := {}))
        pool[seeds] = name
    return [[*pool.values()] for _, pool in pools]
