"""One copy of a PettingZoo environment. Any breach of the API becomes a UserError.

An agent acts when it is given an observation, so agents may act together or take turns.
"""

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
from .results import ByAgent, StepResult, api_error
from .turns import Turns, is_turn_based

_REQUIRED = ("possible_agents", "reset", "step")
_RESET_RESULT = "(observations, infos), each a dict by agent"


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
    present: bool = False  # whether its episode has begun, and not ended
    waits: bool = False  # for an action
    reward: float = 0.0  # earned since it was last reported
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
        _require_supported(factory, env)
        env = Turns(factory.name, env) if is_turn_based(env) else env
        super().__init__(factory, env, seed)
        self.specs: dict[str, Spec] = {}
        self.spaces: dict[str, Spaces] = {}
        self.sizes: dict[str, int] = {}  # the number of slots, by behavior
        self._slots: dict[Hashable, AgentSlot] = {}
        self._playing: set[AgentSlot] = set()  # those in `agents`
        self._lists_agents = True  # RLlib's environments need not have `agents`
        self._width = 0
        options = factory.options
        takes_turns = isinstance(env, Turns) and not env.is_simultaneous
        groups = group_agents(factory.name, env, own_teams=takes_turns)
        takes_turns &= all(len(group.agents) == 1 for group in groups.values())
        for behavior, group in groups.items():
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
            spec = replace(spec, team=group.team, takes_turns=takes_turns)
            self.specs[behavior] = replace(spec, observations=sensors)
            self.spaces[behavior], self.sizes[behavior] = shared, len(group.agents)

    def reset(self) -> list[AgentStep]:
        observations, info = self._reset_env(_RESET_RESULT)
        if not isinstance(observations, Mapping):
            raise self._api_error(f"its reset() must return {_RESET_RESULT}")
        self._lists_agents = bool(getattr(self.env, "agents", None))
        self._playing = self._active()
        for slot in self._slots.values():
            slot.present, slot.reward = False, 0.0
            slot.waits = slot in self._playing and observations.get(slot.agent) is not None
        if not (waiting := [slot for slot in self._slots.values() if slot.waits]):
            raise self._api_error("its reset() must give an observation to an agent in `agents`")
        return [self._observe(slot, observations, info) for slot in waiting]

    def step(self, row: Array) -> tuple[list[AgentStep], list[AgentStep]]:
        """Return the agents that ended and those that wait. If none waits, the episode is over."""
        result = self._step(row)
        self.steps += 1
        active = self._active() if self.steps < self._time_limit else set()
        ended: list[AgentStep] = []
        waiting: list[AgentStep] = []
        for agent, slot in self._slots.items():
            reward, terminated, truncated = result.outcome(agent)
            stays = slot in active and not (terminated or truncated)
            slot.waits = stays and result.observations.get(agent) is not None
            if slot in self._playing:
                slot.reward += reward
            if slot.present and (slot.waits or not stays):
                (waiting if stays else ended).append(self._report(slot, result, terminated))
            elif slot.waits:
                waiting.append(self._observe(slot, result.observations, result.infos))
            if not stays:
                slot.present, slot.reward = False, 0.0
                active.discard(slot)
        self._playing = active
        if waiting:
            result.require_no_stray_ending()
        elif idle := [slot.agent for slot in self._slots.values() if slot.present]:
            raise self._api_error(f"{idle[0]!r} is in `agents`, so it must get an observation")
        self._record_infos(result.infos)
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
        slots = [slot for slot in self._slots.values() if slot.waits]
        self._observation = [part for slot in slots for part in slot.observation]
        ranks = {key: [slot.rank for slot in slots if slot.behavior == key] for key in self.specs}
        return {**super().snapshot(), "present": ranks}

    def _step(self, row: Array) -> StepResult:
        actions = {
            agent: slot.spaces.to_env_actions(row[None, slot.columns])[0]
            for agent, slot in self._slots.items()
            if slot.waits
        }
        self.state.activate()
        try:
            result = self.env.step(actions)
        except Exception as error:
            raise explain(self._name, "in step()", error) from error
        return StepResult(self._name, result, self._slots)

    def _active(self) -> set[AgentSlot]:
        if not self._lists_agents:
            return {*self._slots.values()}
        try:
            return {self._slots[agent] for agent in self.env.agents}
        except KeyError as unknown:
            raise self._api_error(f"its agent {unknown} must be in possible_agents") from None
        except (AttributeError, TypeError):
            raise self._api_error("it must list in `agents` those that are playing") from None

    def _report(self, slot: AgentSlot, result: StepResult, terminated: bool) -> AgentStep:
        """Report the outcome of an agent's last action, as it acts again or ends."""
        if result.observations.get(slot.agent) is not None:  # or else its last one is reused
            self._observe(slot, result.observations, result.infos)
        reward, slot.reward = slot.reward, 0.0
        self._return += reward
        info = result.infos.get(slot.agent)
        cost = infos.cost(info) if isinstance(info, dict) and info else 0.0
        success = None if slot.waits else infos.add_success(self.infos, info)
        if not slot.waits and success is None:  # it may be given once, for all the agents
            success = infos.add_success(self.infos, result.infos)
        return AgentStep(slot, slot.observation, slot.mask, reward, cost, terminated, success)

    def _observe(self, slot: AgentSlot, observations: ByAgent, info: ByAgent) -> AgentStep:
        observation = observations[slot.agent]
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
        return api_error(self._name, rule)


def _require_supported(factory: EnvFactory, env: object) -> None:
    name = factory.name
    if missing := [member for member in _REQUIRED if not hasattr(env, member)]:
        raise UserError(
            f"{name} made a {type(env).__name__} with no {' or '.join(missing)}. "
            f"It needs {', '.join(_REQUIRED)} from the start, as in pettingzoo.ParallelEnv."
        )
    for setting in ("action_repeat", "idle_steps"):
        if setting in factory.options.in_use():
            raise UserError(f"{setting} is for tasks with one agent, not {name}. Leave it out.")
