"""One behavior in training: its algorithm, its buffer and its counters."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .. import algorithms, plugins, rewards, unity
from ..algorithms.base import Algorithm
from ..batches import Episode
from ..checkpoint import state
from ..checkpoint.device import held_by, move
from ..config import schedules
from ..config.schema import Config
from ..contract import Spec, Step, UserError
from ..experience.buffer import Buffer
from ..experience.expert import ExpertBuffer
from ..experience.recurrent_state import RecurrentState
from ..networks import precision
from ..optim.compile import always_compiles
from ..optim.compile.guards.step import building
from ..policies import automatic, observed
from ..policies.actor import Actor
from ..policies.cloning import AuxiliaryCloning
from ..policies.policy import Policy
from ..rewards import RewardTransform
from ..state_keys import state_keys
from .hardware import torch_threads
from .scores.episodes import EpisodeTracker
from .scores.recent import RecentEpisodes


class InFlightState:
    """A learner's experience and open episodes. It may be large, so it is saved separately."""

    STATE = state_keys("buffer", "tracker", "recurrent_state")

    def __init__(self, buffer: Buffer, state_width: int) -> None:
        self.buffer = buffer
        self.tracker = EpisodeTracker()
        self.recurrent_state = RecurrentState(state_width)


class Learner:
    STATE = state_keys(
        *("random", "algorithm", "reward_transforms", "imitation", "team"),
        *("frames", "updates", "episodes", "recent", "recent_groups"),
    )

    def __init__(
        self,
        behavior: str,
        spec: Spec,
        config: Config,
        demonstrations: Sequence[Episode] = (),
        team: Mapping[str, Spec] | None = None,
        cloned: Sequence[Episode] = (),
    ) -> None:
        """`team` is the behaviors that a centralized critic sees.

        Any `cloned` episodes replace the `demonstrations` in behavioral cloning.
        """
        own = config.behavior(behavior)
        self._behavior, self._name, self._schedules = behavior, own.algorithm, own.schedules
        chosen = automatic.by_actions(own.settings.automatic, spec)
        self._settings = settings = replace(own.settings, **chosen)  # which schedules change
        self.random = np.random.default_rng([config.run.seed, zlib.crc32(behavior.encode())])
        seed = int(self.random.integers(2**63))
        self.team = list(team or ())
        self.reward_transforms = state.OptionalParts[RewardTransform](*rewards.TRANSFORMS)
        self.imitation = state.OptionalParts[Any]("expert", "cloning", "cloned")
        # On one thread, or the first weights would depend on the number of cores.
        with torch_threads(1), plugins.explaining("to start", self._name), building():
            self.algorithm: Algorithm = algorithms.build(
                self._name, behavior, spec, settings, seed, [*(team or {}).values()]
            )
            self._always_compiles = always_compiles(settings)
            policy, columns, expert = self.policy, self.policy.buffer_spec(), None
            if demonstrations:
                expert = ExpertBuffer(demonstrations, columns, policy, seed + 2)
                self.imitation["expert"] = expert
                if getattr(settings, "cloning", 0):
                    self._add_cloning(cloned or demonstrations, bool(cloned), seed + 6)
            self.reward_transforms |= rewards.enabled_transforms(policy, settings, seed, expert)
            buffer = self.algorithm.Buffer(columns, policy, settings, expert)
        self._in_flight = InFlightState(buffer, policy.state_width)
        self.frames = self.updates = self.episodes = 0
        # With room for as many episodes as any lesson of a curriculum averages.
        self.recent = RecentEpisodes(max((goal.episodes for goal in config.goals()), default=0))
        self.recent_groups = RecentEpisodes()
        self._lagging_policy: Policy | None = None
        # Both are made on first use, when the policy is on its device.
        self._actor: Actor | None = None
        self._weights: dict[str, torch.Tensor] = {}
        self._bf16_layers: list[precision.MixedPrecision] = []

    @property
    def policy(self) -> Policy:
        return self.algorithm.policy

    @property
    def settings(self) -> Any:
        """Its algorithm's, as far as any schedules have come."""
        return self._settings

    @property
    def acting_policy(self) -> Policy:
        """The policy itself, or while it learns in the background, a copy that lags behind it."""
        return self._lagging_policy or self.algorithm.policy

    @property
    def lags(self) -> bool:
        return self._lagging_policy is not None

    def act_with(self, lagging_policy: Policy) -> None:
        """Call this again whenever that policy's weights have changed."""
        if lagging_policy is not self._lagging_policy:
            self._lagging_policy, self._actor = lagging_policy, None
        if self._schedules:
            lagging_policy.follow_schedules(self._settings)
        if self._actor:
            self._actor.refresh()

    @property
    def in_flight(self) -> InFlightState:
        return self._in_flight

    @property
    def saves_in_flight(self) -> bool:
        return bool(getattr(self._settings, "save_replay", True))

    @property
    def buffer(self) -> Buffer:
        return self._in_flight.buffer

    @property
    def always_compiles(self) -> bool:
        return self._always_compiles

    @property
    def agents(self) -> int:
        """The most that have been in play at once."""
        return len(self._in_flight.tracker.lengths)

    def move_to(self, device: str, bf16: bool) -> None:
        move(self, device)
        if bf16:
            # A resumed run already has the copy that acts, which does so during updates.
            parts = (part for _, _, part in held_by(self) if part is not self._lagging_policy)
            self._bf16_layers = precision.switchable(parts)

    def observe(self, step: Step) -> None:
        in_flight, policy = self._in_flight, self.acting_policy
        ended, agents = in_flight.tracker.add(step), np.count_nonzero(in_flight.tracker.lengths)
        self.recent.clock += float((len(step.slots) - len(ended)) / agents) if agents else 1.0
        if ended:
            self.episodes += len(ended)
            self.recent.add(ended, self.agents)
        if (spec := observed.after_step(policy.spec, step)) is not policy.spec:
            policy.spec = spec
        step = unity.as_learned(policy.spec, step)
        in_flight.buffer.add(step, in_flight.recurrent_state.observe(step))
        if not self._lagging_policy:  # otherwise schedules move only between updates
            policy.schedule_exploration(in_flight.buffer.frames)

    def act(self, step: Step) -> np.ndarray:
        """Actions for the step's waiting agents."""
        self._actor = self._actor or self.acting_policy.actor(self.random)
        slots, choices, actions = self._actor.act(step, self._in_flight.recurrent_state)
        self.record(slots, choices)
        return actions

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        self._in_flight.buffer.record(slots, self._in_flight.recurrent_state.store(slots, choices))
        self.frames += len(slots)

    def abandon(self, slots: slice = slice(None)) -> None:
        """Drop the open episodes that their environment has lost."""
        self.buffer.abandon(slots)
        self._in_flight.tracker.abandon(slots)
        self._in_flight.recurrent_state.table[slots] = 0

    @property
    def has_schedules(self) -> bool:
        return bool(self._schedules)

    def follow_schedules(self, progress: float) -> None:
        schedules.follow(self._settings, self._schedules, progress)
        self.policy.follow_schedules(self._settings)
        self.policy.schedule_exploration(self.buffer.frames)

    def ready(self) -> bool:
        """Whether an update is due."""
        return self._in_flight.buffer.ready() and not self.algorithm.stops_early()

    def learn(self, progress: float, limit: float = math.inf) -> dict[str, float]:
        """Make the updates that are due, up to `limit`. Returns the last one's metrics."""
        metrics, count = self.learn_from(self.buffer, progress, limit, self.frames, self.updates)
        self.updates += count
        if self._actor:
            self._actor.refresh()
        return metrics

    def learn_from(
        self, buffer: Buffer, progress: float, limit: float, frames: int, updates: int
    ) -> tuple[dict[str, float], int]:
        """The part of `learn` that another thread may run. It also returns how many it made."""
        count = 0
        relabel = rewards.TransformChain(self.reward_transforms) if self.reward_transforms else None
        for batch in buffer.batches(progress, limit, relabel):
            held = self._held_weights(updates + count)
            with plugins.explaining("in update()", self._name), precision.bf16(self._bf16_layers):
                reported = {**(self.algorithm.update(batch, progress) or {})}
            for weight, value in held:
                weight.detach().copy_(value)
            buffer.feedback(reported)
            count += 1
        reported |= self.policy.metrics() | buffer.reward_metrics()
        if "cloning" in self.imitation:
            reported |= self.imitation["cloning"].update(frames, count)
        with plugins.explaining("in update()", self._name):
            metrics = {name: _mean(value) for name, value in reported.items()}
        if plugins.names_code(self._name):  # a user's update may change any part of the policy
            self._actor, self._weights = None, {}
            self.policy.eval()
        self._require_no_divergence(metrics, updates + count)
        return metrics, count

    def require_finite(self, values: Mapping[str, Any], update: int) -> None:
        if name := state.not_finite(values):
            if not update:
                raise UserError(f"{name} starts as NaN or infinity. Give it a finite first value.")
            raise UserError(
                f"Learning diverged for '{self._behavior}' at update {update}: {name} is NaN or "
                "infinite. Lower lr, or scale down the rewards."
            )

    def _add_cloning(self, episodes: Sequence[Episode], are_its_own: bool, seed: int) -> None:
        settings, policy, expert = self._settings, self.policy, self.imitation["expert"]
        if are_its_own or policy.is_off_policy:  # a replay buffer's columns name no sequences
            length = settings.sequence_length if settings.rnn else None
            columns = replace(
                policy.buffer_spec(), memory=policy.memory_width, sequence_length=length
            )
            self.imitation["cloned"] = expert = ExpertBuffer(episodes, columns, policy, seed)
        self.imitation["cloning"] = AuxiliaryCloning(policy, settings, expert)

    def _held_weights(self, update: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """During `critic_warmup`, the policy's weights and the values that they must return to."""
        if update >= getattr(self._settings, "critic_warmup", 0):
            return []
        return [(weight, weight.detach().clone()) for weight in self.policy.parameters()]

    def _require_no_divergence(self, metrics: Mapping[str, float], update: int) -> None:
        """Checked before the policy acts, or its NaN would be blamed on the environment."""
        self._weights = self._weights or self.policy.state_dict(prefix="policy.")
        values = {**metrics, **{name: each.sum().item() for name, each in self._weights.items()}}
        if not math.isfinite(sum(values.values())):
            faults = [name for name, value in values.items() if not math.isfinite(value)]
            self.require_finite(dict.fromkeys(faults, math.nan), update)


def _mean(metric: Any) -> float:
    """A metric may have a value for each row."""
    if not torch.is_tensor(metric):
        return float(metric)
    return float(metric.sum().item() / count if (count := metric.numel()) > 1 else metric.item())
