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

from .. import algorithms, plugins
from ..errors import UserError
from ..experience.expert import Expert
from ..experience.memories import Memories
from ..layout import Layout
from ..networks.actor import Actor
from ..networks.curiosity import Curiosity
from ..networks.discriminator import Discriminator
from ..networks.policy import Policy
from ..networks.reward_scale import RewardScale
from ..networks.student import Cloning
from ..settings import OnPolicy
from ..state_keys import state_keys
from . import state
from .config import Config
from .episodes import Tally
from .hardware import torch_threads

if TYPE_CHECKING:
    from envs.batch import Step

    from ..algorithms import Algorithm, Experience
    from ..demonstrations.episodes import Episode

WINDOW = 100  # episodes in the running score


class Underway:
    """What a learner has lived through and still needs. It may be large, so it is saved apart."""

    STATE = state_keys("experience", "tally", "memories")

    def __init__(self, experience: Experience, memory_width: int) -> None:
        self.experience = experience
        self.tally = Tally()
        self.memories = Memories(memory_width)


class Learner:
    STATE = state_keys(
        "random",
        "rewards",
        "aids",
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
        layout: Layout,
        config: Config,
        shown: Sequence[Episode] = (),
        team: Mapping[str, Layout] | None = None,
    ) -> None:
        """`shown` are the expert's episodes. `team` is the behaviors that its critics see."""
        brain = config.brain(behavior)
        _require_support(brain.algorithm, behavior, layout)
        kind, settings = algorithms.find(brain.algorithm), brain.settings
        self.random = np.random.default_rng([config.run.seed, zlib.crc32(behavior.encode())])
        seed = int(self.random.integers(2**63))
        # Each changes a batch's rewards before the algorithm sees them, in this order.
        self.rewards = state.Parts[RewardScale | Curiosity | Discriminator](
            "scale", "curiosity", "discriminator"
        )
        self.aids = state.Parts[Expert | Cloning]("expert", "cloning")
        self._name = brain.algorithm
        self.team = list(team or ())
        make: Any = partial(cast(Any, kind), team=[*team.values()]) if team else kind
        with torch_threads(1):  # or the first weights would depend on the number of cores
            with plugins.explaining("to start", self._name):
                generator = torch.Generator().manual_seed(seed)
                self.algorithm: Algorithm = make(layout, settings, generator)
            if settings.normalize_rewards:
                self.rewards["scale"] = RewardScale(settings.gamma)
            if settings.curiosity:
                generator = torch.Generator().manual_seed(seed + 1)
                self.rewards["curiosity"] = Curiosity(layout, settings, generator)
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
        policy, feeds_on = self.algorithm.policy, kind.feeds_on
        if shown:
            self.aids["expert"] = expert = Expert(shown, policy, seed + 2)
            if isinstance(settings, OnPolicy):
                with plugins.explaining("to start", self._name):  # cloning copies a user's policy
                    self._imitate_too(expert, settings, seed + 3)
            else:
                feeds_on = partial(feeds_on, expert=expert)
        self._experience: Experience = feeds_on(policy, settings)
        self._underway = Underway(self._experience, policy.carried)
        self._actor: Actor | None = None
        self._tensors: dict[str, torch.Tensor] = {}  # the policy's, found once it is on its device

    def _imitate_too(self, expert: Expert, settings: OnPolicy, seed: int) -> None:
        """Beside rollouts: a reward for passing as the expert, and cloning."""
        policy, generator = self.algorithm.policy, torch.Generator().manual_seed(seed)
        with torch_threads(1):
            if settings.uses("gail_weight"):
                self.rewards["discriminator"] = Discriminator(policy, settings, expert, generator)
            if settings.uses("cloning"):
                self.aids["cloning"] = Cloning(policy, settings, expert)

    @property
    def is_done(self) -> bool:
        """Whether its demonstrations have no more to teach."""
        return self._is_offline and getattr(self.algorithm, "is_done", False)

    @property
    def underway(self) -> Underway:
        return self._underway

    @property
    def agents(self) -> int:
        """The most that have been in play at once."""
        return len(self._underway.tally.lengths)

    def observe(self, step: Step) -> None:
        for episode in self._underway.tally.add(step):
            self.episodes += 1
            self.returns.append(episode.total)
            self.own_returns.append(episode.total - episode.group_total)
            self.lengths.append(episode.length)
        step = self.algorithm.policy.layout.as_learned(step)
        self._experience.add(step, self._underway.memories.arrive(step))

    def act(self, step: Step) -> np.ndarray:
        """Actions for the step's waiting agents."""
        self._actor = self._actor or Actor(self.algorithm.policy, self.random)
        slots, choices, actions = self._actor.answer(step, self._underway.memories)
        self.record(slots, choices)
        return actions

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        self._experience.tape.record(slots, self._underway.memories.keep(slots, choices))
        self.frames += len(slots)

    def abandon(self, slots: slice = slice(None)) -> None:
        """Give up on episodes that their environment has lost."""
        self._experience.tape.abandon(slots)
        self._underway.tally.abandon(slots)
        self._underway.memories.table[slots] = 0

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
        if isinstance(cloning := self.aids.get("cloning"), Cloning):
            own |= cloning.update(self.frames)
        with plugins.explaining("in update()", self._name):
            metrics = {name: _number(value) for name, value in own.items()}
        if plugins.names_code(self._name):  # whose update may replace any part of the policy
            self._actor, self._tensors = None, {}
        # Before the policy acts, or its NaN would come back as the environment's.
        self._tensors = self._tensors or self.algorithm.policy.state_dict()
        sums = {name: it.sum().item() for name, it in self._tensors.items()}
        if not math.isfinite(sum(metrics.values()) + sum(sums.values())):
            figures = {**metrics, **{f"policy.{name}": it for name, it in sums.items()}}
            faults = {name: math.nan for name, it in figures.items() if not math.isfinite(it)}
            self.require_finite(faults, self.updates + count)
        self.updates += count
        if self._actor:
            self._actor.refresh()
        return metrics

    def require_finite(self, figures: Mapping[str, Any], update: int) -> None:
        if part := state.not_finite(figures):
            raise UserError(
                f"Learning diverged for '{self._behavior}' at update {update}: {part} is NaN or "
                "infinite. Lower lr, or scale down the rewards."
            )


def _number(figure: Any) -> float:
    return float(figure.detach() if isinstance(figure, torch.Tensor) else figure)


def _require_support(algorithm: str, behavior: str, layout: Layout) -> None:
    kinds = layout.action_kinds
    if not kinds:
        raise UserError(f"'{behavior}' has no actions to learn. Give it at least one.")
    if 0 in layout.branches:
        raise UserError(
            f"Discrete branch {layout.branches.index(0)} of '{behavior}' has size 0. "
            "Give it some choices, or remove it."
        )
    if not any(math.prod(sensor.shape) for sensor in layout.observations.values()):
        raise UserError(f"'{behavior}' has no observations. Give it at least one sensor.")
    if missing := kinds - set(algorithms.find(algorithm).actions):
        able = [name for name in algorithms.CLASSES if kinds <= set(algorithms.find(name).actions)]
        raise UserError(
            f"{algorithm} cannot learn the {missing.pop()} actions of '{behavior}'. "
            f"Choose {', '.join(able)}."
        )
