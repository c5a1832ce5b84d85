"""One behavior's brain in training: it acts, remembers and learns."""

from __future__ import annotations

import math
import zlib
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch

from .. import algorithms, plugins, unity
from ..checkpoint import state
from ..config.schema import Config
from ..contract import Spec, Step, UserError
from ..experience.expert import ExpertBuffer
from ..experience.recurrent_state import RecurrentState
from ..policies.actor import Actor
from ..policies.cloning import AuxiliaryCloning
from ..policies.policy import Policy
from ..rewards.curiosity import Curiosity
from ..rewards.gail import GAILReward
from ..rewards.normalization import RewardNormalizer
from ..settings import OnPolicy
from ..state_keys import state_keys
from .episodes import EpisodeTracker
from .hardware import torch_threads

if TYPE_CHECKING:
    from ..algorithms import Algorithm, Experience
    from ..demonstrations.episodes import Episode

WINDOW = 100  # episodes in the running score


class InFlightState:
    """What a learner has lived through and still needs. It may be large, so it is saved apart."""

    STATE = state_keys("buffer", "tracker", "recurrent_state")

    def __init__(self, experience: Experience, memory_width: int) -> None:
        self.buffer = experience
        self.tracker = EpisodeTracker()
        self.recurrent_state = RecurrentState(memory_width)


