"""Format 6 renames keys and changes no value."""

from collections.abc import Mapping
from typing import Any

Data = dict[str, Any]

_LEARNER = {"aids": "imitation"}
_IN_FLIGHT = {"experience": "buffer", "tally": "tracker", "memories": "recurrent_state"}


def from_format_5(data: Data) -> Data:
    behaviors = {name: _behavior(saved) for name, saved in data["behaviors"].items()}
    run = _renamed(data["run"], {"rivals": "opponent_pool"})
    data = _renamed(data, {"underway": "in_flight"}) | {"behaviors": behaviors, "run": run}
    if isinstance(data["in_flight"], dict):
        data["in_flight"] = _in_flight(data["in_flight"], has_self_play="opponent_pool" in run)
    return data


def _behavior(saved: Data) -> Data:
    return _renamed(saved, {"layout": "spec"}) | {"state": _renamed(saved["state"], _LEARNER)}


def _in_flight(saved: Data, has_self_play: bool) -> Data:
    learners = {name: _renamed(state, _IN_FLIGHT) for name, state in saved["learners"].items()}
    if collector := saved["stage"]:
        collector = _renamed(collector, {"bursts": "requests"})
        if has_self_play:
            collector["env"] = _renamed(collector["env"], {"sides": "teams"})
    return _renamed(saved, {"stage": "collector"}) | {"learners": learners, "collector": collector}


def _renamed(saved: Data, names: Mapping[str, str]) -> Data:
    return {names.get(key, key): value for key, value in saved.items()}
