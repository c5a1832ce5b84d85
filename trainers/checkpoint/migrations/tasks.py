"""Format 10 stores the Walker and Gymnasium's batched tasks as it does any `MujocoTask`."""

from typing import Any

import numpy as np

from .. import state
from .early import Data

_WITHOUT_INFO = ("HumanoidStandup-v5", "InvertedPendulum-v5", "Reacher-v5")


def from_format_9(data: Data) -> Data:
    if not (isinstance(in_flight := data["in_flight"], dict) and in_flight.get("collector")):
        return data
    collector, config = in_flight["collector"], data["config"]
    if "workers" in collector:  # on Ray
        collector = collector | {"workers": [_local(own, config) for own in collector["workers"]]}
    return data | {"in_flight": in_flight | {"collector": _local(collector, config)}}


def _local(collector: Any, config: Data) -> Any:
    if not (collector and isinstance(collector.get("env"), dict) and "physics" in collector["env"]):
        return collector
    old, (step,) = state.as_arrays(collector["env"]), state.as_arrays(collector["steps"]).values()
    copies = len(old["physics"])
    shared = {
        "physics": old["physics"],
        **{name: {} for name in ("derived", "model", "parameters")},
        **{name: _means([], np.zeros((0, copies)), 0) for name in ("terms", "info", "final_info")},
        "variation": {"history": np.zeros((0, 0, 0), np.float32)},
        "observed": {key: rows[-copies:] for key, rows in step["observations"].items()},
        **{"truncates_all": False, "ticks": 0, "unstable": 0, "has_stepped": False},
    }
    own = _walker(old) if "first_beat" in old else _gymnasium_task(old, config)
    return collector | {"env": state.capture(shared | own)}


def _walker(old: Data) -> Data:
    arrays = {"._initial_phase": old["first_beat"], "._airborne": old["aloft"]}
    task = {path: {"array": _packed(array)} for path, array in arrays.items()}
    return {"steps": old["age"], "random": old["random"], "generators": [], "task": task}


def _gymnasium_task(old: Data, config: Data) -> Data:
    limit = config["max_steps"] or (50 if config["env"] == "Reacher-v5" else 1000)
    new = {
        "steps": limit - np.array(old["ticks_left"]),
        "random": np.random.default_rng(0).bit_generator.state,  # nothing had drawn from it
        "generators": old["randoms"],
        "task": {},
    }
    if config["env"] in _WITHOUT_INFO:
        return new
    count = old["ticks_summed"] * len(old["physics"])
    info = _means(["x_velocity", "reward_ctrl"], old["sums"] * [[1], [-1]], count)
    return new | {"info": info, "task": {"": {"_position": ["array", _packed(old["position"])]}}}


def _packed(array: Any) -> list[Any]:
    return [array.dtype.str, [*array.shape], np.frombuffer(array.tobytes(), np.uint8).copy()]


def _means(names: list[str], sums: Any, count: int) -> Data:
    return {"totals": {}, "names": names, "sums": sums, "count": count}
