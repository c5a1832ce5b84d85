"""The learners of a run: one for each behavior, new or out of a checkpoint."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from .. import plugins, unity
from ..checkpoint import state
from ..checkpoint.device import move
from ..checkpoint.format import Checkpoint, for_behavior
from ..checkpoint.policies import require_fit, require_same_networks
from ..config.run_settings import UNITY
from ..config.schema import OTHERS, Config, listed, names_for
from ..contract import Spec, UserError, without_team
from ..demonstrations.episodes import Demonstrations, episodes_for, files_for
from ..errors import unknown
from ..experience import memory_limit
from . import teams
from .learner import Learner
from .self_play.env import SelfPlayEnv

if TYPE_CHECKING:
    from .collector import EnvInfo

_notice = logging.getLogger("troupe").warning


def self_play_on_ray() -> UserError:
    return UserError(
        "self_play needs its copies on one machine. Leave out --ray, or add --set self_play=false."
    )


class Learners(dict[str, Learner]):
    def __init__(
        self,
        env: EnvInfo,
        config: Config,
        start: Checkpoint | None,
        resume: bool,
        demos: Sequence[Demonstrations] = (),
    ) -> None:
        self._env, self._config, self._demos = env, config, demos
        self._borrowed = None if resume else start
        self._met: set[str] = set()
        self._device = "cpu"
        self._used: set[str] = set()  # files of demonstrations
        self.teams = teams.Teams(lambda name: self[name] if name in self else self.meet(name))
        if start and resume:
            if start.behaviors.keys().isdisjoint(env.specs):
                raise UserError(
                    f"The run trained {', '.join(start.behaviors)}, but the scene has "
                    f"{', '.join(env.specs)}. Open the same scene, or start a new run with --load."
                )
            # Every brain comes back, even one whose behavior has yet to appear.
            specs = {name: Spec.from_data(it["spec"]) for name, it in start.behaviors.items()}
            for behavior, saved in start.behaviors.items():
                team = {name: specs[name] for name in saved["state"]["team"]}
                learner = self._learner(behavior, specs[behavior], team)
                self[behavior] = state.restore(learner, saved["state"], behavior)
        if self._borrowed and not any(map(self._lender, env.specs)):
            behavior, spec = next(iter(env.specs.items()))
            saved = for_behavior(self._borrowed.behaviors, behavior)
            require_fit(Spec.from_data(saved["spec"]), behavior, spec)
        for behavior in env.specs:
            self.meet(behavior)
        for behavior in [*self]:  # a stored brain may have yet to appear
            self.teams.join(behavior)
        unused = [shown.source for shown in demos if shown.source not in self._used]
        if unused and not (resume or self.absent()):
            raise UserError(
                f"No behavior would learn from {unused[0]}, since it neither names nor fits one "
                f"that needs it. The scene has {', '.join(env.specs)}. Leave the file out, or if "
                "its behavior appears later, name that under behaviors."
            )
        if absent := ", ".join(self.absent()):
            present = ", ".join(env.specs)
            _notice(
                f"The scene has {present}. The config also names {absent}, which may yet appear."
            )

    def meet(self, behavior: str) -> Learner:
        """The behavior's learner, made or checked when the behavior first appears."""
        if behavior not in self._met:
            self._require_section(behavior)
            if refusal := self._config.behavior(behavior).refusal:
                raise UserError(refusal)
            if self._config.self_play(behavior) and not isinstance(self._env, SelfPlayEnv):
                raise self_play_on_ray()
            spec = self._env.specs[behavior]
            if behavior not in self:
                self[behavior] = self._newcomer(behavior, spec)
                move(self[behavior], self._device)
            policy = self[behavior].policy
            require_fit(policy.spec, behavior, spec)
            policy.spec = unity.in_scene(policy.spec, spec)
            policy.apply_fixed_std()
            self._met.add(behavior)
            self.teams.join(behavior)
        return self[behavior]

    def move_to(self, device: str) -> None:
        """Where every brain learns from now on. All are made on the CPU, to start out alike."""
        self._device = device
        for learner in self.values():
            move(learner, device)

    def require_memory(self) -> None:
        """For the experience of all, as far as the number of their agents is known."""
        memory_limit.require_memory([it.buffer.footprint() for it in self.values()])

    def absent(self) -> list[str]:
        """Names in the config that no behavior has had so far."""
        config = self._config
        names = [*config.behaviors, *(it.behavior for it in config.goals() if it.behavior)]
        seen = {OTHERS, *(name for it in (*self._env.specs, *self) for name in names_for(it))}
        # In self-play, a behavior's teams appear as one.
        names = [without_team(it) if config.self_play(it) else it for it in names]
        return [name for name in dict.fromkeys(names) if name not in seen]

    def _require_section(self, behavior: str) -> None:
        """A file may serve other scenes too, so a name is only wrong once another goes unnamed."""
        sections, specs = self._config.behaviors, self._env.specs
        if listed(sections, behavior):
            return
        if absent := self.absent():
            late = f" If it appears later, name {behavior} under behaviors too."
            hint = f"The scene has {', '.join(specs)}.{late * (self._env.kind in UNITY)}"
            raise unknown("behavior in the config:", absent[0], specs, hint)
        if sections and self._config.run.require_sections:
            raise UserError(
                f"The trainer file has no settings for {without_team(behavior)}. "
                "Name it under behaviors, or add default_settings."
            )
        if sections:
            _notice(f"The config does not name {behavior}, so it learns with the run's settings.")

    def _lender(self, behavior: str) -> str | None:
        """The brain that a behavior borrows: its namesake on any team, or a lone one that fits."""
        brains = self._borrowed.behaviors if self._borrowed else {}
        if behavior in brains:
            return behavior
        if len(brains) != 1:
            return next((it for it in brains if without_team(it) == without_team(behavior)), None)
        [(name, saved)] = brains.items()
        fits = Spec.from_data(saved["spec"]).fits(self._env.specs[behavior])
        return name if fits else None

    def _learner(self, behavior: str, spec: Spec, team: Mapping[str, Spec]) -> Learner:
        config, shown = self._config, []
        if (brain := config.behavior(behavior)).settings.imitates:
            files, others = self._demos, {*self._env.specs, *config.behaviors} - {OTHERS}
            if brain.demos:  # they are its own, whatever behavior they name
                named = zip(config.run.demos, files, strict=True)
                files, others = [it for name, it in named if name in brain.demos], set()
            shown = episodes_for(behavior, spec, files, others)[: config.run.demo_episodes]
            self._used |= {it.source for it in files_for(behavior, spec, files, others)}
        return Learner(behavior, spec, config, shown, team)

    def _newcomer(self, behavior: str, spec: Spec) -> Learner:
        team = teams.team_of(behavior, self._env.specs, self._config)
        if self._borrowed and (name := self._lender(behavior)) is not None:
            saved = self._borrowed.behaviors[name]
            require_fit(stored := Spec.from_data(saved["spec"]), behavior, spec)
            learner = self._learner(behavior, unity.in_scene(stored, spec), team)
            brain, settings = self._config.behavior(behavior), self._borrowed.settings(name)
            require_same_networks(brain, settings)
            lent = saved["state"]
            # Another algorithm has other networks.
            is_alike = plugins.short(brain.algorithm) == plugins.short(settings["algorithm"])
            if not teams.is_same(team, self._borrowed, name):
                _notice(f"{behavior} has another team now, so its critics start afresh.")
                lent = {"algorithm": {it: lent["algorithm"][it] for it in ("policy", "target")}}
                is_alike = False
            fresh = ", ".join(map(repr, state.restore_networks(learner, lent, name)))
            if fresh and is_alike and not plugins.names_code(brain.algorithm):
                raise state.mismatch(name, f"it lacks {fresh}")
            if fresh and is_alike:
                _notice(f"The checkpoint has no {fresh} for {behavior}, so that starts afresh.")
            return learner
        if self._borrowed:
            _notice(f"The checkpoint has no brain for {behavior}, so that starts afresh.")
        return self._learner(behavior, spec, team)
