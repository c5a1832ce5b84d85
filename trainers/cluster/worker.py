"""What runs on a Ray worker: some copies of the environment, and the acting in them."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..contract import Env, Parameter, Spec, Step, user_code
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

    policies: bytes  # by behavior, from `pack`
    recurrent_state: Mapping[str, np.ndarray]  # of this worker's slots
    quotas: Mapping[str, int]
    seed: tuple[int, ...]  # of exploration, so that an order given again is played the same way
    parameters: Mapping[str, Parameter]
    restart: bool


@dataclass(frozen=True)
class RolloutResult:
    scripts: Mapping[str, tuple[Columns, Columns]]  # by behavior
    fresh: bool  # it opens with a reset, so the episodes before it are lost
    state: Any  # at its end
    specs: Mapping[str, Spec]
    statistics: Mapping[str, float]
    logs: Mapping[str, bytes]  # what is new in each file


def pack(policies: Mapping[str, Policy]) -> bytes:
    """Plain pickling would write the weights' shared memory once for each layer."""
    content = io.BytesIO()
    torch.save(dict(policies), content, pickle_module=user_code)
    return content.getvalue()


class RolloutWorker:
    def __init__(self, make: Callable[[], Env]) -> None:
        self._resources = contextlib.ExitStack()
        self._resources.enter_context(Hardware("cpu", 1).in_use())
        self._collector = LocalCollector(self._resources.enter_context(make()))
        self._fresh = True

    def describe(self, filming_seed: int) -> tuple[Any, ...]:
        env = self._collector.env
        return env.name, env.kind, dict(env.specs), env.fps, env.twin_recipe(filming_seed)

    def rewind(self, state: Any) -> str | None:
        problem = self._collector.rewind(state)
        self._fresh = problem is not None
        return problem

    def play(self, order: RolloutRequest) -> RolloutResult:
        env, company = self._collector.env, _Company(order)
        if order.parameters:
            env.set_parameters(order.parameters, order.restart)
        fresh, self._fresh = self._fresh, False
        # After a reset, the quotas are yet to be worked out from the number of agents.
        while fresh or order.quotas.keys() >= self._collector.waiting():
            self._collector.advance(company, contextlib.nullcontext())
            if fresh or company.has_met(order.quotas):
                break
        scripts = {behavior: it.script.tables() for behavior, it in company.items()}
        metrics = dict(env.statistics())  # first, or the state would hold them too
        return RolloutResult(
            scripts, fresh, self._collector.state(), dict(env.specs), metrics, self._logs()
        )

    def close(self) -> None:
        self._resources.close()

    def _logs(self) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory(prefix="troupe-") as folder:
            with writing(Path(folder)):
                self._collector.env.save_logs(Path(folder))
            return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


class RemoteActor:
    """Acts for a learner, and writes down what that would have seen."""

    def __init__(self, actor: Actor | None, table: np.ndarray) -> None:
        self._actor, self.script = actor, Trajectory()
        self._recurrent_state = RecurrentState(table.shape[1])
        self._recurrent_state.table = table.copy()

    def act(self, step: Step) -> np.ndarray:
        assert self._actor
        slots, choices, actions = self._actor.act(step, self._recurrent_state)
        self._recurrent_state.store(slots, choices)
        self.script.add_choices(slots, choices)
        return actions

    def observe(self, step: Step) -> None:
        self._recurrent_state.observe(step)
        self.script.add_step(step)


class _Company(dict[str, RemoteActor]):
    def __init__(self, order: RolloutRequest) -> None:
        # They come from the trainer that started this process, and never from a file.
        self._policies = torch.load(io.BytesIO(order.policies), weights_only=False)
        self._random, self._recurrent_state = (
            np.random.default_rng(order.seed),
            order.recurrent_state,
        )

    def meet(self, behavior: str) -> RemoteActor:
        if behavior not in self:
            policy = self._policies.get(behavior)
            table = self._recurrent_state.get(behavior, np.zeros((0, 0)))
            self[behavior] = RemoteActor(policy and policy.actor(self._random), table)
        return self[behavior]

    def has_met(self, quotas: Mapping[str, int]) -> bool:
        return any(it.script.decisions >= quotas.get(name, 0) for name, it in self.items())
