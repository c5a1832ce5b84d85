"""Format 9 adds to each on-policy critic the scale of its returns, and the range of rewards."""

import math
from typing import Any

import torch

from .early import Data


def from_format_8(data: Data) -> Data:
    behaviors = {
        name: saved | {"state": _with_new_statistics(saved["state"])}
        for name, saved in data["behaviors"].items()
    }
    return data | {"behaviors": behaviors}


def _with_new_statistics(state: Any) -> Any:
    """Earlier critics were linear, and their advantages always counted.

    A user's algorithm may hold critics under any names, so they are found by their keys.
    """
    if isinstance(state, list):
        return [*map(_with_new_statistics, state)]
    if not isinstance(state, dict):
        return state
    returns = state.get("returns")
    if "network" in state and isinstance(returns, dict) and "variance" in returns:
        rewards = {"low": -math.inf, "high": math.inf}
        return state | {"returns": returns | {"scale": torch.zeros(())}, "rewards": rewards}
    return {key: _with_new_statistics(part) for key, part in state.items()}
