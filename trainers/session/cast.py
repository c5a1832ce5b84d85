"""The learners of a run: one for each behavior, new or out of a checkpoint."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..errors import UserError
from ..layout import Layout
from . import state
from .checkpoint import Checkpoint, for_behavior, require_fit
from .config import Config
from .learner import Learner

if TYPE_CHECKING:
    from envs.batch import Env


class Cast(dict[str, Learner]):
    def __init__(self, env: Env, config: Config, start: Checkpoint | None, resume: bool) -> None:
        self._env, self._config = env, config
        self._borrowed = None if resume else start
        self._met: set[str] = set()
        if start and resume:
            if start.behaviors.keys().isdisjoint(env.specs):
                raise UserError(
                    f"The run trained {', '.join(start.behaviors)}, but the scene has "
                    f"{', '.join(env.specs)}. Open the same scene, or start a new run with --load."
                )
            # Every brain comes back, even one whose behavior has yet to appear.
            for behavior, saved in start.behaviors.items():
                learner = Learner(behavior, Layout.from_data(saved["layout"]), config)
                self[behavior] = state.restore(learner, saved["state"])
        for behavior in env.specs:
            self.meet(behavior)

    def meet(self, behavior: str) -> Learner:
        """The behavior's learner, made or checked when the behavior first appears."""
        if behavior not in self._met:
            layout = Layout.of(self._env.specs[behavior])
            if behavior not in self:
                self[behavior] = self._newcomer(behavior, layout)
            require_fit(self[behavior].algorithm.policy.layout, behavior, layout)
            self._met.add(behavior)
        return self[behavior]

    def _newcomer(self, behavior: str, layout: Layout) -> Learner:
        learner = Learner(behavior, layout, self._config)
        if self._borrowed:
            saved = for_behavior(self._borrowed.behaviors, behavior)
            require_fit(Layout.from_data(saved["layout"]), behavior, layout)
            state.restore_networks(learner, saved["state"])
        return learner
