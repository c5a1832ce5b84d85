"""What format 5 changed in stored self-play, and in the returns that lessons go by."""

from typing import Any

import numpy as np

from .. import state

Data = dict[str, Any]


def from_format_4(data: Data) -> Data:
    behaviors = {name: _with_own_returns(saved) for name, saved in data["behaviors"].items()}
    run, in_flight = data["run"], data["underway"]
    if "rivals" in run:
        run = {**run, "rivals": _by_behavior(run["rivals"], data)}
    if isinstance(in_flight, dict):
        learners = {
            name: _with_group_totals(saved) for name, saved in in_flight["learners"].items()
        }
        in_flight = {**in_flight, "learners": learners}
        if "rivals" in run and (collector := in_flight["stage"]):
            in_flight["stage"] = {**collector, "env": _with_groups(collector["env"])}
    return {**data, "behaviors": behaviors, "run": run, "underway": in_flight}


def _by_behavior(opponents: Data, data: Data) -> Data:
    """One pool held every behavior's weights, and went by the sum of their frames."""
    turn, into_turn = divmod(opponents["frames"], data["config"]["self_play_side"])

    def pool(behavior: str, learner: Data) -> Data:
        now = learner["algorithm"]["policy"]  # for a behavior that was newer than a snapshot
        return {
            "snapshots": [
                {"elo": snapshot["elo"], "weights": snapshot["weights"].get(behavior, now)}
                for snapshot in opponents["pool"]
            ],
            "elo": opponents["elo"],
            "opponent": opponents["opponent"],
            "opponent_steps": opponents["frames"] % data["config"]["self_play_swap"],
            "frames": learner["frames"],
            "turn_began": max(learner["frames"] - into_turn, 0),
        }

    pools = {name: pool(name, saved["state"]) for name, saved in data["behaviors"].items()}
    return {"random": opponents["random"], "turn": turn, "pools": pools}


def _with_own_returns(saved: Data) -> Data:
    """Format 4 does not tell an agent's own rewards from its group's."""
    learner = saved["state"]
    if "returns" not in learner:  # a pretrained policy has only weights
        return saved
    return {**saved, "state": {**learner, "own_returns": [*learner["returns"]]}}


def _with_group_totals(in_flight: Data) -> Data:
    tracker = in_flight["tally"]
    return {**in_flight, "tally": {**tracker, "group_totals": _zeros_like(tracker["totals"])}}


def _with_groups(snapshot: Data) -> Data:
    """Each agent's group is noted again at its next decision."""
    sides = {name: [*saved, _zeros_like(saved[0])] for name, saved in snapshot["sides"].items()}
    return {**snapshot, "sides": sides}


def _zeros_like(array: Data) -> Data:
    return dict(state.capture(np.zeros_like(state.as_arrays(array))))
