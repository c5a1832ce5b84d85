"""The layers of settings that a request has: flags, files, a stored run and a recording."""

import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .. import plugins
from ..checkpoint import trust
from ..checkpoint.format import Checkpoint
from ..checkpoint.mlagents.conversion import ORIGIN, TRAINING_SETTINGS
from ..checkpoint.policies import structural_settings
from ..checkpoint.run_folder import RunFolder
from ..config import demos, migrations, yaml_file
from ..config.mlagents import old_formats, output_section, run_sections, trainer_file
from ..config.mlagents.context import CommandContext
from ..config.parse import Layer, is_given, strongest
from ..config.run_settings import PREPROCESSING, UNITY, RunSettings, UnitySettings
from ..config.values import spelling
from ..contract import Source, UserError, has_display, is_unnamed, locate, warn
from ..setting_fields import fields
from ..training.scores.record import task_name
from . import robots
from .request import Request

# Settings that a new run takes along with a policy's weights, though it may change them.
_POLICY_SETTINGS = ("log_std", "max_log_std", "normalize", "observation_clip", "gumbel_temperature")
_INPUT_SETTINGS = ("frame_stack", "resize", "grayscale", "action_repeat", "atari_preprocessing")
_REAL_TIME = {"time_scale": 1, "target_frame_rate": 60}  # for a test that a person watches


class Origin(NamedTuple):
    """What a request starts from. A run that starts from scratch has none of these."""

    folder: RunFolder | None  # of the run to resume
    path: Path | None  # of the checkpoint
    checkpoint: Checkpoint | None
    untrusted: Path | None  # the checkpoint or folder, if it was written elsewhere


def given_by_user(flags: Request, start: Checkpoint | None) -> list[Layer]:
    """Return the layers of --config-file, --sampler, --set and the other flags, weakest first."""
    layers = [Layer(flags.assignments, "--set"), Layer(flags.settings)]
    if flags.sampler:
        layers.insert(0, _sampler_file(flags.sampler))
    if flags.curriculum:
        layers.insert(0, _curriculum_file(Path(flags.curriculum)))
    if not flags.config_file:
        return layers
    data, source = flags.config_data or {}, flags.config_file
    if not flags.has_trainer_file:
        return [Layer(data, source), *layers]
    return [trainer_file.translate(data, source, _context(flags, start, layers)), *layers]


def all_layers(
    flags: Request, origin: Origin, given: list[Layer], read: demos.Read
) -> tuple[Source, list[Layer]]:
    """Return the environment, and every layer above its presets, from the stored one up."""
    stored = _resumed(origin.folder, origin.checkpoint) if origin.folder else _loaded(flags, origin)
    if origin.folder and flags.has_trainer_file:
        given = [output_section.keeping_no_fewer(given[0], stored), *given[1:]]
    if flags.is_mlagents:  # which waits for the editor, whatever a stored run was trained in
        given = [Layer({"env": "unity"}), *given]
    if origin.untrusted:
        built = () if origin.path or origin.folder else plugins.MODULES  # approved on loading
        trust.require_named(
            stored.values, origin.untrusted, lambda name: name in built or is_given(name, given)
        )
    names_env = flags.env_object is not None or is_given("env", given)
    recorded = Layer({})
    if flags.trains and not (stored.get("env") or flags.has_ready_env):
        recorded = _recorded(given, read, names_env)

    suspect = None if names_env else recorded.source or origin.untrusted
    if flags.env_object is not None:
        env = _source_of(flags)
    else:
        env = locate(
            strongest("env", [stored, recorded, *given]),
            lambda program: trust.refuse_program(suspect, program) if suspect else None,
        )
    if origin.checkpoint and not flags.resume:
        stored = _in_other_env(stored, flags, origin, env)
    if strongest("demos", given):  # new files may have been recorded on another package
        kept = {key: value for key, value in stored.values.items() if key != "recorded_on"}
        stored = stored._replace(values=kept)

    layers = [stored._replace(inherited=True)]
    if flags.is_mlagents:
        layers = _with_mlagents_defaults(flags, origin, env, layers[0], given)
    if flags.tests and flags.graphic and env.kind in UNITY:
        layers.append(Layer(_REAL_TIME))
    if not names_env or task_name(recorded.get("env") or "") == task_name(env.name):
        layers.append(recorded)
    if origin.checkpoint and not flags.resume and _had_one_instance(origin.checkpoint, env):
        layers.append(Layer({"copies": 1}))
        if flags.trains and not is_given("copies", given):
            warn("Using one copy, as the run that is loaded did. For more, set copies.")
    if env.copies:
        layers.append(Layer({"copies": env.copies}))
    if flags.has_ready_env:  # so that the config says how it was made
        defaults = {name: getattr(RunSettings, name) for name in PREPROCESSING}
        layers.append(Layer({**defaults, **flags.env_object.options}))
    if flags.is_mlagents and env.kind == "editor" and any(own.get("player_args") for own in given):
        warn("The editor takes no arguments, so those for a build are left out.")
        given = [*given, Layer({"player_args": ()})]
    if flags.takes_over and origin.checkpoint:
        given = [*given, _ratings(origin.checkpoint)]
    return env, [*layers, *given, _flags_for_env(flags, env)]


