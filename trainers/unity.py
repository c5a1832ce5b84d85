"""What the version of Unity's com.unity.ml-agents package means for a stored policy.

docs/reference/unity-versions.md has each version's observation layouts and their sources. Besides
a real version, a spec may hold `BEFORE_3` or `UNKNOWN`, which is all that some stored files tell.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .contract import Sensor, Spec, Step, UserError, unity_package, warn

BEFORE_3, UNKNOWN = "2.x", "unknown"
_DEPEND_ON_VERSION = UNKNOWN, "scrambled", "in order"  # values of `Sensor.misread`


def how_to_give(setting: str) -> str:
    return f"with --set {setting}=VERSION, as Unity's Package Manager shows it."


def checked(name: str, setting: str | None) -> str | None:
    unity_package.require_valid(name, setting)
    return setting and setting.strip()


def runs_on_barracuda(version: str | None) -> bool:
    release = unity_package.release(version)
    return version == BEFORE_3 or (release is not None and release[0] == 2)


def sends_hwc(version: str | None) -> bool | None:
    """Whether floats declared as [C, H, W] arrive as [H, W, C]. None if it never declares those."""
    release = unity_package.release(version)
    if release is None or release < unity_package.FIRST_TO_DECLARE_CHW:
        return None
    return release < unity_package.FIRST_TO_SEND_CHW


def order_is_unknown(spec: Spec) -> bool:
    """Whether the policy learned on float images whose axis order is not known."""
    return any(sensor.misread == UNKNOWN and sensor.form == "grid" for sensor in spec.encoded)


def needs_version(spec: Spec) -> bool:
    """Whether an export depends on a package version that is not known."""
    has_table = any(sensor.is_table for sensor in spec.observations.values())
    return order_is_unknown(spec) or (has_table and spec.package_version == UNKNOWN)


def misreading(stored: Sensor, source: Sensor, came_as_hwc: bool | None) -> str | None:
    """`stored.misread`, resolved from the same sensor in a scene and the order of its floats."""
    if stored.misread != UNKNOWN:
        return stored.misread
    if stored.dtype == "uint8":
        is_grid = stored.one_tag_grid or source.one_tag_grid
        return {True: "dimmed", False: None, None: UNKNOWN}[is_grid]
    return {True: "scrambled", False: "in order", None: UNKNOWN}[came_as_hwc]


def in_scene(stored: Spec, scene: Spec) -> Spec:
    """The spec of a stored policy, once it acts in an environment that it fits."""
    scene = scene.as_read_by(stored)
    learned_on = scene.learned_on or stored.learned_on or scene.player_version
    if order_is_unknown(stored) and learned_on:
        _warn_assumed(learned_on, is_given=bool(scene.learned_on))
    sensors, hwc = {}, sends_hwc(learned_on)
    pairs = zip(stored.observations.values(), scene.observations.items(), strict=True)
    for old, (name, new) in pairs:
        if scene.learned_on and old.form == "grid" and old.misread in _DEPEND_ON_VERSION:
            old = replace(old, misread=UNKNOWN)  # the user's setting replaces an earlier guess
        sensors[name] = replace(new, misread=misreading(old, new, hwc))
        if sensors[name].misread == UNKNOWN and old.dtype == "uint8" and scene.player_version:
            raise ask_about_grid(name)
    return replace(
        scene,
        observations=sensors,
        package_version=scene.package_version or stored.package_version,
        player_version=scene.player_version or stored.player_version,
        learned_on=learned_on,
    )


def as_learned(spec: Spec, step: Step) -> Step:
    """The step, with its observations decoded as they were when the policy learned."""
    for sensor in spec.observations.values():
        if sensor.misread in MISREADINGS:
            return replace(step, observations=misread(spec, step.observations))
    return step


def misread(spec: Spec, observations: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    sensors = zip(spec.observations.values(), observations.items(), strict=True)
    return {
        name: change(values) if (change := MISREADINGS.get(sensor.misread or "")) else values
        for sensor, (name, values) in sensors
    }


def ask_about_grid(sensor: str) -> UserError:
    return UserError(
        f"The checkpoint does not say whether {sensor} is a grid sensor with one tag, which is "
        f"decoded differently. Add --set one_tag_grids={sensor} if so, or else one_tag_grids=none."
    )


def _warn_assumed(version: str, is_given: bool) -> None:
    if sends_hwc(version) is None:
        raise UserError(
            "The policy learned on com.unity.ml-agents 3.0 or later, and the axis order of its "
            f"images depends on the exact version. Give that {how_to_give('learned_on')}"
        )
    if not is_given:
        warn(
            f"Assuming that the policy learned on the player's com.unity.ml-agents, {version}. "
            "If it learned on another, give that with --set learned_on."
        )


def scrambled(images: np.ndarray) -> np.ndarray:
    """Images [B, H, W, C] as they come out if their floats are decoded as [B, C, H, W]."""
    rows, height, width, channels = images.shape
    return np.moveaxis(images.reshape(rows, channels, height, width), 1, -1)


def unscrambled(images: np.ndarray) -> np.ndarray:
    return np.moveaxis(images, -1, 1).reshape(images.shape)


def dimmed(images: np.ndarray) -> np.ndarray:
    """A PNG's red channel as it comes out if it is averaged with an empty green and blue."""
    return np.asarray((images / 3).round(), np.uint8)


MISREADINGS = {"scrambled": scrambled, "dimmed": dimmed}


def unversioned(layout: dict[str, Any], declares_chw: bool | None) -> dict[str, Any]:
    """Mark the sensors that may be misread, in a layout that has no package version.

    `declares_chw` is whether the package declared its images as [C, H, W]. None if it had none.
    """
    sensors = {}
    for name, sensor in layout["observations"].items():
        shape, in_doubt = sensor["shape"], False
        if len(shape) == 3 and sensor["dtype"] == "uint8":
            in_doubt = shape[0] == shape[1]  # Unity cannot send a grid that is not square
        elif len(shape) == 3:
            in_doubt = sensor["channels_first"] and min(shape[2], shape[0] * shape[1]) > 1
        misread = UNKNOWN if in_doubt else None
        sensors[name] = {**sensor, "channels_first": len(shape) == 3, "misread": misread}
    version = {True: None, False: BEFORE_3, None: UNKNOWN}[declares_chw]
    return {**layout, "observations": sensors, "package_version": version}


def declared_order(*layouts: dict[str, Any]) -> bool | None:
    """Infer `declares_chw` from the layouts of one scene that have no package version."""
    sensors = [sensor for layout in layouts for sensor in layout["observations"].values()]
    images = [sensor for sensor in sensors if len(sensor["shape"]) == 3]
    return any(image["channels_first"] for image in images) if images else None
