"""Converting one Unity behavior's messages to a Spec and Steps."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..batch import Array, Spec, Step
from ..errors import UserError
from .agents import AgentTracker
from .options import UnityOptions
from .sensors import Decoder
from .transport.protocol import AgentInfo, BehaviorParameters


class Behavior:
    """Turns agents' reports into steps, and splits a batch of actions between the copies."""

    def __init__(
        self,
        parameters: BehaviorParameters,
        example: AgentInfo,
        reported: str | None,
        options: UnityOptions,
    ) -> None:
        """`reported` is the package version that a player reports. A recording has none."""
        self.unity_name: str = parameters.brain_name
        self.name = self.unity_name.removesuffix("?team=0")
        self.agents = AgentTracker()
        version, self.decoders = reported or options.package_version, {}
        grids = options.one_tag_grids and re.findall(r"obs_\d+", options.one_tag_grids.lower())
        for index, observation in enumerate(example.observations):
            key = f"obs_{index}"
            is_grid = None if grids is None else key in grids
            try:
                self.decoders[key] = Decoder(observation, version, is_grid)
            except ValueError as error:
                raise self._sensor_error(key, observation.name, error) from None
        continuous, branches = _action_sizes(parameters)
        team = re.search(r"\?team=(-?\d+)$", self.unity_name)
        self.spec = Spec(
            {key: decoder.sensor for key, decoder in self.decoders.items()},
            (-1.0,) * continuous,
            (1.0,) * continuous,
            branches,
            team=int(team[1]) if team else 0,
            package_version=options.package_version or reported,
            player_version=version,
            learned_on=options.learned_on,
        )

    def step(self) -> Step | None:
        """Return this tick's rows, if there are any."""
        rows = self.agents.ended + self.agents.waiting
        if not rows:
            return None
        infos = [row.info for row in rows]
        groups = group_rewards = None
        if any(info.group_id for info in infos):  # each copy numbers its groups from 1
            ids = [row.info.group_id and row.info.group_id + (row.copy << 32) for row in rows]
            rewards = [row.info.group_reward if row.has_reward else 0 for row in rows]
            groups, group_rewards = np.array(ids), self._rewards(rewards)
        costs = [row.cost if row.has_reward else 0 for row in rows]
        return Step(
            slots=np.array([row.slot for row in rows], np.int64),
            observations=self.observations(infos),
            rewards=self._rewards([row.info.reward if row.has_reward else 0 for row in rows]),
            terminated=np.array([row.terminated for row in self.agents.ended], bool),
            masks=self.masks(infos) if self.spec.branches else None,
            groups=groups,
            group_rewards=group_rewards,
            costs=np.array(costs, np.float32) if any(costs) else None,
        )

    def split_actions(self, actions: Array) -> Iterator[tuple[int, tuple[Array, Array]]]:
        """Yield each copy that has waiting agents, with their continuous and discrete actions."""
        copies = np.array([episode.copy for episode in self.agents.waiting])
        continuous, shape = self.spec.continuous, (len(copies), self.spec.action_width)
        if actions.shape != shape:
            raise ValueError(f"{self.name} needs actions of shape {shape}, not {actions.shape}.")
        for copy in set(copies.tolist()):
            rows = actions[copies == copy]
            yield copy, (rows[:, :continuous], rows[:, continuous:].astype(np.int32))

    def _rewards(self, values: list[float]) -> Array:
        rewards = np.array(values, np.float32)
        if not np.isfinite(rewards).all():
            raise UserError(
                f"A reward of {self.name} is NaN or infinite. "
                "Check its calls to AddReward, SetReward and AddGroupReward."
            )
        return rewards

    def observations(self, infos: Sequence[AgentInfo]) -> dict[str, Array]:
        rows = [info.observations for info in infos]
        if any(len(row) != len(self.decoders) for row in rows):
            raise UserError(
                f"The agents of {self.name} have different numbers of sensors. "
                "Give them the same sensors, or different Behavior Names."
            )
        decoded = {}
        for index, (key, decoder) in enumerate(self.decoders.items()):
            try:
                decoded[key] = decoder.decode([row[index] for row in rows])
            except ValueError as error:
                raise self._sensor_error(key, decoder.name, error) from None
        return decoded

    def _sensor_error(self, key: str, name: str, error: ValueError) -> UserError:
        sensor = f"{key} ({name})" if name else key
        problem = f"Sensor {sensor} of {self.name} {error}."
        return UserError(f"{problem} Check it on every agent in the scene.")

    def masks(self, infos: Sequence[AgentInfo]) -> Array:
        forbidden = np.zeros((len(infos), sum(self.spec.branches)), bool)
        for row, info in zip(forbidden, infos, strict=True):
            if len(info.action_mask) == len(row):  # an agent that never masks sends none
                row[:] = info.action_mask[:]
        return ~forbidden


def _action_sizes(parameters: BehaviorParameters) -> tuple[int, tuple[int, ...]]:
    """Return the number of continuous actions, and the size of each discrete branch."""
    actions = parameters.action_spec
    if actions.num_continuous_actions or actions.discrete_branch_sizes:
        return actions.num_continuous_actions, tuple(actions.discrete_branch_sizes)
    # Before protocol 1.3 a behavior had one kind of action or the other.
    sizes = tuple(parameters.vector_action_size_deprecated)
    is_continuous = parameters.vector_action_space_type_deprecated == 1
    return (sum(sizes), ()) if is_continuous else (0, sizes)
