"""Discrete branches of any sizes as one table, so that no loss needs a loop over them."""

import torch
from torch import Tensor, nn

from .distributions.base import FORBIDDEN


class Branches(nn.Module):
    """A table is [B, D, A], for D branches. Those with fewer than A choices are padded."""

    valid: Tensor  # [D, A], 0 for padding
    padder: Tensor | None
    indices: Tensor

    def __init__(self, sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.count, self.max_size = len(sizes), max(sizes, default=1)
        indices = torch.arange(self.max_size)
        valid = indices < torch.tensor(sizes)[:, None]
        # Padding is a matrix product, because Unity may not be able to run a scatter.
        padder = None if valid.all() else torch.eye(valid.numel())[valid.flatten()]
        for name, value in {"valid": valid.float(), "padder": padder, "indices": indices}.items():
            self.register_buffer(name, value, persistent=False)

    @property
    def width(self) -> int:
        return self.count * self.max_size

    def table(self, columns: Tensor) -> Tensor:
        """From a column for each choice, [B, sum of the sizes]."""
        columns = columns if self.padder is None else columns @ self.padder
        return columns.reshape(-1 if self.count else len(columns), self.count, self.max_size)

    def masked(self, scores: Tensor, masks: Tensor | None) -> Tensor:
        """A table of scores, in which no forbidden choice can win."""
        if masks is None and self.padder is None:
            return scores
        allowed = self.valid if masks is None else self.table(masks.float())
        return scores + (1 - allowed) * FORBIDDEN

    def one_hot(self, choices: Tensor) -> Tensor:
        """From an index for each branch, [B, D]."""
        return (choices[:, :, None] == self.indices).float()

    def sample(self, logits: Tensor, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        """An allowed index for each branch, [B, D], from the softmax of a table."""
        uniform = torch.rand(logits.shape, generator=generator).clamp_min_(1e-30)
        gumbel = -(-uniform.log()).log().to(logits.device)
        return self.masked(logits + gumbel, masks).argmax(2).float()
