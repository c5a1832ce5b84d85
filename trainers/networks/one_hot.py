"""One-hot inputs from categories."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from ..contract import Sensor


def one_hot(sensor: Sensor, values: Tensor) -> Tensor:
    """Floats that reshape to [B, sensor.width], with a column for each category of each entry."""
    assert sensor.categories
    if not sensor.ranges:
        categories = torch.arange(*sensor.categories, device=values.device)
        return (values.reshape(-1, 1) == categories).float()
    entries, categories = (torch.from_numpy(each).to(values.device) for each in _columns(sensor))
    rows = values.reshape(-1, math.prod(sensor.shape))
    return (rows.index_select(1, entries) == categories).float()


@functools.lru_cache(maxsize=64)
def _columns(sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    """The entry and the category that each column stands for."""
    spans = [np.arange(*span, dtype=np.int64) for span in sensor.entry_ranges]
    return np.repeat(np.arange(len(spans)), [*map(len, spans)]), np.concatenate(spans)
