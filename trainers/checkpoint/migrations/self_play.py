"""What format 5 changed in stored self-play, and in the returns that lessons go by."""

from typing import Any

import numpy as np

from .. import state

Data = dict[str, Any]


def from_format_4(data: Data) -> Data:
    behaviors = {name: _with_own_returns(it) for name, it in data["behaviors"].items()}
    run, underway = data["run"], data["underway"]
    if "rivals" in run:
        run = {**run, "rivals": _by_behavior(run["rivals"], data)}
    if isinstance(underway, dict):
        learners = {name: _with_group_totals(it) for name, it in underway["learners"].items()}
        underway = {**underway, "learners": learners}
        if "rivals" in run and (stage := underway["stage"]):
            underway["stage"] = {**stage, "env": _with_groups(stage["env"])}
    return {**data, "behaviors": behaviors, "run": run, "underway": underway}


def _by_behavior(rivals: Data, data: Data) -> Data:
    """One pool held every behavior's weights, and went by the sum of their frames."""
    turn, into_turn = divmod(rivals["frames"], data["config"]["self_play_side"])

    def pool(behavior: str, learner: Data) -> Data:
        now = learner["algorithm"]["policy"]  # for a behavior that was newer than a snapshot
        return {
            "snapshots": [
                {"elo": it["elo"], "weights": it["weights"].get(behavior, now)}
                for it in rivals["pool"]
            ],
            "elo": rivals["elo"],
            "opponent": rivals["opponent"],
            "opponent_steps": rivals["frames"] % data["config"]["self_play_swap"],
            "frames": learner["frames"],
            "turn_began": max(learner["frames"] - into_turn, 0),
        }

    pools = {name: pool(name, it["state"]) for name, it in data["behaviors"].items()}
    return {"random": rivals["random"], "turn": turn, "pools": pools}


def _with_own_returns(saved: Data) -> Data:
    """Format 4 does not tell an agent's own rewards from its group's."""
    learner = saved["state"]
    if "returns" not in learner:  # a pretrained brain has only weights
        return saved
    return {**saved, "state": {**learner, "own_returns": [*learner["returns"]]}}


def _with_group_totals(underway: Data) -> Data:
    tally = underway["tally"]
    return {**underway, "tally": {**tally, "group_totals": _zeros_like(tally["totals"])}}


def _with_groups(snapshot: Data) -> Data:
    """Each agent's group is noted again at its next decision."""
    sides = {name: [*it, _zeros_like(it[0])] for name, it in snapshot["sides"].items()}
    return {**snapshot, "sides": sides}


def _zeros_like(array: Data) -> Data:
    return dict(state.capture(np.zeros_like(state.as_arrays(array))))
