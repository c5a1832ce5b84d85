"""Random shifts of pictures (Kostrikov et al. 2020, arXiv 2004.13649)."""

import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec


def shifted(inputs: Inputs, spec: Spec, most: int, generator: torch.Generator) -> Inputs:
    """`inputs`, with each picture moved by up to `most` pixels each way, and its edges repeated."""
    sensors = tuple(
        _shifted(values, most, generator) if sensor.is_picture else values
        for sensor, values in zip(spec.encoded, inputs.sensors, strict=True)
    )
    return inputs._replace(sensors=sensors)


def _shifted(pictures: Tensor, most: int, generator: torch.Generator) -> Tensor:
    count, height, width, _ = pictures.shape
    down, right = torch.randint(-most, most + 1, (2, count, 1), generator=generator)
    rows = (torch.arange(height) + down).clamp(0, height - 1)[:, :, None]
    columns = (torch.arange(width) + right).clamp(0, width - 1)[:, None]
    places = torch.arange(count)[:, None, None], rows, columns
    return pictures[tuple(it.to(pictures.device) for it in places)]