def tests_without_algorithm(flags: Request, origin: Origin) -> bool:
    """Whether a test leaves out the policies' settings: they are built, or no file has them."""
    if not (flags.tests and (start := origin.checkpoint)):
        return False
    names = [start.config["algorithm"], *(start.settings(b)["algorithm"] for b in start.behaviors)]
    return not origin.path or any(map(plugins.has_no_file, names))


def _context(flags: Request, start: Checkpoint | None, layers: list[Layer]) -> CommandContext:
    is_recurrent = start and any(start.settings(name).get("rnn") for name in start.behaviors)
    without_path = [name for name, path in flags.init_paths.items() if not path]
    return CommandContext(
        algorithm=strongest("algorithm", layers) if is_given("algorithm", layers) else None,
        trains=flags.trains,
        loads=flags.resume or start is not None,
        reads_demos=flags.trains and not (flags.print_config or is_given("demos", layers)),
        allows_memory=not start or start.by_section or is_recurrent or is_given("rnn", layers),
        fresh=() if flags.initialize_from else without_path,
    )


def _with_mlagents_defaults(
    flags: Request, origin: Origin, env: Source, stored: Layer, given: list[Layer]
) -> list[Layer]:
    """Return the stored layer, between what `mlagents-learn` assumes for learning and for a run."""
    below: list[Layer] = []
    above: dict[str, Any] = {}
    if flags.trains and flags.resume:
        above["greedy"] = False
    elif flags.trains:
        above["seed"] = secrets.randbelow(10_000)
        if not (flags.config_file or is_given("algorithm", given)):
            context = _context(flags, origin.checkpoint, given)
            defaults = trainer_file.translate({"default_settings": {}}, "the defaults", context)
            below.append(defaults._replace(inherited=True))
    if env.kind in UNITY:
        is_watched = flags.tests or is_given("width", given) or is_given("height", given)
        above |= run_sections.PLAYER_DEFAULTS
        above["monitor"] = is_watched and env.kind == "unity" and has_display()
    return [*below, stored, Layer(above, inherited=True)]


def _ratings(start: Checkpoint) -> Layer:
    """The Elo ratings that a run of `mlagents-learn` had reached."""
    ratings = _only(start.run.get("ratings", {}), start.behaviors)
    return Layer({"behaviors": {name: {"self_play_elo": elo} for name, elo in ratings.items()}})


def _had_one_instance(start: Checkpoint, env: Source) -> bool:
    """Whether both environments are users' own, and the first may have been a real robot."""
    are_users = ":" in env.name and ":" in start.config["env"] and env.kind == "gymnasium"
    return are_users and start.config.get("copies") == 1 and not env.copies


def _source_of(flags: Request) -> Source:
    env = flags.env_object
    if flags.has_ready_env:
        return Source(env.name, env.kind, env.can_remake, env.task_id)
    return locate(env)


def _sampler_file(name: str) -> Layer:
    """The parameters are at the top of the file, or under `environment_parameters`."""
    data = yaml_file.read(Path(name))
    interval = {key: data.pop(key) for key in [*data] if spelling(key) == "resampling_interval"}
    parameters = Layer(data).get("environment_parameters") or data
    if not parameters:
        raise UserError(f"{name} names no parameter. Add a line such as 'mass: 2'.")
    return Layer({"environment_parameters": parameters, **interval}, name)


def _curriculum_file(path: Path) -> Layer:
    """An old curriculum: a file with a section for each behavior, or a JSON file for each."""
    files = sorted(path.glob("*.json")) if os.path.isdir(path) else [path]  # noqa: PTH112
    sections: dict[str, Any] = {}
    for file in files:
        data = yaml_file.read(file)
        sections |= {file.stem: data} if old_formats.is_curriculum(data) else data
    if not sections:
        raise UserError(f"{path} holds no curriculum. Give a file with thresholds and parameters.")
    return Layer({"environment_parameters": old_formats.curricula(sections, str(path))}, str(path))


