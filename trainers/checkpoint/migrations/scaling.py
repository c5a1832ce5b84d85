"""Format 10 scales replayed rewards. Earlier critics are in the environment's units."""

from typing import Any

import torch

from .early import Data
from .sections import in_every_section


def from_format_9(data: Data) -> Data:
    config = in_every_section(data["config"], _unscaled)
    return data | {"config": config, "in_flight": _with_return_scale(data["in_flight"])}


def _unscaled(settings: Data) -> Data:
    replays_rewards = {"prefill_steps", "reward_scale"} <= settings.keys()
    return {"normalize_rewards": False} | settings if replays_rewards else settings


def _with_return_scale(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    if {"tape", "normalized_rows"} <= state.keys():
        sums = {"numpy.ndarray": torch.zeros(0, dtype=torch.float64)}
        return state | {"scale": {"sums": sums, "largest": 0.0}}
    return {key: _with_return_scale(part) for key, part in state.items()}
