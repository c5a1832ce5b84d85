"""Random shifts of images (Kostrikov et al. 2020, arXiv 2004.13649)."""

import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec


def random_shift(inputs: Inputs, spec: Spec, max_shift: int, generator: torch.Generator) -> Inputs:
    """`inputs`, with each image moved up to `max_shift` pixels each way, and its edges repeated."""
    sensors = tuple(
        _shifted(values, max_shift, generator) if sensor.is_picture else values
        for sensor, values in zip(spec.encoded, inputs.sensors, strict=True)
    )
    return inputs._replace(sensors=sensors)


def _shifted(images: Tensor, max_shift: int, generator: torch.Generator) -> Tensor:
    count, height, width, _ = images.shape
    down, right = torch.randint(-max_shift, max_shift + 1, (2, count, 1), generator=generator)
    rows = (torch.arange(height) + down).clamp(0, height - 1)[:, :, None]
    columns = (torch.arange(width) + right).clamp(0, width - 1)[:, None]
    indices = torch.arange(count)[:, None, None], rows, columns
    return images[tuple(index.to(images.device) for index in indices)]
