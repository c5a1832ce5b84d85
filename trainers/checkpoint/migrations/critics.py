"""Format 9 adds settings of networks, and on-policy critics' range of rewards."""

import math
from typing import Any

from .early import Data

# Written out, as today's defaults may change and these may not.
_LATER_SETTINGS: Data = {
    "activation": None,
    "visual_encoder": None,
    "visual_features": 128,
    "entity_attention": "separate",
    "goal_conditioning": "none",
    "cell_bypass": True,
    "greedy": False,
    "max_log_std": 4.0,
    "critic_warmup": 0,
}


def from_format_8(data: Data) -> Data:
    behaviors = {
        name: saved | {"state": _with_reward_range(saved["state"])}
        for name, saved in data["behaviors"].items()
    }
    return data | {"config": _LATER_SETTINGS | data["config"], "behaviors": behaviors}


def _with_reward_range(state: Any) -> Any:
    """Earlier critics had advantages that always counted.

    A user's algorithm may hold critics under any names, so they are found by their keys.
    """
    if isinstance(state, list):
        return [*map(_with_reward_range, state)]
    if not isinstance(state, dict):
        return state
    returns = state.get("returns")
    if "network" in state and isinstance(returns, dict) and "variance" in returns:
        return state | {"rewards": {"low": -math.inf, "high": math.inf}}
    return {key: _with_reward_range(part) for key, part in state.items()}