class Learner:
    STATE = state_keys(
        "random",
        "rewards",
        "imitation",
        "team",
        "algorithm",
        "frames",
        "updates",
        "episodes",
        "returns",
        "lengths",
        "own_returns",
    )

    def __init__(
        self,
        behavior: str,
        spec: Spec,
        config: Config,
        shown: Sequence[Episode] = (),
        team: Mapping[str, Spec] | None = None,
    ) -> None:
        """`shown` are the expert's episodes. `team` is the behaviors that its critics see."""
        brain = config.behavior(behavior)
        _require_support(brain.algorithm, behavior, spec)
        kind, settings = algorithms.find(brain.algorithm), brain.settings
        self.random = np.random.default_rng([config.run.seed, zlib.crc32(behavior.encode())])
        seed = int(self.random.integers(2**63))
        # Each changes a batch's rewards before the algorithm sees them, in this order.
        self.rewards = state.Parts[RewardNormalizer | Curiosity | GAILReward](
            "scale", "curiosity", "discriminator"
        )
        self.imitation = state.Parts[ExpertBuffer | AuxiliaryCloning]("expert", "cloning")
        self._name = brain.algorithm
        self.team = list(team or ())
        make: Any = partial(cast(Any, kind), team=[*team.values()]) if team else kind
        with torch_threads(1):  # or the first weights would depend on the number of cores
            with plugins.explaining("to start", self._name):
                generator = torch.Generator().manual_seed(seed)
                self.algorithm: Algorithm = make(spec, settings, generator)
            if settings.normalize_rewards:
                self.rewards["scale"] = RewardNormalizer(settings.gamma)
            if settings.curiosity:
                generator = torch.Generator().manual_seed(seed + 1)
                self.rewards["curiosity"] = Curiosity(spec, settings, generator)
        if not isinstance(getattr(self.algorithm, "policy", None), Policy):
            raise UserError(f"{brain.algorithm} must set self.policy to a troupe.trainers.Policy.")
        self.frames = self.updates = self.episodes = 0
        self.returns: deque[float] = deque(maxlen=WINDOW)
        self.lengths: deque[int] = deque(maxlen=WINDOW)
        # Without group rewards, and as many as any lesson goes by.
        goals = [it.episodes for it in config.goals()]
        self.own_returns: deque[float] = deque(maxlen=max([WINDOW, *goals]))
        self._behavior = behavior
        self._is_offline = config.is_offline
        policy, Buffer = self.algorithm.policy, kind.Buffer
        if shown:
            self.imitation["expert"] = expert = ExpertBuffer(shown, policy, seed + 2)
            if isinstance(settings, OnPolicy):
                with plugins.explaining("to start", self._name):  # cloning copies a user's policy
                    self._imitate_too(expert, settings, seed + 3)
            else:
                Buffer = partial(Buffer, expert=expert)
        self._experience: Experience = Buffer(policy, settings)
        self._in_flight = InFlightState(self._experience, policy.carried)
        self._actor: Actor | None = None
        self._tensors: dict[str, torch.Tensor] = {}  # the policy's, found once it is on its device

    def _imitate_too(self, expert: ExpertBuffer, settings: OnPolicy, seed: int) -> None:
        """Beside rollouts: a reward for passing as the expert, and cloning."""
        policy, generator = self.algorithm.policy, torch.Generator().manual_seed(seed)
        with torch_threads(1):
            if settings.uses("gail_weight"):
                self.rewards["discriminator"] = GAILReward(policy, settings, expert, generator)
            if settings.uses("cloning"):
                self.imitation["cloning"] = AuxiliaryCloning(policy, settings, expert)

    @property
    def is_done(self) -> bool:
        """Whether its demonstrations have no more to teach."""
        return self._is_offline and getattr(self.algorithm, "is_done", False)

    @property
    def in_flight(self) -> InFlightState:
        return self._in_flight

    @property
    def agents(self) -> int:
        """The most that have been in play at once."""
        return len(self._in_flight.tracker.lengths)

    def observe(self, step: Step) -> None:
        for episode in self._in_flight.tracker.add(step):
            self.episodes += 1
            self.returns.append(episode.total)
            self.own_returns.append(episode.total - episode.group_total)
            self.lengths.append(episode.length)
        step = unity.as_learned(self.algorithm.policy.spec, step)
        self._experience.add(step, self._in_flight.recurrent_state.arrive(step))

    def act(self, step: Step) -> np.ndarray:
        """Actions for the step's waiting agents."""
        self._actor = self._actor or Actor(self.algorithm.policy, self.random)
        slots, choices, actions = self._actor.answer(step, self._in_flight.recurrent_state)
        self.record(slots, choices)
        return actions

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        self._experience.tape.record(slots, self._in_flight.recurrent_state.keep(slots, choices))
        self.frames += len(slots)

    def abandon(self, slots: slice = slice(None)) -> None:
        """Give up on episodes that their environment has lost."""
        self._experience.tape.abandon(slots)
        self._in_flight.tracker.abandon(slots)
        self._in_flight.recurrent_state.table[slots] = 0

    def ready(self) -> bool:
        """Whether it is time to learn."""
        return self._experience.ready() and not self.is_done

    def forget(self) -> None:
        """Drop what it would have learned from."""
        self._experience.forget()

    def learn(self, progress: float, most: float = math.inf) -> dict[str, float]:
        """Make the updates that are due, up to `most`. The figures are the last one's."""

        def update(batch: Any) -> dict[str, Any]:
            with plugins.explaining("in update()", self._name):
                return {**(self.algorithm.update(batch, progress) or {})}

        count, own = self._experience.serve(update, self.rewards.values(), progress, most)
        if isinstance(cloning := self.imitation.get("cloning"), AuxiliaryCloning):
            own |= cloning.update(self.frames)
        with plugins.explaining("in update()", self._name):
            metrics = {name: _number(value) for name, value in own.items()}
        if plugins.names_code(self._name):  # whose update may replace any part of the policy
            self._actor, self._tensors = None, {}
        # Before the policy acts, or its NaN would come back as the environment's.
        self._tensors = self._tensors or self.algorithm.policy.state_dict()
        sums = {name: it.sum().item() for name, it in self._tensors.items()}
        if not math.isfinite(sum(metrics.values()) + sum(sums.values())):
            values = {**metrics, **{f"policy.{name}": it for name, it in sums.items()}}
            faults = {name: math.nan for name, it in values.items() if not math.isfinite(it)}
            self.require_finite(faults, self.updates + count)
        self.updates += count
        if self._actor:
            self._actor.refresh()
        return metrics

    def require_finite(self, metrics: Mapping[str, Any], update: int) -> None:
        if part := state.not_finite(metrics):
            raise UserError(
                f"Learning diverged for '{self._behavior}' at update {update}: {part} is NaN or "
                "infinite. Lower lr, or scale down the rewards."
            )


def _number(figure: Any) -> float:
    return float(figure.detach() if isinstance(figure, torch.Tensor) else figure)


def _require_support(algorithm: str, behavior: str, spec: Spec) -> None:
    kinds = spec.action_kinds
    if not kinds:
        raise UserError(f"'{behavior}' has no actions to learn. Give it at least one.")
    if 0 in spec.branches:
        raise UserError(
            f"Discrete branch {spec.branches.index(0)} of '{behavior}' has size 0. "
            "Give it some choices, or remove it."
        )
    if not any(math.prod(sensor.shape) for sensor in spec.observations.values()):
        raise UserError(f"'{behavior}' has no observations. Give it at least one sensor.")
    if missing := kinds - set(algorithms.find(algorithm).actions):
        able = [name for name in algorithms.CLASSES if kinds <= set(algorithms.find(name).actions)]
        raise UserError(
            f"{algorithm} cannot learn the {missing.pop()} actions of '{behavior}'. "
            f"Choose {', '.join(able)}."
        )
