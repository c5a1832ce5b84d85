"""--plot: drawing the learning curves of the named runs in one image."""

import contextlib
from pathlib import Path
from typing import Any

from ..checkpoint.run_folder import RunFolder, file_name
from ..checkpoint.store import Store
from ..config import yaml_file
from ..contract import UserError
from ..reports import metrics_log, plot
from .flags import Flags

# Runs that differ only in these settings are seeds of one experiment.
_INCIDENTAL = {"version", "seed", "env_seed", "info", "wandb", "device", "threads", "workers"}
_INCIDENTAL |= {"save_frequency", "keep_checkpoints", "video_frequency", "video_seconds"}


def draw(flags: Flags) -> Path:
    store = Store(Path(flags.store_dir))
    images = [name for name in flags.runs if name.lower().endswith(".png")]
    names = [name for name in dict.fromkeys(flags.runs) if name not in images]
    if not names or len(images) > 1:
        raise UserError("--plot takes one or more runs, and may end with one name.png to write.")
    folders = {name: _folder(store, name) for name in names}
    groups = {
        ", ".join(seeds): [_curves(run) for name in seeds for run in _runs(folders[name])]
        for seeds in _experiments(folders)
    }
    if empty := [label for label, seeds in groups.items() if not any(seeds)]:
        raise UserError(
            f"No episode of {empty[0]} has ended yet, so it has no curve. Train for longer or, "
            "if it is an offline run, test it with -i."
        )
    if images:
        path = Path(images[0])
    elif len(names) > 1:
        title = "-vs-".join(folder.path.name for folder in folders.values())
        path = store.path / f"{file_name(title)}.png"
    else:
        path = folders[names[0]].path / "curves.png"
    plot.write(plot.draw(groups), path)
    return path


def _folder(store: Store, name: str) -> RunFolder:
    for path in (store.path / name, Path(name)):
        with contextlib.suppress(OSError):
            # Metrics are enough, since the checkpoints may have stayed on a server.
            if any(metrics_log.has_rows(run.path) for run in _runs(RunFolder(path))):
                return RunFolder(path)
    if isinstance(found := store.find(name), Path):
        raise UserError(f"--plot takes runs' names or folders, and {found} is a file.")
    return found


def _runs(folder: RunFolder) -> list[RunFolder]:
    return [folder] if metrics_log.has_rows(folder.path) else folder.seeds() or [folder]


def _curves(run: RunFolder) -> dict[str, plot.Curve]:
    return plot.curves_in(run.path) if metrics_log.has_rows(run.path) else {}


def _experiments(folders: dict[str, RunFolder]) -> list[list[str]]:
    """Pool single runs that differ only in their seed. A multi-seed run is a pool of its own."""
    pools: list[tuple[Any, dict[Any, str]]] = []
    for name, folder in folders.items():
        can_pool = len(folders) > 1 and folder.config.exists() and _runs(folder) == [folder]
        config = yaml_file.read(folder.config) if can_pool else {"name": name}
        settings = {key: value for key, value in config.items() if key not in _INCIDENTAL}
        seeds = str(config.get("seed")), str(config.get("env_seed"))
        pool = next((runs for same, runs in pools if same == settings and seeds not in runs), None)
        if pool is None:
            pools.append((settings, pool := {}))
        pool[seeds] = name
    return [[*pool.values()] for _, pool in pools]
