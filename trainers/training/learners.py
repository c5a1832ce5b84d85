"""The learners of a run: one for each behavior, either new or restored from a checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from .. import plugins, privileged, unity
from ..checkpoint import state
from ..checkpoint.format import Checkpoint, for_behavior
from ..checkpoint.mlagents import scene
from ..checkpoint.policies import require_fit, require_same_networks
from ..config.demos import check_actions
from ..config.run_settings import UNITY
from ..config.schema import OTHERS, Config, listed, names_for
from ..contract import Spec, Step, UserError, warn, without_team
from ..demonstrations.episodes import Demonstrations, episodes_for, files_for
from ..errors import unknown
from ..experience import memory_limit
from ..policies import observed
from ..rewards import changes
from . import teams
from .learner import Learner
from .scores.groups import GroupTracker
from .scores.summary import Scores


class Behaviors(Protocol):
    """What learners know of an environment. `specs` grows as behaviors appear."""

    kind: str

    @property
    def specs(self) -> Mapping[str, Spec]: ...


def self_play_on_ray() -> UserError:
    return UserError(
        "self_play needs its copies on one machine. Leave out --ray, or add --set self_play=false."
    )


class Learners(dict[str, Learner]):
    def __init__(
        self,
        env: Behaviors,
        config: Config,
        start: Checkpoint | None,
        resume: bool,
        demos: Sequence[Demonstrations] = (),
        allow_self_play: bool = False,
    ) -> None:
        self._env, self._config, self._demos = env, config, demos
        self._allow_self_play = allow_self_play
        self._start = None if resume else start
        self._appeared: set[str] = set()
        self._device, self._bf16 = "cpu", False
        self._used_demos: set[str] = set()
        self.teams = teams.Teams(lambda name: self.get(name) or self.for_behavior(name))
        self.groups = GroupTracker()
        if start and resume:
            self._restore(start)
        needs_one = self._pretrained and not self._pretrained.by_section
        if self._pretrained and needs_one and not any(map(self._pretrained_name, env.specs)):
            behavior, spec = next(iter(env.specs.items()))
            saved = for_behavior(self._pretrained.behaviors, behavior)
            require_fit(Spec.from_data(saved["spec"]), behavior, spec)
        for behavior in env.specs:
            self.for_behavior(behavior)
        for behavior in [*self]:  # a restored behavior may not have appeared yet
            self.teams.join(behavior)
        unused = [file.source for file in demos if file.source not in self._used_demos]
        present, absent = ", ".join(env.specs), ", ".join(self.absent())
        if unused and not (resume or absent):
            raise UserError(
                f"No behavior would learn from {unused[0]}, since it neither names nor fits one "
                f"that needs it. The scene has {present}. Leave the file out, or if "
                "its behavior appears later, name that under behaviors."
            )
        if absent:
            warn(f"The scene has {present}. The config also names {absent}, which may yet appear.")

    @property
    def _pretrained(self) -> Checkpoint | None:
        """One of `mlagents-learn` gets each behavior's sensors from the scene, as that appears."""
        self._start = self._start and scene.in_scene(self._start, self._env.specs)
        return self._start

    def for_behavior(self, behavior: str) -> Learner:
        """Return the behavior's learner. It is built or checked when the behavior first appears."""
        if behavior not in self._appeared:
            self._require_section(behavior)
            if refusal := self._config.behavior(behavior).refusal:
                raise UserError(refusal)
            if self._config.self_play(behavior) and not self._allow_self_play:
                raise self_play_on_ray()
            spec = self._env.specs[behavior]
            if behavior not in self:
                self[behavior] = self._create(behavior, spec)
                self[behavior].move_to(self._device, self._bf16)
            policy = self[behavior].policy
            require_fit(policy.spec, behavior, spec)
            if policy.view:  # a resumed run stores the names that its sensors have now
                privileged.require_usable(policy.settings.critic_only, behavior, spec)
            policy.spec = self[behavior].acting_policy.spec = unity.in_scene(policy.spec, spec)
            policy.apply_fixed_std()
            self._appeared.add(behavior)
            self.teams.join(behavior)
        return self[behavior]

    def move_to(self, device: str, bf16: bool) -> None:
        """Learners are built on the CPU and then moved, so they start alike on every device."""
        self._device, self._bf16 = device, bf16
        for learner in self.values():
            learner.move_to(device, bf16)

    def require_memory(self) -> None:
        """Check that all buffers fit in memory, given the numbers of agents seen so far."""
        memory_limit.require_memory([learner.buffer.footprint() for learner in self.values()])

    def track_groups(self, steps: Mapping[str, Step]) -> None:
        """Call this with all the steps of a tick, since a group may span behaviors."""
        ended = self.groups.add(steps)
        if self.groups.ticks:
            for behavior, learner in self.items():
                learner.recent_groups.clock = self.groups.ticks
                own = [episode for behaviors, episode in ended if behavior in behaviors]
                learner.recent_groups.add(own, learner.agents)

    def scores(self, behavior: str, count: int | None = None, own: bool = False) -> Scores | None:
        """A behavior's training score. The arguments are those of `RecentEpisodes.scores`."""
        learner = self[behavior]
        scores = learner.recent.scores(learner.in_flight.tracker.open_episodes(), count, own)
        groups = [episode for names, episode in self.groups.open_episodes() if behavior in names]
        if scores and (group := learner.recent_groups.scores(groups)):
            return replace(scores, group_return_mean=group.return_mean)
        return scores

    def forget_scores(self) -> None:
        for learner in self.values():
            learner.recent.clear()
            learner.recent_groups.clear()

    def longest_episode(self) -> int:
        """The most steps in any recent or open episode."""
        ended = [learner.recent.longest() for learner in self.values()]
        ages = [int(learner.in_flight.tracker.lengths.max(initial=0)) for learner in self.values()]
        return max(ended + ages, default=0)

    def absent(self) -> list[str]:
        """The behaviors that the config names, and that have not appeared so far."""
        config = self._config
        names = [*config.behaviors, *(goal.behavior for goal in config.goals() if goal.behavior)]
        seen = {OTHERS, *(alias for name in (*self._env.specs, *self) for alias in names_for(name))}
        # In self-play, a behavior's teams appear as one.
        names = [without_team(name) if config.self_play(name) else name for name in names]
        return [name for name in dict.fromkeys(names) if name not in seen]

    def _require_section(self, behavior: str) -> None:
        """A file may serve other scenes too, so an extra name is only wrong if one is missing."""
        sections, specs = self._config.behaviors, self._env.specs
        if listed(sections, behavior):
            return
        if absent := self.absent():
            hint = f"The scene has {', '.join(specs)}."
            if self._env.kind in UNITY:
                hint += f" If it appears later, name {behavior} under behaviors too."
            raise unknown("behavior in the config:", absent[0], specs, hint)
        if sections and self._config.run.require_sections:
            raise UserError(
                f"The trainer file has no settings for {without_team(behavior)}. "
                "Name it under behaviors, or add default_settings."
            )
        if sections:
            warn(f"The config does not name {behavior}, so it learns with the run's settings.")

    def _restore(self, start: Checkpoint) -> None:
        """Restore every learner, even one whose behavior has not appeared yet."""
        if start.behaviors.keys().isdisjoint(self._env.specs):
            raise UserError(
                f"The run trained {', '.join(start.behaviors)}, but the scene has "
                f"{', '.join(self._env.specs)}. Open the same scene, or start a new run "
                "with --load."
            )
        specs = {name: Spec.from_data(saved["spec"]) for name, saved in start.behaviors.items()}
        for behavior, saved in start.behaviors.items():
            team = {name: specs[name] for name in saved["state"]["team"]}
            learner = self._build(behavior, specs[behavior], team)
            adapted = self._adapted(saved["state"], start.settings(behavior), behavior, learner)
            self[behavior] = state.restore(learner, adapted, behavior)

    def _adapted(
        self, saved: dict[str, Any], stored: Mapping[str, Any], behavior: str, learner: Learner
    ) -> dict[str, Any]:
        """A learner's state, fitted to any change in the reward signals since it was `stored`."""
        if changes.reshape(stored, self._config.behavior(behavior).as_data()):
            saved = changes.adapted(saved, state.capture(learner), behavior)
        return changes.for_demonstrations(saved, learner.reward_transforms, behavior)

    def _pretrained_name(self, behavior: str) -> str | None:
        """The stored behavior to start from: its namesake on any team, or a lone one that fits."""
        stored = self._pretrained.behaviors if self._pretrained else {}
        if behavior in stored:
            return behavior
        if self._pretrained and self._pretrained.by_section:
            namesakes = (name for name in stored if without_team(name) == without_team(behavior))
            has_section = not self._config.behaviors.keys().isdisjoint(names_for(behavior))
            return next(namesakes, OTHERS if OTHERS in stored and not has_section else None)
        if len(stored) != 1:
            namesakes = (name for name in stored if without_team(name) == without_team(behavior))
            return next(namesakes, None)
        [(name, saved)] = stored.items()
        return name if Spec.from_data(saved["spec"]).fits(self._env.specs[behavior]) else None

    def _as_pretrained(self, behavior: str, spec: Spec) -> Spec:
        """The spec as the behavior's policy will read it."""
        if not self._pretrained or (name := self._pretrained_name(behavior)) is None:
            return spec
        stored = Spec.from_data(self._pretrained.behaviors[name]["spec"])
        return spec.as_read_by(stored) if stored.fits(spec) else spec

    def _build(self, behavior: str, spec: Spec, team: Mapping[str, Spec]) -> Learner:
        config, episodes, cloned = self._config, [], []
        if (own := config.behavior(behavior)).settings.imitates:
            files, others = self._demos, {*self._env.specs, *config.behaviors} - {OTHERS}
            if own.demos:  # these files are for it, whatever behavior they name
                named = zip(config.run.demos, files, strict=True)
                files, others = [file for name, file in named if name in own.demos], set()
            for_gail, for_cloning = (
                self._files(behavior, spec, files, others, part)
                for part in ("gail_demos", "cloning_demos")
            )
            check_actions(own.algorithm, own.settings, for_gail, for_cloning)
            episodes = episodes_for(behavior, spec, for_gail, ())[: config.run.demo_episodes]
            if any(getattr(own.settings, name, ()) for name in ("gail_demos", "cloning_demos")):
                cloned = episodes_for(behavior, spec, for_cloning, ())[: config.run.demo_episodes]
            self._used_demos |= {file.source for file in files_for(behavior, spec, files, others)}
            recorded = [file.spec for file in files_for(behavior, spec, files, others)]
            spec = observed.after_demonstrations(spec, episodes + cloned, recorded)
        return Learner(behavior, spec, config, episodes, team, cloned)

    def _files(
        self,
        behavior: str,
        spec: Spec,
        files: Sequence[Demonstrations],
        others: set[str],
        part: str,
    ) -> Sequence[Demonstrations]:
        """Its own among `files`, or else those that the setting `part` names."""
        config = self._config
        if names := getattr(config.behavior(behavior).settings, part, ()):
            by_name = dict(zip(config.run.demos, self._demos, strict=True))
            if missing := [name for name in names if name not in by_name]:
                raise UserError(f"{part} names {missing[0]}, and demos does not. Add it to demos.")
            files, others = [by_name[name] for name in names], set()
        return files_for(behavior, spec, files, others)

    def _create(self, behavior: str, spec: Spec) -> Learner:
        """Build a new learner, with any pretrained weights that there are for it."""
        team, pretrained = teams.team_of(behavior, self._env.specs, self._config), self._pretrained
        team = {name: self._as_pretrained(name, member) for name, member in team.items()}
        if not pretrained or (name := self._pretrained_name(behavior)) is None:
            if pretrained:
                warn(f"The checkpoint has no policy for {behavior}, so that starts afresh.")
            is_fixed = self._config.self_play(behavior)  # its snapshots store only weights
            return self._build(behavior, spec if is_fixed else observed.for_new_policy(spec), team)
        stored_spec = Spec.from_data(pretrained.behaviors[name]["spec"])
        require_fit(stored_spec, behavior, spec)
        learner = self._build(behavior, unity.in_scene(stored_spec, spec), team)
        own, settings = self._config.behavior(behavior), pretrained.settings(name)
        require_same_networks(own, settings, stored_spec)
        learner.frames = scene.first_frame(pretrained.behaviors[name])
        scene.warn_of_new_critic(behavior, pretrained.behaviors[name], own.settings)
        saved = self._adapted(pretrained.behaviors[name]["state"], settings, behavior, learner)
        bonuses = own.as_data().get("reward_bonus"), settings.get("reward_bonus")
        if not plugins.is_same(*bonuses):  # a new one starts afresh
            transforms = saved["reward_transforms"].items()
            saved = saved | {"reward_transforms": {k: v for k, v in transforms if k != "custom"}}
        # Only the same algorithm is expected to have stored every network.
        expects_all = plugins.is_same(own.algorithm, settings["algorithm"])
        if saved["algorithm"].keys() <= {"policy", "temperature"}:  # it came without its critics
            expects_all = False
        elif not teams.is_same(team, pretrained, name):
            warn(f"{behavior} has another team now, so its critics start afresh.")
            saved = {"algorithm": {key: saved["algorithm"][key] for key in ("policy", "target")}}
            expects_all = False
        elif not expects_all and _has_another_critic(saved, learner):
            warn(f"{behavior} has another kind of critic now, so that starts afresh.")
            saved = saved | {"algorithm": {"policy": saved["algorithm"]["policy"]}}
        missing = ", ".join(map(repr, state.restore_networks(learner, saved, name)))
        # Again, since a critic or a target network may hold an older copy of a shared encoder.
        state.restore(learner.policy, saved["algorithm"]["policy"], f"{name}.algorithm.policy")
        if missing and expects_all:
            if not plugins.names_code(own.algorithm):
                raise state.mismatch(name, f"it lacks {missing}")
            warn(f"The checkpoint has no {missing} for {behavior}, so that starts afresh.")
        return learner


def _has_another_critic(saved: Mapping[str, Any], learner: Learner) -> bool:
    """Whether both have a critic, of different layers, as a group's and an agent's are."""
    states = saved["algorithm"], state.capture(learner.algorithm)
    critics = (own.get("critic") for own in states)
    old, new = ({*own.get("network", ())} if isinstance(own, dict) else None for own in critics)
    return bool(old and new and old != new)
