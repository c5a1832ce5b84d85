"""Running means and spreads."""

import torch
from torch import Tensor, nn


class Normalizer(nn.Module):
    """Standardizes columns by the moments of every row it has been shown."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, width: int, limit: float | None = None) -> None:
        """What it gives is cut to the size `limit`."""
        super().__init__()
        self.limit = limit
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(width, dtype=torch.float64))

    def update(self, rows: Tensor) -> None:
        """Pool the moments of `rows` [N, width] with those so far (Chan et al. 1979)."""
        rows = rows.double()
        mean = rows.mean(0)
        variance = (rows - mean).square_().mean(0)
        self.count += len(rows)
        share, gap = len(rows) / self.count, mean - self.mean
        self.variance += share * (variance - self.variance) + share * (1 - share) * gap.square()
        self.mean += share * gap

    def moments(self) -> tuple[Tensor, Tensor]:
        """Mean and spread. The spread's floor keeps a constant column's rounding noise small."""
        spread = (self.variance + 1e-8 + 1e-10 * self.mean.square()).sqrt()
        return self.mean.float(), spread.float()

    def forward(self, rows: Tensor) -> Tensor:
        mean, spread = self.moments()
        standard = (rows - mean) / spread
        return standard.clamp_(-self.limit, self.limit) if self.limit else standard

    def denormalize(self, standard: Tensor) -> Tensor:
        mean, spread = self.moments()
        return mean + standard * spread
