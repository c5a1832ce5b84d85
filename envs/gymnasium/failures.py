"""Turning an exception from a user's environment into one clear message."""

import errno
import itertools
import os
import re
import sys
import sysconfig
import traceback
from pathlib import Path

from gymnasium.error import DependencyNotInstalled

from ..errors import UserError
from ..runtime.user_code import list_calls

_TROUPE = (f"{Path(__file__).parents[1]}{os.sep}", "<frozen")
_LIBRARIES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_PIP_NAMES = {"Box2D": "gymnasium[box2d]", "jax": "gymnasium[jax]", "cv2": "opencv-python"}
PORT_ADVICE = ". Stop what holds the port. If that is another seed or Ray worker, give -c 1."


def explain(name: str, activity: str, error: BaseException) -> UserError:
    """Describe `error` with the pip command that fixes it, or the lines that led to it."""
    if isinstance(error, UserError):
        return error
    if package := _missing_package(error):
        return UserError(f'{name} needs a package that is missing. Run: pip install "{package}"')
    if advice := _known_failure(error):
        return UserError(f"{name} failed {activity}. {advice}")
    cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        cause += f". If it is a package, run: pip install {error.name}"
    if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        cause += PORT_ADVICE
    # A SyntaxError's own message has the file and line.
    frames = [] if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
    calls = list_calls(_users(_external(frames)))
    return UserError(f"{name} failed {activity}{location(frames)}. {cause}{calls}")


def _known_failure(error: BaseException) -> str | None:
    """Explain a failure that a package has without troupe too, and whose own message is no help."""
    if "OpenGL platform library has not been loaded" in str(error):
        return "It needs OpenGL itself. With no display, set MUJOCO_GL=egl or MUJOCO_GL=osmesa."
    for frame in traceback.extract_tb(error.__traceback__)[-1:]:
        is_joint_check = isinstance(error, AssertionError) and "mjJNT_HINGE" in (frame.line or "")
        if is_joint_check and "gymnasium_robotics" in Path(frame.filename).parts:
            robotics, mujoco = (sys.modules[key] for key in ("gymnasium_robotics", "mujoco"))
            return (
                f"Gymnasium-Robotics {robotics.__version__} does not work with MuJoCo "
                f"{mujoco.__version__}, with or without troupe: it asserts a joint's type in a way "
                "that this MuJoCo always fails. Upgrade gymnasium-robotics if a later release is "
                "out, or set PYTHONOPTIMIZE=1, which turns off Python's assertions."
            )
    return None


def _missing_package(error: BaseException) -> str | None:
    if isinstance(error, DependencyNotInstalled):
        extra = re.search(r"gymnasium\[[\w-]+\]", str(error))
        return extra[0] if extra else None
    return _PIP_NAMES.get(error.name or "") if isinstance(error, ModuleNotFoundError) else None


def location(frames: list[traceback.FrameSummary]) -> str:
    """Name the deepest line of the user's code that troupe called, or else that of a library."""
    if not (external := _external(frames)):
        return ""
    frame = (_users(external) or external)[-1]
    return f", at {frame.filename}, line {frame.lineno}"


def _external(frames: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    called = itertools.dropwhile(lambda frame: not frame.filename.startswith(_TROUPE), frames)
    return [frame for frame in called if not frame.filename.startswith(_TROUPE)]


def _users(frames: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
