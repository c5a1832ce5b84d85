"""Loading the model files of Gymnasium's tasks."""

import warnings
from importlib.resources import files
from pathlib import Path

import mujoco

from ...errors import UserError
from ..contacts import compile_with_pairs
from ..tasks.models import read_spec


def load_model(xml_file: str, is_standard: bool) -> mujoco.MjModel:
    """A standard model gets shortcuts that are known to leave its motion exactly the same."""
    is_bare = not xml_file.startswith((".", "/", "~"))
    folder = Path(str(files("gymnasium"))) / "envs/mujoco/assets" if is_bare else Path()
    path = folder / Path(xml_file).expanduser()
    if is_bare and not path.is_file() and Path(xml_file).is_file():
        raise UserError(f"Gymnasium has no model {xml_file}. For your file, write ./{xml_file}.")
    with warnings.catch_warnings(action="ignore"):  # half_cheetah.xml has a deprecated attribute
        if not is_standard:
            return read_spec(path).compile()
        spec = mujoco.MjSpec.from_file(str(path))
        for camera in spec.cameras:  # each physics step would place them, and videos use none
            spec.delete(camera)
        model = compile_with_pairs(spec)
    # One body is one island, so looking for islands takes time and changes nothing.
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    return model
