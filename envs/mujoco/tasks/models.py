"""Reading and compiling a task's model."""

import copy
import os
from pathlib import Path

import mujoco

from ...errors import UserError
from ..task import MujocoTask
from .checks import place


def compile_model(task: MujocoTask) -> mujoco.MjModel:
    """Return a model that is the task's alone."""
    model = task.model() if callable(task.model) else task.model
    label = f"The model{'' if 'model' in vars(task) else place(task, 'model')}"
    try:
        if isinstance(model, str) and model.lstrip().startswith("<"):
            model = mujoco.MjSpec.from_string(model.strip())
            model.modelfiledir = f"{_folders(task)[0]}{os.sep}"
        elif isinstance(model, str | os.PathLike):
            paths = [folder / Path(model).expanduser() for folder in _folders(task)]
            path = next(filter(Path.is_file, paths), paths[0])
            is_binary = path.suffix.lower() == ".mjb" and path.is_file()
            model = mujoco.MjModel.from_binary_path(str(path)) if is_binary else read_spec(path)
        if isinstance(model, mujoco.MjSpec):
            return model.copy().compile()
    except (ValueError, UserError) as error:
        cause = error if isinstance(error, UserError) else _cause(error)
        raise UserError(f"{label} does not load. {cause}") from error
    if not isinstance(model, mujoco.MjModel):
        raise UserError(
            f"{label} is {model!r:.60}. "
            "Set model to the path of an MJCF file, to an MjModel or to an MjSpec."
        )
    return copy.copy(model)


def read_spec(path: Path) -> mujoco.MjSpec:
    """Read an MJCF or URDF file, and check that it compiles."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    try:
        if (content := path.read_bytes()).startswith((b"\xff\xfe", b"\xfe\xff")):
            content = content.decode("utf-16").encode()
        # MuJoCo chooses its parser by the suffix, and knows neither .XML nor .mjcf.
        name = str(path.absolute()) + ("" if path.suffix == ".xml" else ".xml")
        spec = mujoco.MjSpec.from_file(name, include={name: content})
        spec.compile()
    except (ValueError, OSError) as error:
        raise UserError(f"MuJoCo cannot read {path}. {_cause(error)}") from error
    return spec


def _cause(error: Exception) -> str:
    # MuJoCo's message may quote a file that is not in UTF-8.
    is_undecoded = isinstance(error, UnicodeDecodeError) and error.encoding == "utf-8"
    text = error.args[1].decode(errors="replace") if is_undecoded else str(error)
    return ". ".join(line.strip(" .") for line in text.strip().splitlines()) + "."


def _folders(task: MujocoTask) -> list[Path]:
    """That of the class that names the model, and the current one, which a setting means first."""
    owner = next(cls for cls in type(task).__mro__ if "model" in vars(cls))
    if "model" in vars(task):
        return [Path.cwd(), Path(type(task)._folder)]
    return [Path(vars(owner).get("_folder", "")), Path.cwd()]
