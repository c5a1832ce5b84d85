"""The learners of a run: one for each behavior, new or out of a checkpoint."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from ..errors import UserError, unknown
from ..layout import Layout
from . import state
from .checkpoint import Checkpoint, for_behavior, require_fit, require_same
from .config import Config, covers
from .learner import Learner
from .run_settings import UNITY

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
        if absent := self._absent():
            logging.getLogger("troupe").warning(
                "The scene has %s. The config also names %s, which may yet appear.",
                ", ".join(env.specs),
                ", ".join(absent),
            )

    def meet(self, behavior: str) -> Learner:
        """The behavior's learner, made or checked when the behavior first appears."""
        if behavior not in self._met:
            self._check_names(behavior)
            layout = Layout.of(self._env.specs[behavior])
            if behavior not in self:
                self[behavior] = self._newcomer(behavior, layout)
            require_fit(self[behavior].algorithm.policy.layout, behavior, layout)
            self[behavior].algorithm.policy.layout = layout  # in this scene's channel order
            self._met.add(behavior)
        return self[behavior]

    def _absent(self) -> list[str]:
        """Names in the config that no behavior has had so far."""
        goals = [it.goal for lessons in self._config.parameters.values() for it in lessons]
        names = [*self._config.behaviors, *(it.behavior for it in goals if it and it.behavior)]
        seen = [*self._env.specs, *self]
        return [it for it in dict.fromkeys(names) if not any(covers(it, name) for name in seen)]

    def _check_names(self, behavior: str) -> None:
        """A Unity behavior may come late, so a name is only wrong once another goes unnamed."""
        absent, in_unity = self._absent(), self._env.kind in UNITY
        is_named = any(covers(name, behavior) for name in self._config.behaviors)
        if absent and not (in_unity and is_named):
            late = f" If it appears later, name {behavior} under behaviors too." * in_unity
            hint = f"The scene has {', '.join(self._env.specs)}.{late}"
            raise unknown("behavior in the config:", absent[0], self._env.specs, hint)

    def _newcomer(self, behavior: str, layout: Layout) -> Learner:
        learner = Learner(behavior, layout, self._config)
        if self._borrowed:
            name = for_behavior({it: it for it in self._borrowed.behaviors}, behavior)
            saved, hidden = (
                self._borrowed.behaviors[name],
                self._config.brain(behavior).settings.hidden,
            )
            require_same("hidden", hidden, self._borrowed.settings(name))
            require_fit(Layout.from_data(saved["layout"]), behavior, layout)
            state.restore_networks(learner, saved["state"])
        return learner
