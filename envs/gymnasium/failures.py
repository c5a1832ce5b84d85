"""What to tell a user whose environment raised."""

import itertools
import re
import sysconfig
import traceback
from pathlib import Path

from gymnasium.error import DependencyNotInstalled

from ..errors import UserError

_OURS = (str(Path(__file__).parents[1]), "<frozen")
_LIBRARIES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_PIP_NAMES = {"Box2D": "gymnasium[box2d]", "jax": "gymnasium[jax]", "cv2": "opencv-python"}


def explain(name: str, doing: str, error: Exception) -> UserError:
    """`error` as one message, with the pip command or with the file and line that raised it."""
    if isinstance(error, UserError):
        return error
    if package := _missing_package(error):
        return UserError(f'{name} needs a package that is missing. Run: pip install "{package}"')
    what = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        what += f". If it is a package, run: pip install {error.name}"
    frames = [] if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
    return UserError(f"{name} failed {doing}{place(frames)}. {what}")  # a SyntaxError names its own


def _missing_package(error: BaseException) -> str | None:
    if isinstance(error, DependencyNotInstalled):
        extra = re.search(r"gymnasium\[[\w-]+\]", str(error))
        return extra[0] if extra else None
    if isinstance(error, ModuleNotFoundError) and error.name in _PIP_NAMES:
        return _PIP_NAMES[error.name]
    return None


def place(frames: list[traceback.FrameSummary]) -> str:
    """The deepest line of the user's own that we called, or else of a library."""
    called = itertools.dropwhile(lambda frame: not frame.filename.startswith(_OURS), frames)
    foreign = [frame for frame in called if not frame.filename.startswith(_OURS)]
    own = [frame for frame in foreign if not frame.filename.startswith(_LIBRARIES)]
    if not foreign:
        return ""
    frame = (own or foreign)[-1]
    return f", at {frame.filename}, line {frame.lineno}"
