"""One copy of a PettingZoo parallel environment, held to the API."""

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
from .behaviors import roles

_MEMBERS = ("possible_agents", "observation_space", "action_space", "reset", "step")
_RESETS = "(observations, infos), each a dict by agent"
_STEPS = "(observations, rewards, terminations, truncations, infos), each a dict by agent"


@dataclass(eq=False, slots=True)
class AgentSlot:
    """One of `possible_agents`, as of its latest report."""

    agent: Hashable
    behavior: str
    rank: int  # among its behavior's agents in this copy
    columns: slice  # of its action, in the copy's row
    spaces: Spaces
    is_dict: bool  # its observation space
    lens: Preprocessor | None
    present: bool = False
    seen: list[Array] = field(default_factory=list)
    mask: Array | None = None


class Report(NamedTuple):
    seat: AgentSlot
    seen: list[Array]
    mask: Array | None
    reward: float = 0.0
    cost: float = 0.0
    terminated: bool = False


class MultiAgentCopy(EnvCopy):
    """A row has every seat's action, behavior after behavior. Those of empty seats are not read."""

    def __init__(self, recipe: EnvFactory, env: Any, seed: int) -> None:
        super().__init__(recipe, env, seed)
        _require_parallel(recipe, env)
        self.specs: dict[str, Spec] = {}
        self.spaces: dict[str, Spaces] = {}
        self.sizes: dict[str, int] = {}  # seats, by behavior
        self._seats: dict[Hashable, AgentSlot] = {}
        self._width = 0
        lensed = {*recipe.tweaks.in_use()} - {"env_kwargs"}
        for behavior, role in roles(recipe.name, env).items():
            label = f"'{behavior}' of {recipe.name}"
            own = Spaces(label, masks.without_mask(role.observation_space), role.action_space)
            is_dict = isinstance(role.observation_space, spaces.Dict)
            for rank, agent in enumerate(role.agents):
                lens = Preprocessor(label, own.spec.observations, recipe.tweaks) if lensed else None
                start = self._width
                self._width += len(own.spec.low) + len(own.spec.branches)
                columns = slice(start, self._width)
                self._seats[agent] = AgentSlot(agent, behavior, rank, columns, own, is_dict, lens)
            sensors = lens.sensors if lens else own.spec.observations
            self.specs[behavior] = replace(own.spec, observations=sensors, team=role.team)
            self.spaces[behavior], self.sizes[behavior] = own, len(role.agents)

    def reset(self) -> list[Report]:
        observations, info = self._open(_RESETS)
        if not isinstance(observations, Mapping):
            raise self._broke(f"its reset() must return {_RESETS}")
        if not (listed := self._listed()):
            raise self._broke("its reset() must list in `agents` those that begin the episode")
        for seat in self._seats.values():
            seat.present = False
        return [self._see(it, observations, info) for it in self._seats.values() if it in listed]

    def step(self, row: Array) -> tuple[list[Report], list[Report]]:
        """Those who left, and those who wait. Once nobody waits, the episode is over."""
        observations, rewards, terminations, truncations, info = self._step(row)
        self.steps += 1
        listed = self._listed() if self.steps < self._time_limit else set()
        left: list[Report] = []
        waiting: list[Report] = []
        for agent, seat in self._seats.items():
            reward, terminated, truncated = self._outcome(agent, rewards, terminations, truncations)
            stays = seat in listed and not (terminated or truncated)
            if not seat.present:
                if stays:
                    waiting.append(self._see(seat, observations, info))
                continue
            if stays or observations.get(agent) is not None:
                self._see(seat, observations, info)  # or else the one before has to stand in
            self._earned += reward
            own = info.get(agent)
            cost = infos.cost(own) if isinstance(own, dict) and own else 0.0
            report = Report(seat, seat.seen, seat.mask, reward, cost, terminated)
            (waiting if stays else left).append(report)
            seat.present = stays
        self._log(info)
        return left, waiting

    def replay(self, row: Array) -> bool:
        return len(row) == self._width and bool(self.step(row)[1])

    def idle_row(self) -> list[float]:
        row: list[float] = []
        for seat in self._seats.values():
            spec = seat.spaces.spec
            allowed = np.ones(sum(spec.branches)) if seat.mask is None else seat.mask
            branches = np.split(allowed, np.cumsum(spec.branches, dtype=int))[:-1]
            row += [*np.clip(0, spec.low, spec.high), *(float(it.argmax()) for it in branches)]
        return row

    def bookmark(self) -> dict[str, Any]:
        seats = [seat for seat in self._seats.values() if seat.present]
        self._seen = [part for seat in seats for part in seat.seen]
        present = {it: [seat.rank for seat in seats if seat.behavior == it] for it in self.specs}
        return {**super().bookmark(), "present": present}

    def _step(self, row: Array) -> tuple[Mapping[Any, Any], ...]:
        actions = {
            agent: seat.spaces.spell_actions(row[None, seat.columns])[0]
            for agent, seat in self._seats.items()
            if seat.present
        }
        try:
            result = self.env.step(actions)
        except Exception as error:
            raise explain(self._name, "in step()", error) from error
        fits = isinstance(result, tuple | list) and len(result) == 5
        if not (fits and all(isinstance(it, Mapping) for it in result)):
            raise self._broke(f"its step() must return {_STEPS}")
        return tuple(result)

    def _listed(self) -> set[AgentSlot]:
        try:
            return {self._seats[agent] for agent in self.env.agents}
        except KeyError as stranger:
            raise self._broke(f"its agent {stranger} must be in possible_agents") from None
        except (AttributeError, TypeError):
            raise self._broke("it must list in `agents` those that are playing") from None

    def _outcome(self, agent: Hashable, *results: Mapping[Any, Any]) -> tuple[float, bool, bool]:
        reward, terminated, truncated = [it.get(agent, False) for it in results]
        try:
            number = float(reward.item() if hasattr(reward, "item") else reward)
            return number, bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{self._name} gave {agent!r} reward {reward!r}, terminated {terminated!r} and "
                f"truncated {truncated!r}. Make step() give each agent one number and two booleans."
            ) from error

    def _see(
        self, seat: AgentSlot, observations: Mapping[Any, Any], info: Mapping[Any, Any]
    ) -> Report:
        if (seen := observations.get(seat.agent)) is None:
            raise self._broke(f"{seat.agent!r} is in `agents`, so it must get an observation")
        seat.mask = masks.read(self._name, seat.spaces.spec.branches, seen, info.get(seat.agent))
        # Often the space describes only what comes beside the mask.
        if not seat.is_dict and isinstance(seen, dict) and masks.KEY in seen:
            seen = seen.get("observation")
        parts = seat.spaces.read(seen)
        seat.seen = seat.lens.see(parts, first=not seat.present) if seat.lens else parts
        seat.present = True
        return Report(seat, seat.seen, seat.mask)

    def _log(self, info: Mapping[Any, Any]) -> None:
        for key, value in info.items():
            if key not in self._seats:
                infos.add(self.infos, {key: value})
            elif isinstance(value, dict) and value:
                infos.add(self.infos, {name: it for name, it in value.items() if name != masks.KEY})

    def _broke(self, rule: str) -> UserError:
        return UserError(f"{self._name} departs from PettingZoo's parallel API: {rule}.")


def _require_parallel(recipe: EnvFactory, env: object) -> None:
    name = recipe.name
    if hasattr(type(env), "agent_iter"):
        raise UserError(
            f"{name} takes turns (PettingZoo's AEC API), and troupe needs the parallel API. Name "
            f"{name.rpartition(':')[0]}:parallel_env if there is one, or else a function that "
            "wraps it in pettingzoo.utils.aec_to_parallel."
        )
    if missing := [member for member in _MEMBERS if not hasattr(env, member)]:
        raise UserError(
            f"{name} made a {type(env).__name__} with no {' or '.join(missing)}. "
            f"It needs {', '.join(_MEMBERS)} from the start, as in pettingzoo.ParallelEnv."
        )
    for setting in ("action_repeat", "idle_steps"):
        if setting in recipe.tweaks.in_use():
            raise UserError(f"{setting} is for tasks with one agent, not {name}. Leave it out.")
