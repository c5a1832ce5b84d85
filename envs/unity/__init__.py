"""Unity ML-Agents scenes, in the editor or in builds."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

from ..batch import Env
from ..errors import UserError, warn
from . import package
from .options import UnityOptions
from .process.discovery import build_names, find_build

__all__ = ["build_names", "connect", "find_build", "read_demo"]


def connect(build: Path | None, **settings: Any) -> Env:
    """Start copies of a build, or with None wait for Play in the editor.

    `settings` are the fields of UnityOptions. It returns once every copy waits for actions.
    """
    known = [field.name for field in dataclasses.fields(UnityOptions)]
    if unknown := settings.keys() - known:
        raise UserError(f"A Unity player takes no '{min(unknown)}'. It takes {', '.join(known)}.")
    options = UnityOptions(**settings)
    _check(options, editor=build is None)

    from .scene import open_scene  # loads grpc and mlagents_envs

    return open_scene(build and build.absolute(), options)


def read_demo(path: Path, late: bool | None = None, max_bytes: float = math.inf) -> dict[str, Any]:
    from . import demo  # loads mlagents_envs

    return demo.read(path, late, max_bytes)


def _check(options: UnityOptions, editor: bool) -> None:
    if editor and options.copies > 1:
        raise UserError(
            f"The Unity editor plays one copy of a scene, not {options.copies}. "
            "Leave out -c, or make a build and start it with -e PATH."
        )
    if isinstance(options.player_args, str):
        raise UserError("player_args takes a list of arguments, such as ['-force-vulkan'].")
    if editor and options.player_args:
        raise UserError(
            "The Unity editor cannot be given player_args. Start a build with -e PATH, "
            "or leave them out. To drop stored ones, set them to nothing: --set player_args="
        )
    for name in ("package_version", "learned_on"):
        package.require_valid(name, getattr(options, name))
    if not re.fullmatch(r"\W*(none|(obs_\d+\W*)+)", str(options.one_tag_grids), re.IGNORECASE):
        raise UserError("one_tag_grids takes sensors, as in obs_0,obs_2, or else none.")
    if editor and options.scene:
        warn(f"Open the scene {options.scene} before you press Play.")
