"""Checking what a task's methods return, and finding the user's line for a message."""

import inspect
import re
from typing import Any

import numpy as np

from ...batch import Array
from ...errors import UserError
from ..task import MujocoTask


def place(task: MujocoTask, member: str, key: str | None = None) -> str:
    """Return ", at FILE, line N," for the line that gives `key`, or returns, or sets `member`."""
    owner = next((cls for cls in type(task).__mro__ if member in vars(cls)), MujocoTask)
    value = vars(owner).get(member)
    source = value if inspect.isfunction(value) and owner is not MujocoTask else None
    source = source or (type(task) if owner is MujocoTask else owner)
    try:
        lines, first = inspect.getsourcelines(source)
    except (OSError, TypeError):  # such as a class that was typed at a prompt
        return ""
    patterns = [rf"[\"']{re.escape(key)}[\"']"] if key else []
    patterns += [r"^\s*return\b" if inspect.isfunction(source) else rf"^[\s\w,]*\b{member}\b.*="]
    found = [
        row for each in patterns[::-1] for row, line in enumerate(lines) if re.search(each, line)
    ]
    return f", at {inspect.getsourcefile(source)}, line {first + (found or [0])[-1]},"


def fault(task: MujocoTask, method: str, key: str | None, problem: str) -> UserError:
    part = f"'{key}' of " if key else ""
    return UserError(f"{part}{type(task).__name__}.{method}{place(task, method, key)} {problem}")


def per_copy(task: MujocoTask, method: str, key: str | None, value: Any, copies: int) -> Array:
    """Return `value` as [copies]. Only a reward's term or a logged value may be a single number."""
    array = _numbers(task, method, key, value)
    if array.shape == (copies,):
        return array
    if not array.ndim and (key or not array):
        return np.full(copies, array)
    fix = "Reduce over the other axes, as in .sum(1)." if array.ndim else "Keep the axis of copies."
    raise fault(task, method, key, f"has shape {[*array.shape]}, not [{copies}] copies. {fix}")


def rows(task: MujocoTask, key: str | None, value: Any, copies: int) -> Array:
    """Return an observation as a new float32 array, [copies, ...]."""
    array = _numbers(task, "observe", key, value)
    if array.shape[:1] != (copies,) or not array.size:
        problem = f"has shape {[*array.shape]}, not [{copies} copies, n]."
        raise fault(task, "observe", key, f"{problem} Join columns with np.hstack.")
    return np.array(array if array.ndim > 1 else array[:, None], np.float32, order="C")


def _numbers(task: MujocoTask, method: str, key: str | None, value: Any) -> Array:
    if isinstance(value, np.ndarray) and value.dtype.kind in "fbiu":
        return value
    try:
        if (array := np.asarray(value)).dtype.kind in "fbiu":
            return array
    except ValueError:  # parts of unequal shapes
        pass
    raise fault(task, method, key, f"gives a {type(value).__name__}, not an array of numbers.")
