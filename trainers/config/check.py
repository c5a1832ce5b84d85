"""Step 3 of 3: refusing a config whose settings are each valid, but cannot work together."""

from collections.abc import Collection, Sequence

from ..contract import UserError, warn, without_team
from ..setting_fields import fields
from ..settings import Offline
from .parse import Layer
from .run_settings import BUDGETS, MAX_SEED, ONLINE_STOPS, UnitySettings
from .schema import Config


def require_possible(config: Config, layers: Sequence[Layer], given: Collection[str]) -> None:
    """`given` are the names of the settings that any of `layers` has."""
    _require_offline_budget(config)
    _require_budget_for_schedules(config)
    if config.run.seed + config.run.models - 1 > MAX_SEED:
        raise UserError(f"Seeds end at {MAX_SEED}. Give a lower --seed, or a lower -m.")
    if not config.player:
        unused = [name for name in fields(UnitySettings) if name in given]
        _require_no_unity_settings(config, layers, unused)
    _require_shared_self_play_sections(config, layers)


def _require_offline_budget(config: Config) -> None:
    families = {own.algorithm: own.settings.FAMILY for own in config.behaviors.values()}
    families[config.run.algorithm] = config.settings.FAMILY
    if not (offline := {name for name, family in families.items() if family == Offline.FAMILY}):
        return
    cause = f"{min(offline)} takes no step in the environment, so it cannot"
    if online := families.keys() - offline:
        fix = f"Choose it for all behaviors, with -a {min(offline)}."
        raise UserError(f"{cause} share a run with {min(online)}. {fix}")
    for stop in ONLINE_STOPS:
        if getattr(config.run, stop) is not None:
            fix = "Give --train-step or --train-time, or neither."
            raise UserError(f"{cause} stop by {stop}. {fix}")


def _require_budget_for_schedules(config: Config) -> None:
    if any(getattr(config.run, limit) for limit in BUDGETS):
        return
    for behavior in config.all_behaviors():
        if behavior.schedules and not behavior.frames:
            name = min(behavior.schedules)
            raise UserError(f"The schedule of {name} needs a budget to follow. Give frames.")


def _require_no_unity_settings(config: Config, layers: Sequence[Layer], unused: list[str]) -> None:
    env = config.run.env
    flags = [layer for layer in layers if layer.source in ("", "--set") and not layer.inherited]
    for name in unused:
        if any(layer.get(name) is not None for layer in flags):
            raise UserError(f"{name} is for Unity players, and {env} is not one. Leave it out.")
    if unused:  # one file may serve several environments
        warn("Only Unity has a use for %s.", ", ".join(unused))


def _require_shared_self_play_sections(config: Config, layers: Sequence[Layer]) -> None:
    for layer in layers:
        for name in () if layer.inherited else layer.section("behaviors"):
            is_one_team = name.removesuffix("?team=0") != without_team(name)
            if is_one_team and (config.self_play(name) or config.behaviors[name].self_play):
                raise UserError(
                    f"In self-play a behavior's teams share a policy, so {layer.label(name)} "
                    f"cannot have a section of its own. Call it {without_team(name)}."
                )
