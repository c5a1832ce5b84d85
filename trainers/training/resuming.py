"""Saving and restoring experience and open episodes, and warning when a resume is not exact."""

from typing import Any

from ..checkpoint import state
from ..checkpoint.format import Checkpoint
from ..config.run_settings import BUDGETS, UNITY
from ..config.schema import Config
from ..contract import warn
from ..experience.memory_limit import require_free
from .collector import NOT_SAVED, Collector
from .learners import Learners
from .updates.overlap import Overlap

_PARTS = ("learners", "groups", "collector", "overlap")
# Open episodes cannot continue once any of these has changed.
_EPISODE_SETTINGS = (
    *("copies", "max_steps", "seed", "env_seed"),
    *("env_kwargs", "action_repeat", "idle_steps"),
)


def capture(learners: Learners, collector: Collector, overlap: Overlap) -> Any:
    in_flight = {
        name: own.in_flight if own.saves_in_flight else None for name, own in learners.items()
    }
    parts = {"learners": in_flight, "groups": learners.groups, "collector": collector.state()}
    return state.capture(parts | {"overlap": overlap.state()}, copied=False)


def restore(
    start: Checkpoint, config: Config, learners: Learners, collector: Collector, overlap: Overlap
) -> None:
    saved = start.in_flight if isinstance(start.in_flight, dict) else {}
    if saved:
        state.require_keys(saved, _PARTS, "in_flight", _PARTS)
        state.restore(learners.groups, saved["groups"], "groups")
        state.require_keys(saved["learners"], start.behaviors, "in_flight", start.behaviors)
    require_free(state.size_of(saved), "The run's stored experience")
    kept = {name: own for name, own in saved.get("learners", {}).items() if own is not None}
    for behavior, in_flight in kept.items():
        state.restore(learners[behavior].in_flight, in_flight, behavior)
        learners[behavior].buffer.restored()
    overlap.restore(state.as_arrays(saved.get("overlap", {})))
    changed = [key for key in _EPISODE_SETTINGS if start.config[key] != getattr(config.run, key)]
    reason: str | None = f"{changed[0]} has changed" if changed else NOT_SAVED
    # Unity cannot rewind, but its collector may have other state to restore.
    is_whole = kept.keys() == start.behaviors.keys()
    if saved.get("collector") and not changed and (is_whole or collector.env.kind in UNITY):
        reason = collector.rewind(state.as_arrays(saved["collector"]))
    if saved and not is_whole:
        warn("The replay buffer starts empty, since save_replay was off.")
    if not reason:
        return
    if collector.env.kind in UNITY:
        reason = "a Unity scene cannot be rewound"
    learners.groups.abandon()
    overlap.abandon()
    for learner in learners.values():
        learner.abandon()
    if any(learner.frames for learner in learners.values()):
        warn("Episodes start afresh, since %s.", reason)


def warn_of_new_budget(start: Checkpoint, config: Config, progress: float) -> None:
    if any(start.config[limit] != getattr(config.run, limit) for limit in BUDGETS):
        warn(
            "The budget has changed. Schedules, such as the learning rate's, "
            f"continue as if it had always been this one: from {progress:.0%} of the way."
        )
