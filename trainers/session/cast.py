"""The learners of a run: one for each behavior, new or out of a checkpoint."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from .. import algorithms
from ..demonstrations.episodes import Demonstrations, shown_to
from ..errors import UserError, unknown
from ..layout import Layout
from . import state
from .checkpoint import Checkpoint, fitting, for_behavior, require_fit, require_same_design
from .config import OTHERS, Config, covers
from .hardware import move
from .learner import Learner
from .run_settings import UNITY

if TYPE_CHECKING:
    from .stage import World

_notice = logging.getLogger("troupe").warning


class Cast(dict[str, Learner]):
    def __init__(
        self,
        env: World,
        config: Config,
        start: Checkpoint | None,
        resume: bool,
        demos: Sequence[Demonstrations] = (),
    ) -> None:
        self._env, self._config, self._demos = env, config, demos
        self._borrowed = None if resume else start
        self._met: set[str] = set()
        self._device = "cpu"
        self._replays: dict[str, Any] = {}  # of the behaviors that have joined their teams
        if start and resume:
            if start.behaviors.keys().isdisjoint(env.specs):
                raise UserError(
                    f"The run trained {', '.join(start.behaviors)}, but the scene has "
                    f"{', '.join(env.specs)}. Open the same scene, or start a new run with --load."
                )
            # Every brain comes back, even one whose behavior has yet to appear.
            layouts = {name: Layout.from_data(it["layout"]) for name, it in start.behaviors.items()}
            for behavior, saved in start.behaviors.items():
                team = {name: layouts[name] for name in saved["state"].get("team", ())}
                learner = self._learner(behavior, layouts[behavior], team)
                with fitting(learner.algorithm.policy.design):
                    self[behavior] = state.restore(learner, saved["state"])
        if self._borrowed and not any(map(self._lender, env.specs)):
            behavior, spec = next(iter(env.specs.items()))
            saved = for_behavior(self._borrowed.behaviors, behavior)
            require_fit(Layout.from_data(saved["layout"]), behavior, Layout.of(spec))
        for behavior in env.specs:
            self.meet(behavior)
        if absent := ", ".join(self.absent()):
            present = ", ".join(env.specs)
            _notice(
                f"The scene has {present}. The config also names {absent}, which may yet appear."
            )

    def meet(self, behavior: str) -> Learner:
        """The behavior's learner, made or checked when the behavior first appears."""
        if behavior not in self._met:
            self._check_names(behavior)
            layout = Layout.of(self._env.specs[behavior])
            if behavior not in self:
                self[behavior] = self._newcomer(behavior, layout)
                move(self[behavior], self._device)
            require_fit(self[behavior].algorithm.policy.layout, behavior, layout)
            self[behavior].algorithm.policy.layout = layout  # in this scene's channel order
            self[behavior].algorithm.policy.fix_spread()
            self._met.add(behavior)
            self._introduce()
        return self[behavior]

    def link(self, heard: Collection[str]) -> None:
        """After a tick, tell each of its rows who was beside it."""
        for behavior, replay in self._replays.items():
            if behavior in heard:
                replay.link(heard)

    def move_to(self, device: str) -> None:
        """Where every brain learns from now on. All are made on the CPU, to start out alike."""
        self._device = device
        for learner in self.values():
            move(learner, device)

    def absent(self) -> list[str]:
        """Names in the config that no behavior has had so far."""
        goals = [it.goal for lessons in self._config.parameters.values() for it in lessons]
        names = [*self._config.behaviors, *(it.behavior for it in goals if it and it.behavior)]
        seen = [*self._env.specs, *self]
        unmet = [it for it in dict.fromkeys(names) if not any(covers(it, name) for name in seen)]
        return [name for name in unmet if name != OTHERS]

    def _introduce(self) -> None:
        """Let each learner whose critics see a team know its members, once all have been made."""
        for behavior, learner in [*self.items()]:
            if learner.team and behavior not in self._replays:
                replay = self._replays[behavior] = cast(Any, learner.underway.experience)
                team = {it: self[it] if it in self else self.meet(it) for it in learner.team}
                cast(Any, learner.algorithm).join({name: it.algorithm for name, it in team.items()})
                replay.join({name: it.underway.experience for name, it in team.items()})

    def _team(self, behavior: str) -> dict[str, Layout]:
        """Those that are known by now, and that team up as it does."""

        def teams_up(name: str) -> bool:
            return algorithms.teams_up(self._config.brain(name).algorithm)

        specs = self._env.specs if teams_up(behavior) else {}
        return {name: Layout.of(specs[name]) for name in sorted(specs) if teams_up(name)}

    def _check_names(self, behavior: str) -> None:
        """A Unity behavior may come late, so a name is only wrong once another goes unnamed."""
        sections, absent, in_unity = self._config.behaviors, self.absent(), self._env.kind in UNITY
        is_named = any(covers(name, behavior) for name in sections)
        if absent and not (in_unity and is_named):
            late = f" If it appears later, name {behavior} under behaviors too." * in_unity
            hint = f"The scene has {', '.join(self._env.specs)}.{late}"
            raise unknown("behavior in the config:", absent[0], self._env.specs, hint)
        if sections and not is_named and OTHERS not in sections:
            _notice(f"The config does not name {behavior}, so it learns with the run's settings.")

    def _lender(self, behavior: str) -> str | None:
        """The borrowed brain that a behavior starts from: its namesake, or a lone one that fits."""
        brains = self._borrowed.behaviors if self._borrowed else {}
        if behavior in brains or len(brains) != 1:
            return behavior if behavior in brains else None
        [(name, saved)] = brains.items()
        fits = Layout.from_data(saved["layout"]).fits(Layout.of(self._env.specs[behavior]))
        return name if fits else None

    def _learner(self, behavior: str, layout: Layout, team: Mapping[str, Layout]) -> Learner:
        config, shown = self._config, []
        if config.brain(behavior).settings.imitates:
            others = {*self._env.specs, *config.behaviors} - {OTHERS}
            shown = shown_to(behavior, layout, self._demos, others)[: config.run.demo_episodes]
        return Learner(behavior, layout, config, shown, team)

    def _newcomer(self, behavior: str, layout: Layout) -> Learner:
        learner = self._learner(behavior, layout, team := self._team(behavior))
        if self._borrowed and (name := self._lender(behavior)) is not None:
            saved = self._borrowed.behaviors[name]
            require_fit(Layout.from_data(saved["layout"]), behavior, layout)
            require_same_design(self._config.brain(behavior), self._borrowed.settings(name))
            lent = saved["state"]
            if not self._is_same_team(team, lent.get("team", ())):
                _notice(f"{behavior} has another team now, so its critics start afresh.")
                lent = {"algorithm": {it: lent["algorithm"][it] for it in ("policy", "target")}}
            with fitting(learner.algorithm.policy.design):
                state.restore_networks(learner, lent)
        elif self._borrowed:
            _notice(f"The checkpoint has no brain for {behavior}, so that starts afresh.")
        return learner

    def _is_same_team(self, team: Mapping[str, Layout], lent: Sequence[str]) -> bool:
        brains = self._borrowed.behaviors if self._borrowed else {}
        layouts = [Layout.from_data(brains[name]["layout"]) for name in lent]
        return len(team) == len(lent) and all(map(Layout.fits, team.values(), layouts))
