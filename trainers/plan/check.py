"""The checks of a config that need more than the config: its checkpoint, devices and Ray."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from .. import algorithms
from ..checkpoint.format import Checkpoint
from ..checkpoint.policies import require_same, require_same_networks
from ..checkpoint.run_folder import RunFolder
from ..config.schema import OTHERS, Config
from ..contract import Source, Spec, UserError, is_unnamed
from ..demonstrations.episodes import Demonstrations
from ..errors import require_extra
from ..settings import OffPolicy
from ..training import hardware
from ..training.learners import self_play_on_ray
from . import robots
from .request import Request


def require_compatible(flags: Request, config: Config, env: Source, start: Checkpoint) -> None:
    """Refuse settings that the stored policies cannot continue with."""
    for behavior in start.behaviors:
        new, stored = config.behavior(behavior), start.settings(behavior)
        if flags.resume or flags.tests:
            require_same("algorithm", new.algorithm, stored)
        require_same_networks(new, stored, Spec.from_data(start.behaviors[behavior]["spec"]))
        if not flags.resume:
            continue
        if new.settings.FAMILY == OffPolicy.FAMILY and "prioritized" in stored:
            require_same("prioritized", new.settings.prioritized, stored)
        if new.settings.FAMILY == OffPolicy.FAMILY:
            require_same("her", new.settings.her, {"her": False, **stored})
        # A bonus may be added or removed, but another class cannot take over its stored state.
        if stored.get("reward_bonus") and (bonus := new.as_data().get("reward_bonus")):
            require_same("reward_bonus", bonus, stored)
        if (had_self_play := stored.get("self_play", False)) != bool(new.self_play):
            raise UserError(
                f"{behavior} began {'with' if had_self_play else 'without'} self_play, and a "
                "resume cannot change that. Leave out the --config-file or --set that does, or "
                "train a new run from it with --load."
            )
    is_named = env.can_remake and not is_unnamed(start.config["env"])
    if flags.resume and is_named and not config.player:
        names = {PureWindowsPath(name).name for name in (env.name, start.config["env"])}
        if len(names) > 1:  # folders are ignored, since a file may have moved
            require_same("env", config.run.env, start.config)
        if robots.is_another(env, start.config["env"]):
            raise UserError(
                f"The run is of {start.config['env']}, and {env.name} is another model. "
                "Leave out -e, or train a new run from it with --load."
            )


def require_same_demos(config: Config, files: Sequence[Demonstrations], start: Checkpoint) -> None:
    digests = dict(zip(start.config.get("demos", ()), start.run.get("demos", ()), strict=False))
    for name, file in zip(config.run.demos, files, strict=True):
        if digests.get(name, file.digest) != file.digest:
            raise UserError(
                f"The demonstrations have changed since the run learned from {name}. "
                "Put that back, or give --demos to go on with the files as they are."
            )


def require_resources(
    flags: Request, config: Config, env: Source, folder: RunFolder | None, is_group: bool
) -> None:
    """Refuse a device, a number of seeds or a use of Ray that cannot work."""
    run = config.run
    if not (flags.ray and is_group):
        hardware.require_device(run.device)
    elif hardware.spell_device(run.device) not in ("auto", "cpu", "cuda:0"):
        raise UserError("Ray chooses each seed's GPU. Give --cuda, without a number.")
    if flags.channel_objects and not config.player:
        raise UserError(f"side_channels is for Unity players, and {env.name} is not one.")
    if flags.channel_objects and flags.ray:
        raise UserError("Ray's workers make their own side channels. Give classes, not instances.")
    if not flags.trains:
        return
    if run.wandb:
        require_extra("wandb", "--use-wandb")
    if flags.ray and (flags.has_ready_env or env.copies):
        raise UserError("Ray's workers make their own copies. Give an id or a function as env.")
    if flags.ray and not is_group:
        _require_distributable(config)
    if env.kind == "editor" and not config.is_offline and (flags.ray or run.models > 1):
        flag = "--ray" if flags.ray else "-m"
        raise UserError(f"{flag} needs a Unity build, as there is only one editor. Give -e BUILD.")
    if folder and is_group:
        wanted = [*map(folder.seed, range(run.seed, run.seed + run.models))]
        if dropped := [seed.path.name for seed in folder.seeds() if seed not in wanted]:
            raise UserError(
                f"That would leave out {dropped[0]}. Leave out -m and --seed, or resume one seed "
                f"alone, as with -n {folder.path.name}/{dropped[0]}."
            )
    if run.models > 1 and not is_group:
        raise UserError("That run has one seed. Leave out -m, or start several with --load.")
    if flags.ray:  # last, so that nobody installs it for a run that cannot work
        require_extra("ray", "--ray")


def _on_one_machine(name: str) -> UserError:
    return UserError(f"{name} needs its copies on one machine. Leave out --ray, or add -m.")


def _require_distributable(config: Config) -> None:
    if config.is_offline:
        name = config.run.algorithm
        raise UserError(f"{name} has no copies to share out. Leave out --ray, or add -m.")
    for own in config.all_behaviors():
        if algorithms.is_centralized(own.algorithm):
            raise _on_one_machine(own.algorithm)
        if getattr(own.settings, "her", False):
            raise _on_one_machine("her")
    # If only some behaviors use self-play, the scene will tell whether any of them appears.
    if all(map(config.self_play, config.behaviors or [OTHERS])):
        raise self_play_on_ray()
