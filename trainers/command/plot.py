"""--plot: pooling the seeds of the named runs, and drawing their learning curves."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..checkpoint.run_folder import RunFolder, file_name
from ..checkpoint.store import Store
from ..config import yaml_file
from ..contract import UserError, is_unnamed
from ..reports import metrics_log, plot
from ..reports.curves import Curve, curves_in
from .flags import Flags

# Runs that differ only in these settings are seeds of one experiment.
_INCIDENTAL = {"version", "seed", "env_seed", "info", "wandb", "device", "threads", "workers"}
_INCIDENTAL |= {"save_frequency", "keep_checkpoints", "video_frequency", "video_seconds"}
_INCIDENTAL |= {"eval_frequency", "eval_episodes"}


class Group(NamedTuple):
    """The seeds of one experiment."""

    label: str
    folders: list[RunFolder]  # as they were named: single runs, or one multi-seed run
    seeds: dict[RunFolder, dict[str, Curve]]  # each run's curves, by behavior


def draw(flags: Flags) -> Path:
    groups = read_groups(flags)
    path = image_path(flags, groups, alone="curves")
    plot.write(plot.draw(curves_by_label(groups)), path)
    return path


def read_groups(flags: Flags) -> list[Group]:
    """The runs that --plot or --compare names. Each group has at least one score."""
    store, flag = Store(Path(flags.store_dir)), "--plot" if flags.plot else "--compare"
    names = [name for name in dict.fromkeys(flags.runs) if name not in _images(flags)]
    if not names or len(_images(flags)) > 1:
        raise UserError(f"{flag} takes one or more runs, and may end with one name.png to write.")
    folders, groups = {name: _folder(store, name, flag) for name in names}, []
    for pool in _experiments(folders):
        label, named = ", ".join(pool), [folders[name] for name in pool]
        seeds = {run: _curves(run) for folder in named for run in _runs(folder)}
        if not any(curve.score for curves in seeds.values() for curve in curves.values()):
            raise UserError(
                f"No episode of {label} has ended yet, so it has no score. Train for longer or, "
                "if it is an offline run, test it with -i."
            )
        groups.append(Group(label, named, seeds))
    return groups


def curves_by_label(groups: Sequence[Group]) -> plot.Groups:
    return {group.label: [*group.seeds.values()] for group in groups}


def image_path(flags: Flags, groups: Sequence[Group], alone: str, prefix: str = "") -> Path:
    """The file that was named. Or else `alone` in a single run's folder, or one beside the runs."""
    if images := _images(flags):
        return Path(images[0])
    folders = [folder.path for group in groups for folder in group.folders]
    if len(folders) == 1:
        return folders[0] / f"{alone}.png"
    store = Path(flags.store_dir)
    inner = [
        path.relative_to(store).parts if store in path.parents else [path.name] for path in folders
    ]
    title = prefix + "-vs-".join(map("-".join, inner))
    return Path(flags.store_dir, f"{file_name(title)}.png")


def _images(flags: Flags) -> list[str]:
    return [name for name in flags.runs if name.lower().endswith(".png")]


def _folder(store: Store, name: str, flag: str) -> RunFolder:
    for path in (store.path / name, Path(name)):
        with contextlib.suppress(OSError):
            # Metrics are enough, since the checkpoints may have stayed on a server.
            if any(metrics_log.has_rows(run.path) for run in _runs(RunFolder(path))):
                return RunFolder(path)
    if isinstance(found := store.find(name), Path):
        raise UserError(f"{flag} takes runs' names or folders, and {found} is a file.")
    return found


def _runs(folder: RunFolder) -> list[RunFolder]:
    return [folder] if metrics_log.has_rows(folder.path) else folder.seeds() or [folder]


def _curves(run: RunFolder) -> dict[str, Curve]:
    return curves_in(run.path) if metrics_log.has_rows(run.path) else {}


def _experiments(folders: dict[str, RunFolder]) -> list[list[str]]:
    """Pool single runs that differ only in their seed. A multi-seed run is a pool of its own."""
    pools: list[tuple[Any, dict[Any, str]]] = []
    for name, folder in folders.items():
        can_pool = len(folders) > 1 and folder.config.exists() and _runs(folder) == [folder]
        config = yaml_file.read(folder.config) if can_pool else {"name": name}
        if is_unnamed(config.get("env")):  # two such names may stand for different tasks
            config = {"name": name}
        # An older config lacks the later settings, which is the same as leaving them unset.
        keys = config.keys() - _INCIDENTAL
        settings = {key: config[key] for key in keys if config[key] is not None}
        seeds = str(config.get("seed")), str(config.get("env_seed"))
        pool = next((runs for same, runs in pools if same == settings and seeds not in runs), None)
        if pool is None:
            pools.append((settings, pool := {}))
        pool[seeds] = name
    return [[*pool.values()] for _, pool in pools]
