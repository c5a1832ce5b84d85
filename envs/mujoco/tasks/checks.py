"""Checking what a task's methods return, and finding the user's line for a message."""

import inspect
import math
import re
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from ...batch import Array
from ...errors import UserError
from ..task import MujocoTask

ONLY_KEY = "observation"  # of a task that gives one array


def place(task: MujocoTask, member: str, key: str | None = None) -> str:
    """Return ", at FILE, line N," for the line that gives `key`, or returns, or sets `member`."""
    owner = next((cls for cls in type(task).__mro__ if member in vars(cls)), MujocoTask)
    value = vars(owner).get(member)
    source: Any = value if inspect.isfunction(value) and owner is not MujocoTask else None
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
    return (array if array.ndim > 1 else array[:, None]).astype(np.float32, "C", subok=False)


def finite(
    task: MujocoTask, method: str, key: str | None, value: Any, copies: int, unstable: Array | None
) -> Array:
    """Return a reward as a new float32 array, [copies]. The `unstable` copies earn nothing."""
    values = per_copy(task, method, key, value, copies)
    if unstable is not None:
        values = np.where(np.isin(np.arange(copies), unstable), 0.0, values)
    values = values.astype(np.float32)
    if not math.isfinite(np.vdot(values, values)) and not np.isfinite(values).all():
        raise fault(task, method, key, "is not finite, in a stable simulation.")
    return values


def observations(
    task: MujocoTask,
    given: Any,
    copies: int,
    shapes: Mapping[str, tuple[int, ...]],
    unstable: Array | None,
) -> dict[str, Array]:
    """Return what `observe` gave as new arrays by key. They must have any known `shapes`."""
    observed = {}
    for key, value in given.items() if isinstance(given, dict) else ((None, given),):
        array = observed[key or ONLY_KEY] = rows(task, key, value, copies)
        if unstable is not None:
            array[unstable] = 0.0
        if not math.isfinite(np.vdot(array, array)) and not np.isfinite(array).all():
            column = np.argwhere(~np.isfinite(array))[0, 1]
            raise fault(task, "observe", key, f"is not finite in column {column}.")
        if shapes and array.shape != shapes.get(key or ONLY_KEY):
            raise fault(task, "observe", key, "has changed its shape. Keep it the same.")
    if len(observed) < max(len(shapes), 1):
        raise fault(task, "observe", None, "lacks a key. Give the same ones each time.")
    return observed


def action_bounds(task: MujocoTask, model: mujoco.MjModel) -> tuple[list[float], list[float]]:
    size = model.nu if task.action_size is None else task.action_size
    if not size:
        raise UserError(
            f"{type(task).__name__} has no actions. Add actuators to its model, "
            "or give it action_size and a method act."
        )
    bounds: Any = task.action_range
    if bounds is None and type(task).act is MujocoTask.act:
        limited = model.actuator_ctrllimited.astype(bool)
        bounds = np.where(limited, model.actuator_ctrlrange.T, [[-np.inf], [np.inf]])
    try:
        low, high = (np.broadcast_to(end, size) for end in ((-1, 1) if bounds is None else bounds))
        if (low < high).all():
            return low.astype(np.float32).tolist(), high.astype(np.float32).tolist()
    except (ValueError, TypeError):
        pass
    problem = f"must be a lower and a higher bound, each one number or {size}."
    raise fault(task, "action_range", None, problem)


def _numbers(task: MujocoTask, method: str, key: str | None, value: Any) -> Array:
    if isinstance(value, np.ndarray) and value.dtype.kind in "fbiu":
        return value
    try:
        if (array := np.asarray(value)).dtype.kind in "fbiu":
            return array
    except ValueError:  # parts of unequal shapes
        pass
    raise fault(task, method, key, f"gives a {type(value).__name__}, not an array of numbers.")
