"""From format 1 up to format 5. A new key gets the value that stands for a run that lacked it.

Formats 2 and 4 gained keys while they were current, so their own files may lack those too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...unity import declared_order, unversioned
from .. import state

Data = dict[str, Any]

# Written out, as today's defaults may change and these may not.
_LATER_SETTINGS: Data = {
    "orthogonal": True,
    "encoder": None,
    "network": None,
    "rnn": False,
    "cell": "gru",
    "memory_size": 64,
    "sequence_length": 32,
    "distribution": "normal",
    "spread": "learned",
    "discrete": "categorical",
    "gumbel_temperature": 1.0,
    "normalize": True,
    "normalize_at": "before",
    "observation_clip": 10.0,
    "env_kwargs": None,
    "frame_stack": 1,
    "resize": [],
    "grayscale": False,
    "action_repeat": 1,
    "idle_steps": None,
}


def from_format_1(data: Data) -> Data:
    data = _map_behaviors(data, "state", lambda learner: {"rewards": {}} | learner)
    return data | {"underway": None, "run": {**data["run"], "hardware": None}}


def from_format_2(data: Data) -> Data:
    data = _map_in_flight(data, "experience", lambda saved: {"progress": 0.0} | saved)
    return data | {"config": _LATER_SETTINGS | data["config"]}


def from_format_4(data: Data) -> Data:
    data = _map_behaviors(data, "state", lambda learner: {"aids": {}, "team": []} | learner)
    data = _map_behaviors(data, "state", _with_own_returns)
    data = _map_in_flight(data, "experience", with_group_lists)
    data = _map_in_flight(data, "tally", _with_group_totals)
    if "time_scale" in data["config"]:  # only a Unity run has it; its specs gain a package version
        declares_chw = declared_order(*(saved["layout"] for saved in data["behaviors"].values()))
        data = _map_behaviors(data, "layout", lambda spec: unversioned(spec, declares_chw))
    if "rivals" not in data["run"]:
        return data
    if isinstance(in_flight := data["underway"], dict) and (collector := in_flight["stage"]):
        collector = collector | {"env": _with_groups(collector["env"])}
        data = data | {"underway": in_flight | {"stage": collector}}
    return data | {"run": data["run"] | {"rivals": _by_behavior(data["run"]["rivals"], data)}}


def _map_behaviors(data: Data, key: str, change: Callable[[Data], Data]) -> Data:
    behaviors = {name: own | {key: change(own[key])} for name, own in data["behaviors"].items()}
    return data | {"behaviors": behaviors}


def _map_in_flight(data: Data, key: str, change: Callable[[Data], Data]) -> Data:
    if not isinstance(in_flight := data["underway"], dict):
        return data
    learners = {name: own | {key: change(own[key])} for name, own in in_flight["learners"].items()}
    return data | {"underway": in_flight | {"learners": learners}}


def with_group_lists(experience: Data) -> Data:
    """Format 5 stores a group's rows once a tick. Format 4 had a table of each row's teammates."""
    if "links" not in experience or "priorities" in experience:  # only rollouts have changed
        return experience
    terminal = state.as_arrays(experience["tape"]["terminal"])
    mates = state.as_arrays(experience["links"]["table"])[: len(terminal)]
    table = np.column_stack([np.where(terminal, -1, np.arange(len(terminal))), mates])
    members, counts = table[table != -1], (table != -1).sum(1)
    lists = {"size": len(members), "members": members, "first": counts.cumsum() - counts}
    kept = {name: value for name, value in experience.items() if name != "links"}
    return kept | {"lists": state.capture(lists | {"counts": counts})}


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


def _with_own_returns(learner: Data) -> Data:
    """Format 4 does not tell an agent's own rewards from its group's."""
    if "returns" not in learner:  # a pretrained policy has only weights
        return learner
    return learner | {"own_returns": [*learner["returns"]]}


def _with_group_totals(tracker: Data) -> Data:
    return tracker | {"group_totals": _zeros_like(tracker["totals"])}


def _with_groups(snapshot: Data) -> Data:
    """Each agent's group is noted again at its next decision."""
    sides = {name: [*saved, _zeros_like(saved[0])] for name, saved in snapshot["sides"].items()}
    return {**snapshot, "sides": sides}


def _zeros_like(array: Data) -> Data:
    return dict(state.capture(np.zeros_like(state.as_arrays(array))))
