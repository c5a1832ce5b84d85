"""Unity demonstrations, whose images must be decoded as the policy decodes the game's.

A `.demo` file does not say which package wrote it, so its spec marks the images in doubt.
"""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from .. import unity
from ..batches import Episode
from ..contract import Spec, UserError, warn
from ..unity import UNKNOWN
from .episodes import Demonstrations


@dataclass(frozen=True)
class UnityDemonstrations(Demonstrations):
    recorded_on: str | None = None  # the setting of that name

    @classmethod
    def of(cls, demos: Demonstrations, recorded_on: str | None) -> Self:
        return cls(**vars(demos), recorded_on=unity.checked("recorded_on", recorded_on))

    def scene(self, package_version: str | None) -> Spec | None:
        """The spec of the recorded scene, for offline training, which has no player to ask."""
        if not (spec := self.spec):
            return None
        version = unity.checked("package_version", package_version) or self.recorded_on
        needed = self.recorded_on if unity.order_is_unknown(spec) else version
        if not needed and unity.needs_version(spec):
            raise self._no_version()
        sensors = {key: replace(sensor, misread=None) for key, sensor in spec.observations.items()}
        scene = replace(spec, observations=sensors, player_version=None, learned_on=None)
        return replace(scene, package_version=version or spec.package_version)

    def fitted(self, behavior: str, spec: Spec) -> list[Episode]:
        episodes = super().fitted(behavior, spec)
        targets = [*spec.observations.values()]
        sources = [*self.spec.observations.values()] if self.spec else targets
        hwc = self._came_as_hwc(spec)
        pairs = [
            (unity.misreading(source, target, hwc), unity.misreading(target, source, hwc))
            for source, target in zip(sources, targets, strict=True)
        ]
        pairs = pairs if self.spec else [(None, wanted) for _, wanted in pairs]
        return [
            episode._replace(observations=[*map(_converted, episode.observations, pairs)])
            for episode in episodes
        ]

    def _came_as_hwc(self, policy: Spec) -> bool | None:
        """Whether floats declared as [C, H, W] were recorded as [H, W, C]. None if unknown."""
        spec = self.spec
        hwc = unity.sends_hwc(self.recorded_on or (spec.player_version if spec else None))
        if hwc is not None or not (spec and unity.order_is_unknown(spec)):
            return hwc
        if unity.order_is_unknown(policy):  # it has met no player, and decodes as the file does
            return None
        # A policy that has run on players of both orders does not tell which one recorded this.
        versions = policy.player_version, policy.learned_on
        orders = {unity.sends_hwc(version): version for version in versions}
        orders.pop(None, None)
        if len(orders) != 1 or self.recorded_on:
            raise self._no_version()
        [(hwc, version)] = orders.items()
        warn(
            f"Taking {Path(self.source).name} to be from the player's com.unity.ml-agents, "
            f"{version}. If it is from another, give that with --set recorded_on."
        )
        return hwc

    def _no_version(self) -> UserError:
        return UserError(
            f"{self.source} does not say which com.unity.ml-agents recorded it, and the layout of "
            f"its sensors depends on that. Give it {unity.how_to_give('recorded_on')}"
        )


def recorded_spec(scene: Spec, declares_chw: bool | None) -> Spec:
    """The spec of a `.demo` file, whose PNGs are decoded correctly and its floats as declared."""
    data = asdict(scene)
    for sensor in data["observations"].values():
        sensor["channels_first"] = bool(declares_chw)
    spec = Spec.from_data(unity.unversioned(data, declares_chw))
    sensors = spec.observations.items()
    pngs = {key: replace(png, misread=None) for key, png in sensors if png.dtype == "uint8"}
    return replace(spec, observations={**spec.observations, **pngs})


def _converted(values: np.ndarray, misreadings: tuple[str | None, str | None]) -> np.ndarray:
    """Undo the file's misreading of a sensor, and apply the policy's."""
    current, wanted = misreadings
    if current == wanted or UNKNOWN in misreadings:
        return values
    if current == "scrambled":
        values = unity.unscrambled(values)
    elif current == "dimmed":
        values = values.clip(0, 85) * 3
    return unity.MISREADINGS[wanted](values) if wanted in unity.MISREADINGS else values
