"""What runs on a Ray worker: some copies of the environment, and actors for them."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..contract import Env, Parameter, Spec, Statistic, Step, WrapperState, make, user_code
from ..experience.recurrent_state import RecurrentState
from ..files import writing
from ..policies.actor import Actor
from ..policies.policy import Policy
from ..training.collector import LocalCollector
from ..training.hardware import Hardware
from ..training.step_columns import Columns
from .trajectory import Trajectory


@dataclass(frozen=True)
class RolloutRequest:
    """Play until some behavior has made its quota of decisions, or one without a policy appears."""

    policies: bytes  # by behavior, from `serialize`
    recurrent_state: Mapping[str, np.ndarray]  # of this worker's slots
    quotas: Mapping[str, int]
    seed: tuple[int, ...]  # of exploration, so that a repeated request gives the same rollout
    parameters: Mapping[str, Parameter]
    restart: bool
    wrappers: WrapperState | None = None  # pooled over all workers
    worker: tuple[int, int] = (0, 1)  # this one's index, and their number


@dataclass(frozen=True)
class RolloutResult:
    trajectories: Mapping[str, tuple[Columns, Columns]]  # by behavior
    was_reset: bool  # if so, the episodes that were open before it are lost
    state: Any  # the collector's, at the end of the rollout
    specs: Mapping[str, Spec]
    statistics: Mapping[str, float]
    recorded: Mapping[str, Statistic]
    wrappers: WrapperState | None
    logs: Mapping[str, bytes]  # what is new in each file


def serialize(policies: Mapping[str, Policy]) -> bytes:
    """Plain pickling would write the weights' shared memory once for each layer."""
    content = io.BytesIO()
    torch.save(dict(policies), content, pickle_module=user_code)
    return content.getvalue()


class RolloutWorker:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._resources = contextlib.ExitStack()
        self._resources.enter_context(Hardware("cpu", 1).in_use())
        self._collector = LocalCollector(self._resources.enter_context(make(**options)))
        self._needs_reset = True

    def describe(self, _: None) -> tuple[Any, ...]:
        env = self._collector.env
        return env.kind, dict(env.specs), env.fps, env.is_builtin, env.wrapper_state()

    def eval_env_factory(self, arguments: tuple[int, int | None]) -> Callable[[], Env] | None:
        return self._collector.env.eval_env_factory(*arguments)

    def rewind(self, state: Any) -> str | None:
        problem = self._collector.rewind(state)
        self._needs_reset = problem is not None
        return problem

    def play(self, request: RolloutRequest) -> RolloutResult:
        env, actors = self._collector.env, _RemoteActors(request)
        if request.parameters:
            env.set_parameters(request.parameters, request.restart)
        was_reset, self._needs_reset = self._needs_reset, False
        if request.wrappers:
            (env.load_wrappers if was_reset else env.share_wrappers)(request.wrappers)
        # After a reset, the quotas are not known yet, since they depend on the number of agents.
        while was_reset or request.quotas.keys() >= self._collector.last_steps().keys():
            self._collector.advance(actors, contextlib.nullcontext())
            if was_reset or actors.has_met(request.quotas):
                break
        trajectories = {behavior: actor.trajectory.tables() for behavior, actor in actors.items()}
        statistics = dict(env.statistics())  # first, or the state would hold them too
        state, specs = self._collector.state(), dict(env.specs)
        reports = (
            statistics,
            env.recorded_statistics(),
            env.wrapper_state(),
            self._logs(is_last=False),
        )
        return RolloutResult(trajectories, was_reset, state, specs, *reports)

    def close(self) -> None:
        self._resources.close()

    def last_logs(self) -> dict[str, bytes]:
        """Close the environment, since a build logs until it quits."""
        return self._logs(is_last=True)

    def _logs(self, is_last: bool) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory(prefix="troupe-") as folder:
            with writing(Path(folder)):
                self._collector.env.save_logs(Path(folder))
            if is_last:
                self.close()
            return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


class RemoteActor:
    """Acts in place of a learner, and records what the learner would have seen."""

    def __init__(self, actor: Actor | None, table: np.ndarray) -> None:
        self._actor, self.trajectory = actor, Trajectory()
        self._recurrent_state = RecurrentState(table.shape[1])
        self._recurrent_state.table = table.copy()

    def act(self, step: Step) -> np.ndarray:
        assert self._actor
        slots, choices, actions = self._actor.act(step, self._recurrent_state)
        self._recurrent_state.store(slots, choices)
        self.trajectory.add_choices(slots, choices)
        return actions

    def observe(self, step: Step) -> None:
        self._recurrent_state.observe(step)
        self.trajectory.add_step(step)


class _RemoteActors(dict[str, RemoteActor]):
    def __init__(self, request: RolloutRequest) -> None:
        # They come from the trainer that started this process, and never from a file.
        self._policies = torch.load(io.BytesIO(request.policies), weights_only=False)
        self._random = np.random.default_rng(request.seed)
        self._recurrent_state, self._worker = request.recurrent_state, request.worker

    def for_behavior(self, behavior: str) -> RemoteActor:
        if behavior not in self:
            policy = self._policies.get(behavior)
            table = self._recurrent_state.get(behavior, np.zeros((0, 0)))
            if actor := policy and policy.actor(self._random):
                actor.worker = self._worker
            self[behavior] = RemoteActor(actor, table)
        return self[behavior]

    def has_met(self, quotas: Mapping[str, int]) -> bool:
        return any(self[name].trajectory.decisions >= quotas.get(name, 0) for name in self)
