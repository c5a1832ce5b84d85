"""What a command line asks for, checked in full before anything is started or written."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from .. import algorithms, plugins
from ..checkpoint import recovery, trust
from ..checkpoint.format import Checkpoint
from ..checkpoint.policies import require_same, require_same_networks
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..config import demos, yaml_file
from ..config.merge import Layer, chosen, merge
from ..config.mlagents import trainer_file
from ..config.mlagents.trainer_section import Command
from ..config.parse import spelling
from ..config.run_settings import TWEAKS, UNITY
from ..config.schema import OTHERS, Config
from ..contract import Source, UserError
from ..demonstrations import reading
from ..demonstrations.episodes import Demonstrations
from ..errors import require_extra
from ..settings import OffPolicy
from ..training import curriculum, hardware
from ..training.learners import self_play_on_ray
from . import inherited
from .flags import Flags

Locate = Callable[[str, Callable[[str], None]], Source]  # as `envs.locate`
_REAL_TIME = {"time_scale": 1, "target_frame_rate": 60}  # for a test that a person watches
_TEST_SEEDS = 2**29  # added to the training seed, so that a test meets fresh episodes


@dataclass(frozen=True)
class Plan:
    flags: Flags
    config: Config
    start: Checkpoint | None
    folder: RunFolder | None  # of the run that is resumed
    demos: tuple[Demonstrations, ...] = ()

    @property
    def is_group(self) -> bool:
        return self.folder.is_group() if self.folder else self.config.run.models > 1

    def environment(self) -> dict[str, Any]:
        """Arguments for `envs.make`."""
        run, flags = self.config.run, self.flags
        copies, seed = run.copies, run.seed if run.env_seed is None else run.env_seed
        if flags.tests:
            copies, seed = min(copies, flags.iter), seed + _TEST_SEEDS
        elif self.config.is_offline:
            copies = 1
        elif flags.resume and self.start:  # fresh episodes must not be its first again
            seed += sum(it["state"]["frames"] for it in self.start.behaviors.values())
        player = dataclasses.asdict(self.config.player) if self.config.player else {}
        player.pop("recorded_on", None)  # which is about files
        if self.config.parameters:
            goes_on = self.start and (flags.resume or flags.tests)
            lessons = self.start.run["lessons"] if self.start and goes_on else None
            player["parameters"] = curriculum.Curriculum(self.config, lessons).values()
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
            **{name: getattr(run, name) for name in ("timeout", *TWEAKS)},
            **({"idle_steps": None} if flags.tests else {}),
            **player,
        }


@contextlib.contextmanager
def claimed(flags: Flags) -> Iterator[Flags]:
    """Lock the run to resume before it is read, and name it, since the newest may change."""
    if not flags.resume or flags.print_config:
        yield flags
        return
    folder, _ = _to_resume(flags)
    with folder.locked():
        yield dataclasses.replace(flags, name=flags.name or folder.path.name)


def make(flags: Flags, locate: Locate, read_unity: reading.ReadUnity | None = None) -> Plan:
    store = Store(Path(flags.store_dir))
    if flags.resume:
        folder, path = _to_resume(flags)
    else:
        folder, path = None, checkpoint_path(flags) if flags.load or flags.tests else None
    start = recovery.read(path, flags.resume) if path else None
    given = _given(flags, start)
    named = {key: it for layer in given for key in plugins.SETTINGS if (it := layer.get(key))}
    origin = path or (folder and folder.path)
    stranger = origin if origin and not trust.is_own(origin, store, start) else None
    if path and start:
        start = trust.with_named_code(start, path, store, plugins.named_in(named))
    if folder:
        stored = inherited.of_the_run(folder, start)
    else:
        stored = inherited.of_the_checkpoint(flags, path, start, is_own=not stranger)
    if stranger:
        trust.require_named(stored.values, stranger, named)
    read, recorded = _reader(read_unity), Layer({})
    if flags.trains and not stored.get("env"):
        recorded = inherited.of_the_demos(given, read)
    is_named = any(layer.get("env") for layer in given)
    suspect = None if is_named else recorded.source or stranger
    source = locate(
        chosen("env", [stored, recorded, *given]),
        lambda program: trust.refuse_program(suspect, program) if suspect else None,
    )
    if not is_named or inherited.is_same_task(recorded.get("env") or "", source.name):
        given.insert(0, recorded)
    if start and source.name != start.config["env"] and not flags.resume:
        stored = inherited.moved(stored, start, source)
    if flags.tests and flags.graphic and source.kind in UNITY:
        given.insert(0, Layer(_REAL_TIME))
    if (seed := _env_seed(flags, source)) is not None:
        given.append(Layer({"env_seed": seed}))

    if names_demos := bool(chosen("demos", given)):  # which may be from another package
        kept = {key: value for key, value in stored.values.items() if key != "recorded_on"}
        stored = stored._replace(values=kept)

    # Format 1 lacks the later settings, and a preset must not change those in mid-run.
    preset = not (flags.resume and str(stored.get("version")) == "1")
    config = merge(source.name, source.kind, [stored._replace(inherited=True), *given], preset)
    gives_arguments = any(layer.get("player_args") is not None for layer in given)
    if stranger and config.player and config.player.player_args and not gives_arguments:
        trust.refuse_arguments(stranger, config.player.player_args)
    # A behavior's own demonstrations come with the setting that learns from them.
    is_stray = flags.trains and names_demos and not any(it.demos for it in config.all_behaviors())
    config = demos.settled(config, named=is_stray)
    if start:
        _require_fit(flags, config, start, source)
    if flags.trains:
        curriculum.require_budget(config)
    if not (flags.resume or flags.tests or flags.print_config):
        store.require_free(flags.name)
    if source.kind == "editor" and "copies" not in flags.settings:
        config = dataclasses.replace(config, run=dataclasses.replace(config.run, copies=1))
    learns = flags.trains and not flags.print_config
    plan = Plan(flags, config, start, folder, demos.read_all(config, read) if learns else ())
    if learns and flags.resume and start and not names_demos:
        _require_same_demos(plan, start)
    if not flags.print_config:
        _require_means(plan, source)
    return plan


def checkpoint_path(flags: Flags) -> Path:
    """The checkpoint to test, film or export."""
    if not (run := flags.load or flags.name):
        job = "test" if flags.tests else "export"
        raise UserError(f"There is nothing to {job}. Name a run or a checkpoint with --load.")
    return Store(Path(flags.store_dir)).checkpoint(run, or_pretrained=bool(flags.load))


def _given(flags: Flags, start: Checkpoint | None) -> list[Layer]:
    """The layers that the command line names, weakest first."""
    layers = [Layer(flags.assignments, "--set"), Layer(flags.settings)]
    if flags.sampler:
        layers.insert(0, _sampler_layer(flags.sampler))
    if name := flags.config_file:
        data = yaml_file.read(Path(name))
        if trainer_file.is_one(data):
            layers.insert(0, trainer_file.translate(data, name, _command(flags, start, layers)))
        else:
            layers.insert(0, Layer(data, name))
    return layers


def _command(flags: Flags, start: Checkpoint | None, layers: list[Layer]) -> Command:
    def gives(setting: str) -> bool:
        return any(layer.get(setting) is not None for layer in layers)

    remembers = not start or any(start.settings(it).get("rnn") for it in start.behaviors)
    return Command(
        algorithm=chosen("algorithm", layers) if gives("algorithm") else None,
        trains=flags.trains,
        loads=flags.resume or start is not None,
        reads_demos=flags.trains and not (flags.print_config or gives("demos")),
        allows_memory=remembers or gives("rnn"),
    )


def _env_seed(flags: Flags, source: Source) -> int | None:
    seeds = {"--gym-env-seed": flags.gym_env_seed, "--unity-env-seed": flags.unity_env_seed}
    right, wrong = reversed(seeds) if source.kind in UNITY else seeds
    if seeds[right] is None and seeds[wrong] is not None:
        raise UserError(f"{wrong} does not seed {source.name}. Give {right}.")
    return seeds[right]


def _require_fit(flags: Flags, config: Config, start: Checkpoint, source: Source) -> None:
    """Refuse settings that the stored brains cannot go on with."""
    for behavior in start.behaviors:
        brain, settings = config.behavior(behavior), start.settings(behavior)
        if flags.resume or flags.tests:
            require_same("algorithm", brain.algorithm, settings)
        require_same_networks(brain, settings)
        if flags.resume and isinstance(brain.settings, OffPolicy) and "prioritized" in settings:
            require_same("prioritized", brain.settings.prioritized, settings)
        if flags.resume and (had := settings.get("self_play", False)) != bool(brain.self_play):
            raise UserError(
                f"{behavior} began {'with' if had else 'without'} self_play, and a resume cannot "
                "change that. Leave out what sets it, be it --config-file or --set, or train a new "
                "run from it with --load."
            )
    renamed = PureWindowsPath(source.name).name != PureWindowsPath(start.config["env"]).name
    if flags.resume and renamed and source.kind not in UNITY:  # a file may move, though
        require_same("env", source.name, start.config)


def _require_same_demos(plan: Plan, start: Checkpoint) -> None:
    stored = dict(zip(start.config.get("demos", ()), start.run.get("demos", ()), strict=False))
    for name, shown in zip(plan.config.run.demos, plan.demos, strict=True):
        if stored.get(name, shown.digest) != shown.digest:
            raise UserError(
                f"The demonstrations have changed since the run learned from {name}. "
                "Put that back, or give --demos to go on with the files as they are."
            )


def _reader(read_unity: reading.ReadUnity | None) -> demos.Read:
    """It reads each file once."""
    once = functools.cache(functools.partial(reading.read, read_unity=read_unity))
    return lambda name, late: once(str(Path(name).absolute()), late)


def _sampler_layer(name: str) -> Layer:
    """Parameters stand at the top of the file, or under `environment_parameters`."""
    data = yaml_file.read(Path(name))
    interval = {key: data.pop(key) for key in [*data] if spelling(key) == "resampling_interval"}
    parameters = Layer(data).get("environment_parameters") or data
    if not parameters:
        raise UserError(f"{name} names no parameter. Add a line such as 'mass: 2'.")
    return Layer({"environment_parameters": parameters, **interval}, name)


def _require_means(plan: Plan, source: Source) -> None:
    flags, run = plan.flags, plan.config.run
    if flags.ray and plan.is_group:  # the GPUs that count are the cluster's
        if hardware.spell_device(run.device) not in ("auto", "cpu", "cuda:0"):
            raise UserError("Ray chooses each seed's GPU. Give --cuda, without a number.")
    else:
        hardware.require_device(run.device)
    if not flags.trains:
        return
    if run.wandb:
        require_extra("wandb", "--use-wandb")
    if flags.ray and plan.config.is_offline and not plan.is_group:
        raise UserError(f"{run.algorithm} has no copies to share out. Leave out --ray, or add -m.")
    if flags.ray and not plan.is_group:
        names = [it.algorithm for it in plan.config.all_behaviors()]
        teams = [*filter(algorithms.is_centralized, names)]
        if teams:
            raise UserError(f"{teams[0]} needs its copies on one machine. Leave out --ray.")
        # Where only some have it, the scene will tell whether any of those appears.
        if all(map(plan.config.self_play, plan.config.behaviors or [OTHERS])):
            raise self_play_on_ray()
    if source.kind == "editor" and not plan.config.is_offline and (flags.ray or run.models > 1):
        flag = "--ray" if flags.ray else "-m"
        raise UserError(
            f"{flag} needs a Unity build, as there is only one editor. Give it with -e."
        )
    if plan.folder and plan.is_group:
        wanted = [*map(plan.folder.seed, range(run.seed, run.seed + run.models))]
        if dropped := [it.path.name for it in plan.folder.seeds() if it not in wanted]:
            raise UserError(
                f"That would leave out {dropped[0]}. Leave out -m and --seed, or resume one seed "
                f"alone, as with -n {plan.folder.path.name}/{dropped[0]}."
            )
    if run.models > 1 and not plan.is_group:
        raise UserError(
            "That run has one seed. Leave out -m, or start several from it with --load."
        )
    if flags.ray:  # last, so that nobody installs it for what cannot work
        require_extra("ray", "--ray")


def _to_resume(flags: Flags) -> tuple[RunFolder, Path | None]:
    """The run, and its checkpoint. For a group, that of any seed that has a whole one."""
    store = Store(Path(flags.store_dir))
    found = store.find(flags.name) if flags.name else store.newest()
    if isinstance(found, RunFolder):
        if not found.is_group():
            return found, found.checkpoint()
        return found, next(
            filter(recovery.is_intact, (it.checkpoint() for it in found.seeds())), None
        )
    folder = RunFolder(found.parent.parent)
    # Going back drops what came after, so it is only for a run that has lost its last checkpoint.
    last = folder.checkpoint()
    if found != last and (found not in folder.numbered() or recovery.is_intact(last)):
        raise UserError("--resume takes a run's name. To start from a file, use --load.")
    return folder, found
