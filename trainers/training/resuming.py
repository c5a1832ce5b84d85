"""Carrying experience and open episodes over a stop, and saying so where a run must differ."""

import logging
from typing import Any

from ..checkpoint import state
from ..checkpoint.format import Checkpoint
from ..config.run_settings import BUDGETS, UNITY
from ..config.schema import Config
from ..experience.memory_limit import require_free
from .collector import NOT_HELD, Collector
from .learners import Learners

_SHAPE_EPISODES = (
    *("copies", "max_steps", "seed", "env_seed"),
    *("env_kwargs", "action_repeat", "idle_steps"),
)
_notice = logging.getLogger("troupe").warning


def capture(learners: Learners, collector: Collector) -> dict[str, Any]:
    in_flight = {behavior: learner.in_flight for behavior, learner in learners.items()}
    parts = {"learners": in_flight, "collector": collector.state()}
    return dict(state.capture(parts, copied=False))


def carry_on(start: Checkpoint, config: Config, learners: Learners, collector: Collector) -> None:
    saved = start.in_flight if isinstance(start.in_flight, dict) else {}
    if saved:
        state.require_keys(saved, ("learners", "collector"), "in_flight", ("learners", "collector"))
        state.require_keys(saved["learners"], start.behaviors, "in_flight", start.behaviors)
    require_free(state.size_of(saved), "The run's stored experience")
    for behavior, in_flight in saved.get("learners", {}).items():
        state.restore(learners[behavior].in_flight, in_flight, behavior)
        learners[behavior].buffer.restored()
    changed = [it for it in _SHAPE_EPISODES if start.config[it] != getattr(config.run, it)]
    reason: str | None
    if changed:
        reason = f"{changed[0]} has changed"
    else:  # Unity goes through this too, for what else a stage keeps
        reason = (
            collector.rewind(state.as_arrays(saved["collector"]))
            if saved.get("collector")
            else NOT_HELD
        )
    if not reason:
        return
    if collector.env.kind in UNITY:
        reason = "a Unity scene cannot be rewound"
    for learner in learners.values():
        learner.abandon()
    if any(learner.frames for learner in learners.values()):
        _notice("Episodes start afresh, since %s.", reason)


def note_new_budget(start: Checkpoint, config: Config, progress: float) -> None:
    if any(start.config[limit] != getattr(config.run, limit) for limit in BUDGETS):
        _notice(
            "The budget has changed. Schedules, such as the learning rate's, "
            f"go on as if it had always been this one: from {progress:.0%} of the way."
        )
