"""Unity ML-Agents scenes, in the editor or in builds."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

from .. import arguments
from ..arguments import given
from ..batch import Env
from ..errors import UserError, warn
from . import package
from .options import UnityOptions
from .process.discovery import build_names, find_build
from .transport import compat

__all__ = ["build_names", "connect", "find_build", "read_demo"]

compat.install()  # now, since a user's script may import it for a side channel


def connect(build: Path | None, **settings: Any) -> Env:
    """Start copies of a build, or with None wait for Play in the editor.

    `settings` are the fields of UnityOptions. It returns once every copy waits for actions.
    """
    known = [field.name for field in dataclasses.fields(UnityOptions)]
    if unknown := settings.keys() - known:
        raise UserError(f"A Unity player takes no '{min(unknown)}'. It takes {', '.join(known)}.")
    options = UnityOptions(**settings)
    _check_types(options)
    _check(options, editor=build is None)

    from .scene import open_scene  # loads grpc and mlagents_envs

    return open_scene(build and build.absolute(), options)


def read_demo(path: Path, late: bool | None = None, max_bytes: float = math.inf) -> dict[str, Any]:
    from . import demo  # loads mlagents_envs

    return demo.read(path, late, max_bytes)


def _check_types(options: UnityOptions) -> None:
    arguments.require_whole(1, areas=options.areas)
    arguments.require_whole(1, **given(width=options.width, height=options.height))
    arguments.require_whole(0, restarts=options.restarts, **given(quality=options.quality))
    arguments.require_whole(0, capture_frame_rate=options.capture_frame_rate)
    arguments.require_whole(-1, target_frame_rate=options.target_frame_rate)
    arguments.require_positive("a number", time_scale=options.time_scale)
    arguments.require_bool(**given(graphics=options.graphics))
    arguments.require_bool(monitor=options.monitor, restarts_per_copy=options.restarts_per_copy)
    arguments.require_whole(0, **given(restart_rate=options.restart_rate))
    if options.restart_period != 0:
        arguments.require_positive("a number of seconds", restart_period=options.restart_period)
    arguments.require_text(**given(one_tag_grids=options.one_tag_grids))
    words = options.player_args
    if not (isinstance(words, list | tuple) and all(isinstance(word, str) for word in words)):
        raise UserError("player_args takes a list of arguments, such as ['-force-vulkan'].")
    if not isinstance(options.side_channels, list | tuple):
        raise UserError("side_channels takes a list, such as ['channels.py:Log'].")
    arguments.require_by_name(parameters=options.parameters)
    for name, value in options.parameters.items():
        if not _is_parameter(value):
            expected = "a number, or a sampler such as ('uniform', 1, 2)"
            arguments.refuse(f"The parameter {name}", expected, value)


def _is_parameter(value: object) -> bool:
    match value:
        case ["uniform" | "gaussian", first, second]:
            return arguments.is_number(first) and arguments.is_number(second)
        case ["multirange", *ends]:
            return len(ends) % 2 == 0 and all(map(arguments.is_number, ends))
    return arguments.is_number(value)


def _check(options: UnityOptions, editor: bool) -> None:
    if editor and options.copies > 1:
        raise UserError(
            f"The Unity editor plays one copy of a scene, not {options.copies}. "
            "Leave out -c, or make a build and start it with -e PATH."
        )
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
