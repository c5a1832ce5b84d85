"""What a policy's spec records from experience: whether it had masks, and how dark images are.

A board of tile codes is often declared as bytes up to 255. Divided by that, it would be all black.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from torch import Tensor

from ..batches import Episode
from ..contract import Sensor, Spec, Step, warn

_DARK = 32  # an image whose first values stay below this is brightened
_BRIGHT = 128  # until a value reaches this


def for_new_policy(spec: Spec) -> Spec:
    """Begin to watch the images that are declared as 0 to 255. Unity's are what they declare."""
    sensors = {
        name: replace(sensor, brightest=0.0)
        if sensor.is_picture and sensor.full_scale == 255 and not sensor.channels_first
        else sensor
        for name, sensor in spec.observations.items()
    }
    return replace(spec, observations=sensors)


def after_step(spec: Spec, step: Step) -> Spec:
    if step.masks is not None and not (spec.is_masked or step.masks.all()):
        spec = replace(spec, is_masked=True)
    for sensor in spec.observations.values():
        if sensor.brightest is not None:
            return _after_observations(spec, step.observations.values())
    return spec


def after_demonstrations(
    spec: Spec, episodes: Iterable[Episode], recorded: Iterable[Spec | None]
) -> Spec:
    """A recording's observations came through wrappers with the statistics in its spec."""
    wrappers = (each.wrappers for each in (spec, *recorded) if each and each.wrappers)
    spec = replace(spec, wrappers=next(wrappers, None))
    for episode in episodes:
        spec = _after_observations(spec, episode.observations)
        if episode.masks is not None and not episode.masks.all():
            spec = replace(spec, is_masked=True)
    return spec


def _after_observations(spec: Spec, observations: Iterable[np.ndarray]) -> Spec:
    pairs = zip(spec.observations.items(), observations, strict=True)
    return replace(spec, observations={name: _after(name, each, x) for (name, each), x in pairs})


def _after(name: str, sensor: Sensor, values: np.ndarray) -> Sensor:
    if sensor.brightest is None or (top := float(values.max(initial=0))) <= sensor.brightest:
        return sensor
    if top >= (_BRIGHT if sensor.brightest else _DARK):
        return replace(sensor, brightest=None)
    if not sensor.brightest:
        warn(
            f"The sensor '{name}' is declared up to 255, but begins with nothing above {top:g}, so "
            "it is scaled by its largest value. If it holds tiles, declare their true high."
        )
    return replace(sensor, brightest=max(top, 1.0))


def brightened(sensor: Sensor, images: Tensor) -> Tensor:
    """The images, scaled so that the brightest value of training is near 255."""
    if not sensor.brightest:
        return images
    return (images.float() * (255 // sensor.brightest)).clamp(0, 255).to(images.dtype)
