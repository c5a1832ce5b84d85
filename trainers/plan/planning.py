"""What a request asks for, checked in full before anything is started or written."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from .. import contract, plugins
from ..checkpoint import recovery, trust
from ..checkpoint.format import Checkpoint
from ..checkpoint.mlagents import reading as mlagents
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..config import demos, migrations
from ..config.merge import merge
from ..config.parse import is_given, strongest
from ..config.run_settings import PREPROCESSING
from ..config.schema import Config
from ..contract import Env, UserError, locate
from ..demonstrations import reading
from ..demonstrations.episodes import Demonstrations
from ..inference.finding import find_brains, refuse_brains
from ..training import curriculum
from . import check, init_paths, job, robots, sources
from .request import Request

R = TypeVar("R", bound=Request)
_ENV_SETTINGS = ("max_steps", "scene", "timeout", *PREPROCESSING)


@dataclass(frozen=True)
class Plan(Generic[R]):
    flags: R
    config: Config
    start: Checkpoint | None
    folder: RunFolder | None  # of the run that is resumed
    demos: tuple[Demonstrations, ...] = ()

    @property
    def is_group(self) -> bool:
        """Whether it trains several seeds."""
        return self.folder.is_group() if self.folder else self.config.run.models > 1

    def environment(self) -> dict[str, Any]:
        """Return the arguments for `envs.make`."""
        run, flags = self.config.run, self.flags
        copies, seed = run.copies, self._first_seed()
        if flags.env_object is None or not locate(flags.env_object).copies:
            needed = flags.iter if flags.tests else 1 if self.config.is_offline else copies
            copies = min(copies, needed)
        if flags.tests:
            seed = seed_of_test(seed)
        elif flags.resume and self.start:  # new episodes must not repeat the run's first ones
            seed += sum(saved["state"]["frames"] for saved in self.start.behaviors.values())
        unity = dataclasses.asdict(self.config.player) if self.config.player else {}
        unity.pop("recorded_on", None)  # which describes demonstrations, not the player
        if self.config.player:  # `envs` imports a file itself, on whichever machine plays
            names = self.config.player.side_channels
            named = [plugins.load(it) if plugins.is_from_python(it) else it for it in names]
            unity["side_channels"] = [*named, *flags.channel_objects]
        if self.config.parameters:
            continues = flags.resume or flags.tests or flags.takes_over
            lessons = self.start.run["lessons"] if self.start and continues else None
            unity["parameters"] = curriculum.Curriculum(self.config, lessons).values()
        is_build = self.config.player and run.env != "unity"
        return {
            "name": run.env if flags.env_object is None else flags.env_object,
            "copies": copies,
            "seed": seed % 2**31,
            "show": flags.graphic or flags.render_episode is not None,
            "show_from": flags.render_episode or 0,
            "port": flags.port or (flags.base_port if is_build else None),
            "host": flags.host,
            **{name: getattr(run, name) for name in _ENV_SETTINGS},
            **({"idle_steps": None} if flags.tests else {"training": flags.trains}),
            **unity,
        }

    def opened_env(self) -> contextlib.AbstractContextManager[Env]:
        """The environment, for a `with` block. One that was given ready stays open."""
        if self.flags.has_ready_env:
            return contextlib.nullcontext(self.flags.env_object)
        options = self.environment()
        continues = self.flags.resume or self.flags.tests
        if not continues or locate(options["name"]).kind != "gymnasium":
            return contract.make(**options)
        # What a constructor draws from the global generators is part of the task that was learned.
        stored = self.start.config if self.start else {}
        seeds = stored.get("env_seed"), stored.get("seed"), self._first_seed()
        first = next(seed for seed in seeds if seed is not None)
        seed, options["seed"] = options["seed"], first % 2**31
        with contextlib.ExitStack() as undo:
            env = undo.enter_context(contract.make(**options))
            env.reseed(seed)
            undo.pop_all()
        return env

    def _first_seed(self) -> int:
        run = self.config.run
        return run.seed if run.env_seed is None else run.env_seed


def make(flags: R, start: Checkpoint | None = None) -> Plan[R]:
    """`start` stands in for the file that the request would `load`."""
    flags = job.settled(flags)
    store = Store(Path(flags.store_dir))
    origin = sources.Origin(None, None, start, start.foreign) if start else _origin(flags)
    read = functools.cache(reading.read)

    # Read each source of settings into a layer.
    given = sources.given_by_user(flags, origin.checkpoint)
    code = {key: own for layer in given for key in plugins.SETTINGS if (own := layer.get(key))}
    if start:  # whose policies are built, so their code has been approved
        origin = origin._replace(checkpoint=start.with_code(trust.policy_code(code)))
    elif origin.path and origin.checkpoint:
        checkpoint = trust.with_named_code(origin.checkpoint, origin.path, store, code)
        origin = origin._replace(checkpoint=checkpoint)
    env, layers = sources.all_layers(flags, origin, given, read)

    # Parse, merge and check the layers. No preset may change a setting in the middle of a run.
    preset = not (flags.resume and migrations.lacks_later_settings(layers[0].values))
    # The owner of an object, or EnvPool, has chosen its preprocessing.
    is_made = flags.has_ready_env or bool(env.copies or env.task_id)
    config = merge(env.name, env.kind, layers, preset, not is_made, env.task_id)
    if env.kind == "mimic":
        config = robots.with_absolute_files(config)

    # Check the config against its checkpoint, its demonstrations and this machine.
    start, player = origin.checkpoint, config.player
    if origin.untrusted and player and player.player_args and not is_given("player_args", given):
        trust.refuse_arguments(origin.untrusted, player.player_args)
    names_demos = bool(strongest("demos", given))
    # Files in a behavior's section come with the setting that learns from them, so may go unused.
    has_own_demos = any(behavior.demos for behavior in config.all_behaviors())
    config = demos.settled(config, named=flags.trains and names_demos and not has_own_demos)
    if start and not sources.tests_without_algorithm(flags, origin):
        check.require_compatible(flags, config, env, start)
    if flags.trains:
        curriculum.require_budget(config)
    if flags.print_config:
        return Plan(flags, config, start, origin.folder)
    if flags.has_folder and not (flags.resume or flags.tests):
        store.require_free(flags.name, flags.force)
    files = demos.read_all(config, read) if flags.trains else ()
    if flags.resume and start and not names_demos:
        check.require_same_demos(config, files, start)
    plan = Plan(flags, config, start, origin.folder, files)
    check.require_resources(flags, config, env, origin.folder, plan.is_group)
    return plan


@contextlib.contextmanager
def claimed(flags: R) -> Iterator[R]:
    """Lock the run to resume before it is read, and name it, since the newest run may change."""
    flags = job.settled(flags)
    if not flags.resume or flags.print_config:
        yield flags
        return
    folder, _ = _run_to_resume(flags)
    with folder.locked():
        yield dataclasses.replace(flags, name=flags.name or folder.path.name)


def seed_of_test(seed: int) -> int:
    """A test plays other episodes than training did."""
    return (seed + 2**29) % 2**31


def checkpoint_path(flags: Request) -> Path:
    """Return the checkpoint to test, export or start a new run from."""
    if not (run := flags.load or flags.initialize_from or flags.name):
        verb = "test" if flags.tests else "export"
        raise UserError(f"There is nothing to {verb}. Name a run or a checkpoint with --load.")
    refuse_brains(Store(Path(flags.store_dir)), run)
    return Store(Path(flags.store_dir)).checkpoint(run, or_pretrained=bool(flags.load))


def _origin(flags: Request) -> sources.Origin:
    tested = flags.tests and (flags.load or flags.initialize_from or flags.name)
    if tested and (brains := find_brains(Store(Path(flags.store_dir)), tested)):
        return sources.Origin(None, None, brains, None)
    folder, path = _run_to_resume(flags) if flags.resume else (None, None)
    checkpoint = None
    if flags.init_paths:
        path, checkpoint = init_paths.combined(flags)
    elif flags.takes_over:
        checkpoint = mlagents.read(path := checkpoint_path(flags), continues=True)
    elif flags.load or flags.initialize_from or flags.tests:
        path = checkpoint_path(flags)
    checkpoint = checkpoint or (recovery.read(path, flags.resume) if path else None)
    place = path or (folder.path if folder else None)
    is_trusted = not place or trust.is_trusted(place, Store(Path(flags.store_dir)), checkpoint)
    return sources.Origin(folder, path, checkpoint, untrusted=None if is_trusted else place)


def _run_to_resume(flags: Request) -> tuple[RunFolder, Path | None]:
    """Return the run and its checkpoint. With several seeds, that is the first intact one."""
    store = Store(Path(flags.store_dir))
    found = store.find(flags.name) if flags.name else store.newest()
    if isinstance(found, RunFolder):
        if not found.is_group():
            return found, found.checkpoint()
        checkpoints = (seed.checkpoint() for seed in found.seeds())
        return found, next(filter(recovery.is_intact, checkpoints), None)
    folder = RunFolder(found.parent.parent)
    # Going back discards what came after, so it is only for a run that lost its last checkpoint.
    last = folder.checkpoint()
    if found != last and (found not in folder.numbered() or recovery.is_intact(last)):
        raise UserError("--resume takes a run's name. To start from a file, use --load.")
    return folder, found
