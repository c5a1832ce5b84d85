"""Upgrading demonstrations from earlier `.npz` formats. Format 2 adds Unity's package version."""

from dataclasses import asdict, replace

import numpy as np

from .. import unity
from ..contract import Sensor, Spec
from .episodes import Demonstrations

VERSION = 2


def upgraded(demos: Demonstrations) -> Demonstrations:
    """In a Unity recording with no package version, mark the images that may be misread."""
    if not demos.spec or demos.task.get("env") != "unity" or demos.spec.package_version:
        return demos
    layout = asdict(demos.spec)
    spec = Spec.from_data(unity.unversioned(layout, unity.declared_order(layout)))
    columns = zip(*(episode.observations for episode in demos.episodes), strict=True)
    grids = {
        name: replace(sensor, one_tag_grid=True)
        for (name, sensor), values in zip(spec.observations.items(), columns, strict=False)
        if _is_dimmed_grid(sensor, values)
    }
    return replace(demos, spec=replace(spec, observations={**spec.observations, **grids}))


def _is_dimmed_grid(sensor: Sensor, episodes: tuple[np.ndarray, ...]) -> bool:
    """Whether the sensor is a PNG that holds one-hot values at a third of their brightness."""
    in_doubt = sensor.misread == unity.UNKNOWN and sensor.dtype == "uint8"
    return in_doubt and {value for rows in episodes for value in np.unique(rows)} == {0, 85}
