"""Demonstrations for a Unity behavior, whose pictures must reach a brain as it reads the game's.

A `.demo` file does not say which package wrote it, nor does a `.npz` from before versions were
kept. Their layouts mark as unknown the pictures that may have been misread.
"""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from .. import unity
from ..contract import Sensor, Spec, UserError
from ..unity import UNKNOWN
from .episodes import Demonstrations, Episode


@dataclass(frozen=True)
class UnityDemonstrations(Demonstrations):
    recorded_on: str | None = None  # the setting

    @classmethod
    def of(cls, shown: Demonstrations, recorded_on: str | None) -> Self:
        return cls(**vars(shown), recorded_on=unity.checked("recorded_on", recorded_on))

    def scene(self, package_version: str | None) -> Spec | None:
        """The scene that it was recorded in, for a run that has no player to ask."""
        if not (own := self.spec):
            return None
        version = unity.checked("package_version", package_version) or self.recorded_on
        if not (
            self.recorded_on if unity.order_is_unknown(own) else version
        ) and unity.needs_version(own):
            raise self._no_version()
        sensors = {name: replace(it, misread=None) for name, it in own.observations.items()}
        scene = replace(own, observations=sensors, player_version=None, learned_on=None)
        return replace(scene, package_version=version or own.package_version)

    def fitted(self, behavior: str, spec: Spec) -> list[Episode]:
        episodes = super().fitted(behavior, spec)
        brains = [*spec.observations.values()]
        owns = [*self.spec.observations.values()] if self.spec else brains
        hwc = self._came_as_hwc(spec)
        pairs = [
            (
                unity.misreading(own, brain, hwc) if self.spec else None,
                unity.misreading(brain, own, hwc),
            )
            for own, brain in zip(owns, brains, strict=True)
        ]
        return [
            it._replace(observations=[*map(_converted, it.observations, pairs)]) for it in episodes
        ]

    def _came_as_hwc(self, brain: Spec) -> bool | None:
        """How its package sent floats that were declared [C, H, W]. None if that is not known."""
        own = self.spec
        stated = self.recorded_on or (own.player_version if own else None)
        if (hwc := unity.sends_hwc(stated)) is not None or not (
            own and unity.order_is_unknown(own)
        ):
            return hwc
        if unity.order_is_unknown(
            brain
        ):  # a stored brain that has yet to meet a player read it alike
            return None
        # A brain that has been on players of both orders does not tell which one recorded this.
        versions = brain.player_version, brain.learned_on
        orders = {unity.sends_hwc(it): it for it in versions}
        orders.pop(None, None)
        if len(orders) != 1 or self.recorded_on:
            raise self._no_version()
        [(hwc, version)] = orders.items()
        logging.getLogger("troupe").warning(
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
    """That of a `.demo` file, whose PNGs are read rightly, and its floats as declared."""
    data = asdict(scene)
    for sensor in data["observations"].values():
        sensor["channels_first"] = bool(declares_chw)
    spec = Spec.from_data(unity.unversioned(data, declares_chw))
    sensors = spec.observations.items()
    pngs = {name: replace(it, misread=None) for name, it in sensors if it.dtype == "uint8"}
    return replace(spec, observations={**spec.observations, **pngs})


def with_doubts(shown: Demonstrations) -> Demonstrations:
    """A `.npz`, marked as above if it was recorded in Unity before versions were kept."""
    own = shown.spec
    if not own or shown.task.get("env") != "unity" or own.package_version:
        return shown
    data = asdict(own)
    spec = Spec.from_data(unity.unversioned(data, unity.declared_order(data)))
    columns = zip(*(it.observations for it in shown.episodes), strict=True)
    sensors = {
        name: replace(it, one_tag_grid=True) if _is_dim_grid(it, values) else it
        for (name, it), values in zip(spec.observations.items(), columns, strict=False)
    }
    return replace(shown, spec=replace(spec, observations={**spec.observations, **sensors}))


def _is_dim_grid(sensor: Sensor, episodes: tuple[np.ndarray, ...]) -> bool:
    """Whether it is a PNG whose values are all a third of one-hot ones."""
    in_doubt = sensor.misread == UNKNOWN and sensor.dtype == "uint8"
    return in_doubt and {value for it in episodes for value in np.unique(it).tolist()} == {0, 85}


def _converted(values: np.ndarray, misreadings: tuple[str | None, str | None]) -> np.ndarray:
    """From the file's misreading to the brain's."""
    had, wanted = misreadings
    if had == wanted or UNKNOWN in misreadings:
        return values
    if had == "scrambled":
        values = unity.unscrambled(values)
    elif had == "dimmed":
        values = values.clip(0, 85) * 3
    return unity.MISREADINGS[wanted](values) if wanted in unity.MISREADINGS else values
