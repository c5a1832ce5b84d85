"""Where agents act: what the loop asks of that place, and the one that is in this process."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Set
from contextlib import AbstractContextManager
from pathlib import Path
from time import perf_counter as clock
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..config.run_settings import UNITY
from ..contract import Env, Parameter, Spec, Step, UserError
from ..signals import StopRequest
from .step_columns import from_parts, parts

if TYPE_CHECKING:
    from .learners import Learners

PATIENCE, DEADLINE = 3.0, 10.0  # seconds, as `StopRequest` has them
NOT_HELD = "the checkpoint does not hold them"


class EnvInfo(Protocol):
    """An `Env`, less its stepping."""

    name: str
    kind: str
    specs: Mapping[str, Spec]
    fps: float

    def render(self) -> np.ndarray: ...
    def twin_recipe(self, seed: int) -> Callable[[], Env] | None: ...
    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool) -> None: ...
    def statistics(self) -> Mapping[str, float]: ...
    def save_logs(self, folder: Path) -> None: ...


class Collector(Protocol):
    spent: dict[str, float]  # seconds, by what they went on

    @property
    def env(self) -> EnvInfo: ...

    def advance(self, learners: Learners, stop: StopRequest) -> Collection[str]:
        """Let the agents act, and tell their learners. Returns the behaviors that had news."""

    def stop(self) -> StopRequest:
        """One that waits as long as is worth while here."""

    def state(self) -> Any:
        """Arrays and plain data for `rewind`, or None where the episodes cannot be had again."""

    def rewind(self, state: Any) -> str | None:
        """Before the first `advance`, go back to `state`, or say why episodes must start afresh."""


class Performer(Protocol):
    def act(self, step: Step) -> np.ndarray: ...
    def observe(self, step: Step) -> None: ...


class Performers(Protocol):
    def meet(self, behavior: str) -> Performer: ...


class LocalCollector:
    """Advances an environment by one tick at a time."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self.spent = {"physics": 0.0, "acting": 0.0}
        self._steps: Mapping[str, Step] | None = None  # seen, and not yet answered

    def advance(self, learners: Performers, stop: AbstractContextManager[None]) -> Collection[str]:
        began = clock()
        before, self._steps = self._steps, None
        actions = {
            behavior: learners.meet(behavior).act(step)
            for behavior, step in (before or {}).items()
            if len(step.slots) > len(step.terminated)
        }
        acted = clock()
        with stop:
            steps = self.env.reset() if before is None else self.env.step(actions)
        physics = clock() - acted
        for behavior, step in steps.items():
            require_finite(behavior, step)
            learners.meet(behavior).observe(step)
        self._steps = steps
        self.spent["physics"] += physics
        self.spent["acting"] += clock() - began - physics
        return steps.keys()

    def stop(self) -> StopRequest:
        """Unity's episodes are lost whenever the run stops, so there it stops at once."""
        return StopRequest() if self.env.kind in UNITY else StopRequest(PATIENCE, DEADLINE)

    def state(self) -> dict[str, Any] | None:
        # An Env need not inherit from the protocol, so an older one may lack the method.
        if self._steps is None or not hasattr(self.env, "snapshot"):
            return None
        if (snapshot := self.env.snapshot()) is None:
            return None
        return {"env": snapshot, "steps": {name: parts(it) for name, it in self._steps.items()}}

    def rewind(self, state: Mapping[str, Any] | None) -> str | None:
        self._steps = None
        if not state:
            return NOT_HELD
        if "env" not in state:
            return "the run has moved from Ray"
        if not self.env.rewind(state["env"]):
            return (
                "the open ones did not repeat. For that, an episode must depend only on its "
                "actions and on the environment's own random generators, such as np_random"
            )
        self._steps = {name: from_parts(it) for name, it in state["steps"].items()}
        return None

    def waiting(self) -> Set[str]:
        """The behaviors that reported on the last tick."""
        return (self._steps or {}).keys()


def require_finite(behavior: str, step: Step) -> None:
    columns = step.rewards, step.shaping, step.group_rewards, *step.observations.values()
    for number, column in enumerate(columns):
        # Searching the bytes takes a third of the time that `all` does.
        if column is None or column.dtype.kind != "f" or 0 not in np.isfinite(column).tobytes():
            continue
        sensors = (f"the sensor '{name}'" for name in step.observations)
        what = ["a reward", "a hint", "a group reward", *sensors][number]
        row, *index = np.argwhere(~np.isfinite(column))[0].tolist()
        raise UserError(
            f"The environment gave '{behavior}' NaN or infinity in {what}: "
            f"{column[row, *index]}{f' at {index}' * bool(index)}, for agent {step.slots[row]}. "
            "Make it give finite numbers."
        )
