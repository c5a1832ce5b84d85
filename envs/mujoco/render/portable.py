"""A copy of an `MjvScene` that can be pickled, so that another process can draw it."""

from dataclasses import dataclass
from typing import Any, Self

import mujoco
import numpy as np

Fields = dict[str, Any]


@dataclass(frozen=True)
class PortableScene:
    """Everything that `mjr_render` reads, apart from the model's meshes and textures."""

    width: int
    height: int
    geoms: list[Fields]  # sites, tendons and markers are geoms too
    lights: list[Fields]
    eyes: list[Fields]  # the left and the right `MjvGLCamera`
    rest: Fields  # the flags, and the vertices of skins and flexes

    @classmethod
    def of(cls, scene: mujoco.MjvScene, width: int, height: int) -> Self:
        parts = scene.geoms[: scene.ngeom], scene.lights[: scene.nlight], scene.camera
        geoms, lights, eyes = ([*map(_read, part)] for part in parts)
        names = [name for name in _names(scene) if name.startswith(("flags", "flex", "skin"))]
        return cls(width, height, geoms, lights, eyes, _read(scene, names))

    def fill(self, scene: mujoco.MjvScene) -> None:
        """Overwrite a scene that was made for the same model, and has room for the geoms."""
        scene.ngeom, scene.nlight = len(self.geoms), len(self.lights)
        structs = *scene.geoms[: scene.ngeom], *scene.lights[: scene.nlight], *scene.camera, scene
        values = *self.geoms, *self.lights, *self.eyes, self.rest
        for struct, fields in zip(structs, values, strict=True):
            for name, value in fields.items():
                if isinstance(value, np.ndarray):
                    getattr(struct, name)[...] = value
                else:
                    setattr(struct, name, value)


def _read(struct: Any, names: list[str] | None = None) -> Fields:
    values = {name: getattr(struct, name) for name in names or _names(struct)}
    return {name: np.copy(it) if isinstance(it, np.ndarray) else it for name, it in values.items()}


def _names(struct: object) -> list[str]:
    return [name for name in dir(struct) if not name.startswith("_")]
