"""What formats 2, 3 and 4 added, with the values that stand for a run that lacked it.

Formats 2 and 4 gained keys while they were current, so their own files may lack those too.
"""

from typing import Any

# Written out, as today's defaults may change and these may not.
_LATER_SETTINGS: dict[str, Any] = {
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


def from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    data = _with_learners(data, {"rewards": {}})
    return data | {"underway": None, "run": {**data["run"], "hardware": None}}


def from_format_2(data: dict[str, Any]) -> dict[str, Any]:
    if isinstance(in_flight := data["underway"], dict):
        learners = {
            name: saved | {"experience": {"progress": 0.0} | saved["experience"]}
            for name, saved in in_flight["learners"].items()
        }
        data = data | {"underway": in_flight | {"learners": learners}}
    return data | {"config": _LATER_SETTINGS | data["config"]}


def from_format_4(data: dict[str, Any]) -> dict[str, Any]:
    return _with_learners(data, {"aids": {}, "team": []})


def _with_learners(data: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    behaviors = data["behaviors"].items()
    return data | {
        "behaviors": {name: saved | {"state": added | saved["state"]} for name, saved in behaviors}
    }
