"""The names of robots: model files, and those in Menagerie. MuJoCo is not loaded."""

import importlib.util
import os
from pathlib import Path

from ..errors import UserError
from ..typos import intended

MENAGERIE = "menagerie:"
_MODEL_SUFFIXES = (".xml", ".mjcf")


def find_robot(name: str) -> str | None:
    """Return the canonical name of the model file, or of the `menagerie:` robot, that is meant."""
    if name.lower().endswith(_MODEL_SUFFIXES):
        if not (path := Path(name).expanduser().resolve()).is_file():
            raise UserError(f"There is no file {path}. Check the path.")
        return str(path)
    if name.lower().endswith(".urdf"):
        raise UserError(
            f"{name} is a URDF file, which has no actuators. Convert it to MJCF, and add those "
            "and a <freejoint/>."
        )
    if os.path.dirname(name) and os.path.isfile(scene := Path(name, "scene.xml")):  # noqa: PTH113, PTH120
        raise UserError(f"{name} is a folder. Give the robot's file, as in -e {scene}.")
    if not name.lower().startswith(MENAGERIE):
        return None
    if not (names := menagerie_names()):
        raise UserError(
            f"{name} needs a package that is missing. Run: pip install mujoco-menagerie"
        )
    if (robot := name[len(MENAGERIE) :].lower()) in names:
        return MENAGERIE + robot
    meant = intended_robot(robot)
    advice = f"Did you mean '{meant}'?" if meant else "To list them, run: mujoco-menagerie names"
    raise UserError(f"Menagerie has no robot '{robot}'. {advice}")


def menagerie_names() -> list[str]:
    """List Menagerie's robots, or none if its package is not installed."""
    if not importlib.util.find_spec("mujoco_menagerie"):
        return []
    import mujoco_menagerie

    return [*mujoco_menagerie.names()]


def intended_robot(name: str) -> str | None:
    """Find the robot that `name` stands for, if it has a typo or lacks the maker."""
    names = menagerie_names()
    by_model = [full for full in names if full.endswith(f"_{name.lower()}")]
    return by_model[0] if len(by_model) == 1 else intended(name, names)
