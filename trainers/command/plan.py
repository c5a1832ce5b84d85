"""What a command line asks for, checked in full before anything is started or written."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import algorithms
from ..errors import UserError
from ..session import config_file
from ..session.checkpoint import Checkpoint
from ..session.config import Config, Layer, chosen, merge
from ..session.folder import RunFolder, Store
from .flags import Flags

if TYPE_CHECKING:
    from envs import Source

_BRAIN = ("algorithm", "hidden", "normalize")  # settings that weights are tied to
_UNITY = ("unity", "editor")
_TEST_SEEDS = 2**29  # added to the training seed, so that a test meets fresh episodes


@dataclass(frozen=True)
class Plan:
    flags: Flags
    config: Config
    kind: str  # of environment
    start: Checkpoint | None
    start_path: Path | None

    def environment(self) -> dict[str, Any]:
        """Arguments for `envs.make`."""
        run, flags = self.config.run, self.flags
        copies, seed = run.copies, run.seed if run.env_seed is None else run.env_seed
        if flags.tests:
            copies, seed = min(copies, flags.iter), seed + _TEST_SEEDS
        elif flags.resume and self.start:  # not the episodes that the run began with
            seed += sum(it["state"]["frames"] for it in self.start.behaviors.values())
        return {
            "name": run.env,
            "copies": copies,
            "seed": seed % 2**31,
            "max_steps": run.max_steps,
            "show": flags.graphic or flags.render_episode is not None,
            "show_from": flags.render_episode or 0,
            "port": flags.port,
            "host": flags.host,
            "scene": run.scene,
        }


def make(flags: Flags, locate: Callable[[str], Source]) -> Plan:
    store = Store(Path(flags.store_dir))
    given = [Layer(flags.assignments, "--set"), Layer(flags.settings)]
    if flags.config_file:
        given.insert(0, Layer(config_file.read(Path(flags.config_file)), flags.config_file))

    path = _starting_point(flags, store)
    start = Checkpoint.read(path) if path else None
    stored = _stored(flags, path, start) if path and start else Layer({})
    name = chosen("env", [stored, *given])
    if path and start and not start.written_here and name != chosen("env", given):
        _require_trust(name, path, store)
    source = locate(name)
    moved = start is not None and source.name != start.config["env"]
    if moved and not flags.resume:  # these belonged to the other environment
        kept = {key: it for key, it in stored.values.items() if key in (*_BRAIN, "seed")}
        stored = Layer(kept, stored.source)
    seed = flags.unity_env_seed if source.kind in _UNITY else flags.gym_env_seed
    if seed is not None:
        given.append(Layer({"env_seed": seed}))

    if start and (flags.resume or flags.tests):
        wanted = algorithms.canonical(chosen("algorithm", [stored, *given]))
        _require_same("algorithm", wanted, start)
    config = merge(source.name, source.kind, [stored, *given])
    if start:
        _require_same("hidden", config.as_data()["hidden"], start)
    if start and flags.resume and moved and source.kind not in _UNITY:
        _require_same("env", source.name, start)
    if not (flags.resume or flags.tests or flags.print_config):
        store.require_free(flags.name)
    if source.kind == "editor" and "copies" not in flags.settings:
        config = dataclasses.replace(config, run=dataclasses.replace(config.run, copies=1))
    return Plan(flags, config, source.kind, start, path)


def _starting_point(flags: Flags, store: Store) -> Path | None:
    if flags.resume:
        path = store.checkpoint(flags.name) if flags.name else store.newest()
        if path != RunFolder(path.parent.parent).checkpoint():
            raise UserError("--resume takes a run's name. To start from a file, use --load.")
        return path
    if run := flags.load or (flags.name if flags.tests else None):
        return store.checkpoint(run)
    if flags.tests:
        raise UserError("There is nothing to test. Name a run or a checkpoint with --load.")
    return None


def _stored(flags: Flags, path: Path, start: Checkpoint) -> Layer:
    """The settings that come from the checkpoint or its run."""
    if flags.resume:
        file = RunFolder(path.parent.parent).config  # which the user may have edited
        if file.exists():
            return Layer(config_file.read(file), str(file))
        return Layer(start.config, str(path))
    kept = [*_BRAIN, "env", "scene"]
    kept += ["max_steps", "copies", "seed", "env_seed"] if flags.tests else []
    return Layer({name: start.config[name] for name in kept if name in start.config}, str(path))


def _require_trust(env: str, path: Path, store: Store) -> None:
    """A checkpoint from elsewhere must not choose code for us to run."""
    names_code = ":" in env or "." in Path(env).name or Path(env).exists()
    if names_code and not path.resolve().is_relative_to(store.path.resolve()):
        raise UserError(
            f"{path} was written elsewhere, and its environment {env!r} is a program. "
            "If you trust that program, name it with -e."
        )


def _require_same(setting: str, value: object, start: Checkpoint) -> None:
    if value != start.config[setting]:
        fix = "" if setting == "hidden" else ", or train a new run from it with --load"
        raise UserError(
            f"The checkpoint has {setting} {start.config[setting]}, not {value}. "
            f"Leave {setting} unset{fix}."
        )
