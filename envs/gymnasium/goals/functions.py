"""Finding and calling a goal environment's `compute_reward` and `compute_terminated`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...batch import Array
from ...errors import UserError
from ..failures import explain
from ..wrappers.layers import attributes, layers


class GoalFunction:
    """One of the two, which may be written for one row or only for a batch."""

    def __init__(self, name: str, owner: Any, method: str) -> None:
        self.owner = owner
        self._name, self._method, self._function = name, method, getattr(owner, method)
        self._needs_batch: bool | None = None  # known after the first call

    @classmethod
    def find(cls, name: str, env: Any, method: str) -> "GoalFunction | None":
        """That of the outermost layer that defines it. A wrapper may forward every name."""
        *wrappers, inner = layers(env)
        own = (
            each for each in wrappers if hasattr(type(each), method) or method in attributes(each)
        )
        owner = next(own, inner)
        return cls(name, owner, method) if callable(getattr(owner, method, None)) else None

    def is_stub(self, achieved: Any, desired: Any, info: Any) -> bool:
        """Whether it is left abstract, as a subclass of a `GoalEnv` may leave it."""
        try:
            return self._function(achieved, desired, info) is None
        except Exception as error:
            return isinstance(error, NotImplementedError)

    def __call__(
        self, achieved: Sequence[Any], desired: Sequence[Any], infos: Sequence[Any]
    ) -> Array:
        """A float64 for each row.

        Rows go one at a time if they can, as in `step`. A function that is written for one row may
        take a batch without complaint, and give a wrong answer.
        """
        if self._needs_batch is None:
            first = achieved[:1], desired[:1], infos[:1]
            self._needs_batch = not self._works(False, *first) and self._works(True, *first)
        try:
            return self._values(self._needs_batch, achieved, desired, infos)
        except Exception as error:
            raise explain(self._name, f"in {self._method}(), which her calls", error) from error

    def _works(self, as_batch: bool, *rows: Sequence[Any]) -> bool:
        try:
            self._values(as_batch, *rows)
        except Exception:
            return False
        return True

    def _values(self, as_batch: bool, *rows: Sequence[Any]) -> Array:
        if as_batch:  # with an array of dictionaries, as Stable-Baselines3 gives them
            result = self._function(*map(np.array, rows))
        else:
            result = [np.asarray(value).ravel() for value in map(self._function, *rows)]
        values = np.asarray(result, np.float64).ravel()
        if len(values) != len(rows[0]) or not np.isfinite(values).all():
            raise UserError(
                f"{self._method}() of {self._name} gave {np.asarray(result).ravel()[:4]} and so on "
                f"for {len(rows[0])} goals. Make it return one finite number for each."
            )
        return values
