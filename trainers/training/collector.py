"""Collectors step environments and pass the results to learners. Ray has its own, in cluster/."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from time import perf_counter as clock
from typing import Any, Protocol, cast

import numpy as np

from ..config.run_settings import UNITY
from ..contract import Env, Parameter, Spec, Statistic, Step, WrapperState
from ..signals import StopRequest
from .learners import Behaviors, Learners
from .self_play.env import SelfPlayEnv
from .self_play.opponents import OpponentPool
from .step_columns import as_data, require_finite

PATIENCE, DEADLINE = 3.0, 10.0  # seconds; see `StopRequest`
NOT_SAVED = "the checkpoint does not hold them"


class EnvInfo(Protocol):
    """The part of an `Env` that does not step it. The environment itself may be remote."""

    kind: str
    specs: Mapping[str, Spec]
    fps: float
    is_builtin: bool = False

    def render(self) -> np.ndarray: ...

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env] | None:
        return None

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool) -> None:
        return None

    def statistics(self) -> Mapping[str, float]:
        return {}

    def wrapper_state(self) -> WrapperState | None:
        return None

    def load_wrappers(self, state: WrapperState) -> None:
        return None

    def share_wrappers(self, state: WrapperState) -> None:
        return None

    def recorded_statistics(self) -> Mapping[str, Statistic]:
        return {}

    def side_channels(self) -> Sequence[Any]:
        return ()

    def save_logs(self, folder: Path) -> None:
        return None


class Collector(Protocol):
    env: EnvInfo
    local_env: Env | None = None  # the same environment, if this process steps it
    idle_env: Env | None = None  # the same environment, if it is here and nothing steps it
    is_remote: bool = False

    def advance(self, learners: Learners, stop: StopRequest) -> Collection[str]:
        """Step the environment and inform the learners. Returns the behaviors that reported."""

    def last_steps(self) -> Mapping[str, Step]:
        """What was reported, if an `advance` is a single tick."""
        return {}

    def enable_self_play(self, opponent_pool: OpponentPool) -> Behaviors | None:
        """Return the behaviors that learners see under self-play, or None if it is unsupported."""
        return None

    def stop_request(self) -> StopRequest:
        """By default, a signal stops the run at once."""
        return StopRequest()

    def state(self) -> Any:
        """Arrays and plain data for `rewind`, or None if the open episodes cannot be restored."""
        return None

    def rewind(self, state: Any) -> str | None:
        """Restore `state` before the first `advance`, or return why episodes must start afresh."""
        return NOT_SAVED


class Controller(Protocol):
    """Acts for the agents of one behavior. It is a `Learner`, except on a Ray worker."""

    def act(self, step: Step) -> np.ndarray: ...
    def observe(self, step: Step) -> None: ...


class Controllers(Protocol):
    def for_behavior(self, behavior: str) -> Controller: ...


class LocalCollector(Collector):
    """Advances an environment in this process, one tick at a time."""

    def __init__(self, env: Env) -> None:
        self.env = self.local_env = env
        self.timings = {"physics": 0.0, "acting": 0.0}  # seconds
        self._stepped: Env | SelfPlayEnv = env
        self._steps: Mapping[str, Step] | None = None  # observed, and waiting for actions

    def advance(self, learners: Controllers, stop: AbstractContextManager[None]) -> Collection[str]:
        start = clock()
        previous, self._steps = self._steps, None
        actions = {
            behavior: learners.for_behavior(behavior).act(step)
            for behavior, step in (previous or {}).items()
            if len(step.slots) > len(step.terminated)
        }
        acted = clock()
        with stop:
            steps = self._stepped.reset() if previous is None else self._stepped.step(actions)
        physics = clock() - acted
        for behavior, step in steps.items():
            require_finite(behavior, step)
            learners.for_behavior(behavior).observe(step)
        self._steps = steps
        self.timings["physics"] += physics
        self.timings["acting"] += clock() - start - physics
        return steps.keys()

    def last_steps(self) -> Mapping[str, Step]:
        return self._steps or {}

    def enable_self_play(self, opponent_pool: OpponentPool) -> Behaviors:
        assert self.local_env is not None
        self._stepped = SelfPlayEnv(self.local_env, opponent_pool)
        return self._stepped

    def stop_request(self) -> StopRequest:
        """Unity's open episodes are lost whenever the run stops, so waiting would gain nothing."""
        return StopRequest() if self.env.kind in UNITY else StopRequest(PATIENCE, DEADLINE)

    def state(self) -> dict[str, Any] | None:
        if self._steps is None or (snapshot := self._stepped.snapshot()) is None:
            return None
        return {"env": snapshot, "steps": as_data(self._steps)}

    def rewind(self, state: Mapping[str, Any] | None) -> str | None:
        self._steps = None
        if not state:
            return NOT_SAVED
        if "env" not in state:
            return "the run has moved from Ray"
        if not self._stepped.rewind(state["env"]):
            return (
                "the open ones did not repeat. For that, the environment's files must be the same, "
                "and an episode must depend only on its actions and on the environment's own "
                "random generators, such as np_random"
            )
        self._steps = {behavior: Step(**data) for behavior, data in state["steps"].items()}
        return None


class OfflineCollector(Collector):
    """Takes no steps: every behavior reports on every tick, and learns from demonstrations."""

    def __init__(self, env: EnvInfo) -> None:
        self.env = env
        self.idle_env = cast(Env, env) if hasattr(env, "step") else None  # a recording has none

    def advance(self, learners: Learners, stop: StopRequest) -> Collection[str]:
        return learners.keys()
