"""Mistakes in a task that would pass silently, or whose own errors do not say what to do."""

import pickle
import random
from operator import attrgetter

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS

from ...errors import UserError, warn
from ..task import MujocoTask

_APPEARANCE = ("mat_", "light_", "cam_", "tex_", "mesh_", "skin_", "bvh_")
_ADVICE = {
    "destination is read-only": (
        "A derived field such as xpos cannot be written. Write the state, as in qpos or "
        "mocap_pos, or a model field such as body_pos."
    ),
    "attribute 'contact'": (
        "For contacts, add a <contact> or <touch> sensor and read sim.sensor(name).data, or "
        "read sim.get_data(copy).contact, which is slower."
    ),
    "attribute 'data'": "MjData's fields are those of sim itself, as in sim.qpos.",
}


def explain(name: str, activity: str, error: Exception) -> UserError:
    """Describe an exception from a task, with the user's line."""
    from ...gymnasium import failures  # so that a sound task does not load Gymnasium

    explained = failures.explain(name, activity, error)
    if explained is error:
        return explained
    first, newline, calls = str(explained).replace("'Batch' object", "sim").partition("\n")
    for symptom, advice in _ADVICE.items():
        if symptom in first and (" sim " in first or isinstance(error, ValueError)):
            first = f"{first.partition(';')[0].rstrip('.')}. {advice}"
    return UserError(first + newline + calls)


class Watch:
    """Notes what a task must leave alone, before its `setup` and its first episode."""

    def __init__(self, task: MujocoTask, model: mujoco.MjModel) -> None:
        self._name, self._model = type(task).__name__, model
        self._fields, self._generators = _physical_fields(model), _global_generators()

    def check(self) -> None:
        for name, values in _physical_fields(self._model).items():
            if values != self._fields[name]:
                raise UserError(
                    f"{self._name} writes to sim.model.{name}, which no simulation reads. "
                    f"Write to sim.{name}, whose first axis is the copies."
                )
        if _global_generators() != self._generators:
            warn(
                f"{self._name} draws from a global random generator, so its runs cannot be "
                "repeated or resumed exactly. Draw from sim.random instead."
            )


def _physical_fields(model: mujoco.MjModel) -> dict[str, bytes]:
    names = [name for name in MODEL_FIELDS if not name.startswith(_APPEARANCE)]
    return {
        name: np.asarray(attrgetter(name)(model)).tobytes()
        for name in sorted(names)
        if not name.endswith(("_rgba", "_matid", "_group"))
    }


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))
