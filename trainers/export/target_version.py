"""The sensor layout that a stored policy is exported with, when there is no player to ask."""

import re
from dataclasses import replace

from .. import unity
from ..contract import Sensor, Spec, UserError, warn
from ..unity import UNKNOWN, ask_about_grid


def needs_player(spec: Spec) -> bool:
    """Whether its export depends on something that only a player could tell."""
    return unity.needs_version(spec) or any(each.misread == UNKNOWN for each in spec.encoded)


def for_export(
    spec: Spec, package_version: str | None, learned_on: str | None, one_tag_grids: str | None
) -> Spec:
    """Apply those settings. By default, the export is for the package that it learned on."""
    wanted = unity.checked("package_version", package_version)
    learned_on = unity.checked("learned_on", learned_on)
    version = wanted or spec.package_version
    if version in (None, UNKNOWN):
        version = learned_on or version
    sensors = {
        name: replace(
            sensor,
            one_tag_grid=_is_grid(name, sensor, one_tag_grids),
            # Naming a package makes a policy from outside Unity read images as Unity gives them.
            channels_first=sensor.is_picture if wanted else sensor.channels_first,
        )
        for name, sensor in spec.observations.items()
    }
    target = replace(spec, observations=sensors, package_version=version, player_version=None)
    spec = unity.in_scene(spec, replace(target, learned_on=learned_on))
    if unity.needs_version(spec):
        raise UserError(
            "The policy does not say which com.unity.ml-agents it learned on, and the layout of "
            f"its sensors depends on that. Give it {unity.how_to_give('learned_on')}"
        )
    return spec


def _is_grid(name: str, sensor: Sensor, listed: str | None) -> bool | None:
    """A PNG grid with one tag was learned at a third of its values. No version reveals that."""
    if sensor.misread != UNKNOWN or sensor.dtype != "uint8":
        return sensor.one_tag_grid
    grids = re.findall(r"obs_\d+", (listed or "").lower())
    if grids or (listed or "").strip().lower() == "none":
        return name in grids
    if listed is not None or sensor.shape[2] % 3:
        raise ask_about_grid(name)
    warn(
        f"Taking {name} to have {sensor.shape[2]} channels of its own. If it is a stack of a grid "
        f"with one tag, add --set one_tag_grids={name}."
    )
    return False
