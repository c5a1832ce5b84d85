"""One copy of a PettingZoo parallel environment. Any breach of the API becomes a UserError."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...batch import Array, Spec
from ...errors import UserError
from ...preprocessing import Preprocessor
from .. import infos
from ..episode_replay import EnvCopy
from ..factory import EnvFactory
from ..failures import explain
from ..spaces import Spaces
from . import masks
from .behaviors import group_agents

ByAgent = Mapping[Any, Any]
_REQUIRED = ("possible_agents", "observation_space", "action_space", "reset", "step")
_RESET_RESULT = "(observations, infos), each a dict by agent"
_STEP_RESULT = "(observations, rewards, terminations, truncations, infos), each a dict by agent"


@dataclass(eq=False, slots=True)
class AgentSlot:
    """One of `possible_agents`, with its latest observation."""

    agent: Hashable
    behavior: str
    rank: int  # among its behavior's agents in this copy
    columns: slice  # of its action, in the copy's row
    spaces: Spaces
    is_dict: bool  # whether its observation space is a Dict
    preprocessor: Preprocessor | None = None
    present: bool = False
    observation: list[Array] = field(default_factory=list)
    mask: Array | None = None


class AgentStep(NamedTuple):
    slot: AgentSlot
    observation: list[Array]
    mask: Array | None
    reward: float = 0.0
    cost: float = 0.0
    terminated: bool = False
    success: bool | None = None


class MultiAgentCopy(EnvCopy):
    """A row has every slot's action, behavior after behavior. Absent agents' columns are unused."""

    def __init__(self, factory: EnvFactory, env: Any, seed: int) -> None:
        super().__init__(factory, env, seed)
        _require_parallel(factory, env)
        self.specs: dict[str, Spec] = {}
        self.spaces: dict[str, Spaces] = {}
        self.sizes: dict[str, int] = {}  # the number of slots, by behavior
        self._slots: dict[Hashable, AgentSlot] = {}
        self._width = 0
        options = factory.options
        for behavior, group in group_agents(factory.name, env).items():
            label, space = f"'{behavior}' of {factory.name}", group.observation_space
            is_dict = isinstance(space, spaces.Dict)
            if is_dict and masks.KEY in space.spaces:
                space = spaces.Dict([(key, space[key]) for key in space if key != masks.KEY])
            shared = Spaces(label, space, group.action_space)
            spec = shared.spec
            for rank, agent in enumerate(group.agents):
                columns = slice(self._width, self._width + spec.action_width)
                self._width = columns.stop
                slot = AgentSlot(agent, behavior, rank, columns, shared, is_dict)
                self._slots[agent] = slot
                if options.needs_preprocessor:
                    slot.preprocessor = Preprocessor(label, spec.observations, options)
            sensors = slot.preprocessor.sensors if slot.preprocessor else spec.observations
            self.specs[behavior] = replace(spec, observations=sensors, team=group.team)
            self.spaces[behavior], self.sizes[behavior] = shared, len(group.agents)

    def reset(self) -> list[AgentStep]:
        observations, info = self._reset_env(_RESET_RESULT)
        if not isinstance(observations, Mapping):
            raise self._api_error(f"its reset() must return {_RESET_RESULT}")
        if not (active := self._active()):
            raise self._api_error("its reset() must list in `agents` those that begin the episode")
        slots = self._slots.values()
        for slot in slots:
            slot.present = False
        return [self._observe(slot, observations, info) for slot in slots if slot in active]

    def step(self, row: Array) -> tuple[list[AgentStep], list[AgentStep]]:
        """Return the agents that ended and those that wait. If none waits, the episode is over."""
        observations, rewards, terminations, truncations, info = self._step(row)
        self.steps += 1
        active = self._active() if self.steps < self._time_limit else set()
        ended: list[AgentStep] = []
        waiting: list[AgentStep] = []
        for agent, slot in self._slots.items():
            reward, terminated, truncated = self._outcome(agent, rewards, terminations, truncations)
            stays = slot in active and not (terminated or truncated)
            if not slot.present:
                if stays:
                    waiting.append(self._observe(slot, observations, info))
                continue
            if stays or observations.get(agent) is not None:
                self._observe(slot, observations, info)  # or else its last observation is reused
            self._return += reward
            agent_info = info.get(agent)
            cost = infos.cost(agent_info) if isinstance(agent_info, dict) and agent_info else 0.0
            success = None if stays else infos.add_success(self.infos, agent_info)
            if not stays and success is None:  # it may be given once, for all the agents
                success = infos.add_success(self.infos, info)
            outcome = reward, cost, terminated, success
            agent_step = AgentStep(slot, slot.observation, slot.mask, *outcome)
            (waiting if stays else ended).append(agent_step)
            slot.present = stays
        self._record_infos(info)
        return ended, waiting

    def replay(self, row: Array) -> bool:
        return len(row) == self._width and bool(self.step(row)[1])

    def noop_actions(self) -> list[float]:
        row: list[float] = []
        for slot in self._slots.values():
            spec = slot.spaces.spec
            allowed = np.ones(sum(spec.branches)) if slot.mask is None else slot.mask
            branches = np.split(allowed, np.cumsum(spec.branches, dtype=int))[:-1]
            row += [*np.clip(0, spec.low, spec.high), *(float(mask.argmax()) for mask in branches)]
        return row

    def snapshot(self) -> dict[str, Any]:
        slots = [slot for slot in self._slots.values() if slot.present]
        self._observation = [part for slot in slots for part in slot.observation]
        ranks = {key: [slot.rank for slot in slots if slot.behavior == key] for key in self.specs}
        return {**super().snapshot(), "present": ranks}

    def _step(self, row: Array) -> tuple[ByAgent, ...]:
        actions = {
            agent: slot.spaces.to_env_actions(row[None, slot.columns])[0]
            for agent, slot in self._slots.items()
            if slot.present
        }
        self.state.activate()
        try:
            result = self.env.step(actions)
        except Exception as error:
            raise explain(self._name, "in step()", error) from error
        is_five = isinstance(result, tuple | list) and len(result) == 5
        if not (is_five and all(isinstance(part, Mapping) for part in result)):
            raise self._api_error(f"its step() must return {_STEP_RESULT}")
        return tuple(result)

    def _active(self) -> set[AgentSlot]:
        try:
            return {self._slots[agent] for agent in self.env.agents}
        except KeyError as unknown:
            raise self._api_error(f"its agent {unknown} must be in possible_agents") from None
        except (AttributeError, TypeError):
            raise self._api_error("it must list in `agents` those that are playing") from None

    def _outcome(self, agent: Hashable, *results: ByAgent) -> tuple[float, bool, bool]:
        reward, terminated, truncated = [part.get(agent, False) for part in results]
        try:
            number = float(reward.item() if hasattr(reward, "item") else reward)
            return number, bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{self._name} gave {agent!r} reward {reward!r}, terminated {terminated!r} and "
                f"truncated {truncated!r}. Make step() give each agent one number and two booleans."
            ) from error

    def _observe(self, slot: AgentSlot, observations: ByAgent, info: ByAgent) -> AgentStep:
        if (observation := observations.get(slot.agent)) is None:
            raise self._api_error(f"{slot.agent!r} is in `agents`, so it must get an observation")
        branches = slot.spaces.spec.branches
        slot.mask = masks.read(self._name, branches, observation, info.get(slot.agent))
        # The space often describes only the observation that comes with the mask.
        if not slot.is_dict and isinstance(observation, dict) and masks.KEY in observation:
            observation = observation.get("observation")
        slot.observation = slot.spaces.read(observation)
        if slot.preprocessor:
            slot.observation = slot.preprocessor.process(slot.observation, first=not slot.present)
        slot.present = True
        return AgentStep(slot, slot.observation, slot.mask)

    def _record_infos(self, info: ByAgent) -> None:
        for key, value in info.items():
            if key not in self._slots:
                infos.add(self.infos, {key: value})
            elif isinstance(value, dict) and value:
                infos.add(self.infos, {name: value[name] for name in value if name != masks.KEY})

    def _api_error(self, rule: str) -> UserError:
        return UserError(f"{self._name} departs from PettingZoo's parallel API: {rule}.")


def _require_parallel(factory: EnvFactory, env: object) -> None:
    name = factory.name
    if hasattr(type(env), "agent_iter"):
        is_named = factory.maker is None and factory.instance is None
        choice = f"Name {name.rpartition(':')[0]}:" if is_named else "Give its "
        raise UserError(
            f"{name} takes turns (PettingZoo's AEC API), and troupe needs the parallel API. "
            f"{choice}parallel_env if there is one, or else a function that "
            "wraps it in pettingzoo.utils.aec_to_parallel."
        )
    if missing := [member for member in _REQUIRED if not hasattr(env, member)]:
        raise UserError(
            f"{name} made a {type(env).__name__} with no {' or '.join(missing)}. "
            f"It needs {', '.join(_REQUIRED)} from the start, as in pettingzoo.ParallelEnv."
        )
    for setting in ("action_repeat", "idle_steps"):
        if setting in factory.options.in_use():
            raise UserError(f"{setting} is for tasks with one agent, not {name}. Leave it out.")
