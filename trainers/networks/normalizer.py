"""Normalization by a running mean and variance."""

import torch
from torch import Tensor, nn


class Normalizer(nn.Module):
    """Standardizes columns by the moments of all rows so far, and clips them to any `clip`."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, width: int, clip: float | None = None) -> None:
        super().__init__()
        self.clip = clip
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(width, dtype=torch.float64))

    def update(self, rows: Tensor) -> None:
        """Combine the moments of `rows` [N, width] with those so far (Chan et al. 1979)."""
        rows = rows.double()
        mean = rows.mean(0)
        variance = (rows - mean).square_().mean(0)
        self.count += len(rows)
        rate, delta = len(rows) / self.count, mean - self.mean
        self.variance += rate * (variance - self.variance) + rate * (1 - rate) * delta.square()
        self.mean += rate * delta

    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the std."""
        return self.mean.float(), (self.variance + self.floor()).sqrt().float()

    def floor(self) -> Tensor:
        """What is added to the variance, to keep a constant column's rounding noise small."""
        return 1e-8 + 1e-10 * self.mean.square()

    def forward(self, rows: Tensor) -> Tensor:
        mean, std = self.moments()
        normalized = (rows - mean) / std
        return normalized.clamp_(-self.clip, self.clip) if self.clip else normalized

    def denormalize(self, normalized: Tensor) -> Tensor:
        mean, std = self.moments()
        return mean + normalized * std


class ReturnNormalizer(Normalizer):
    """It assumes no scale, so every value that it gives is 0 until it has seen a return."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.variance.zero_()

    def floor(self) -> Tensor:
        return 1e-24 + 1e-10 * self.mean.square()