def _flags_for_env(flags: Request, env: Source) -> Layer:
    """Return the settings that depend on the kind of environment."""
    seeds = {"--gym-env-seed": flags.gym_env_seed, "--unity-env-seed": flags.unity_env_seed}
    right, wrong = reversed(seeds) if env.kind in UNITY else seeds
    if seeds[right] is None and seeds[wrong] is not None:
        raise UserError(f"{wrong} does not seed {env.name}. Give {right}.")
    values = {} if seeds[right] is None else {"env_seed": seeds[right]}
    if env.kind == "editor" and "copies" not in flags.settings:
        values["copies"] = 1
    return Layer(values)


def _resumed(folder: RunFolder, start: Checkpoint | None) -> Layer:
    """The run's config file is preferred to its checkpoint, since the user may have edited it."""
    if start and not folder.config.exists():
        return Layer(migrations.for_resuming(start.config), str(folder.checkpoint()))
    return Layer(migrations.for_resuming(yaml_file.read(folder.config)), str(folder.config))


def _loaded(flags: Request, origin: Origin) -> Layer:
    """Return the settings that a test or a new run takes from a checkpoint."""
    if not (start := origin.checkpoint):
        return Layer({})
    kept = ["env", "scene", "player_args", "side_channels", *PREPROCESSING]
    if flags.tests:  # under the conditions of training
        kept += ["max_steps", "copies", "seed", "env_seed", "timeout", "environment_parameters"]
        kept += ["sample", *fields(UnitySettings)]
    elif not origin.untrusted and start.config.get("demos"):
        kept += ["demos", "demo_episodes", "late_actions", "recorded_on"]
    source = str(origin.path or "the policy's run")
    return Layer(
        _only(migrations.with_task(start.config), kept) | _policy_settings(flags, origin), source
    )


def _in_other_env(stored: Layer, flags: Request, origin: Origin, env: Source) -> Layer:
    """Return the part of a checkpoint's settings that still applies in `env`."""
    previous = stored.get("env")
    is_same_name = task_name(env.name) == task_name(previous) and not is_unnamed(previous)
    if flags.is_same_object or (is_same_name and not robots.is_another(env, previous)):
        return stored
    kept = ["seed"] if env.kind in (*UNITY, "walker") else ["seed", *_INPUT_SETTINGS]
    if env.kind in UNITY:  # as when the editor tests what a build trained
        kept += ["environment_parameters", "side_channels"]
    for name in filter(stored.get, ("env_kwargs", "player_args")):
        warn(f"Leaving out the {name}, which were for {previous}.")
    return Layer(_policy_settings(flags, origin) | _only(stored.values, kept), stored.source)


def _policy_settings(flags: Request, origin: Origin) -> dict[str, Any]:
    """Return the settings that the weights depend on. A single policy's apply to any behavior."""
    if not (start := origin.checkpoint) or tests_without_algorithm(flags, origin):
        return {}

    def of_policy(settings: Mapping[str, Any]) -> dict[str, Any]:
        values = {**start.config, **settings}
        names = ["algorithm", *structural_settings(values, *_POLICY_SETTINGS)]
        if "prefill_steps" in values:  # a Q-network's outputs are in the units that it learned in
            names.append("normalize_rewards")
        return _only(values, [*names, *TRAINING_SETTINGS] if ORIGIN in values else names)

    if len(start.behaviors) == 1 and not start.by_section:
        return of_policy(start.settings(*start.behaviors))
    sections = {name: of_policy(own) for name, own in start.config.get("behaviors", {}).items()}
    return {**({} if start.by_section else of_policy(start.config)), "behaviors": sections}


def _recorded(given: list[Layer], read: demos.Read, names_env: bool) -> Layer:
    """Return the settings of the environment that the first demonstrations were recorded in."""
    files = strongest("demos", given)
    if not files or (names_env and not os.path.exists(files[0])):  # noqa: PTH110 (must not raise)
        return Layer({})
    first = read(files[0], strongest("late_actions", given))
    if isinstance(first.task.get("env"), str):
        return Layer(_only(migrations.with_task(first.task), demos.TASK), first.source)
    if not names_env:
        raise UserError(f"{first.source} does not say where it was recorded. Say so with -e.")
    return Layer({})


def _only(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}
