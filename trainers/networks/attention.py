"""Attention over the members of a group, which takes any number of them in any order."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from .distributions.base import FORBIDDEN
from .mlp import linear

HEADS = 4


class MemberAttention(nn.Module):
    """Residual self-attention, and then the mean over members (Baker et al. 2020, 1909.07528)."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.qkv = linear(width, 3 * width, 0.5, generator)
        self.projection = linear(width, width, 0.5, generator)

    def forward(self, members: Tensor, present: Tensor) -> Tensor:
        """[B, width], from members [B, S, width] and whether each is present [B, S]."""
        width, mask = members.shape[2], present.float()
        members = layer_norm(members, (width,))
        parts = self.qkv(members).unflatten(2, (3, HEADS, width // HEADS))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        scores = queries @ keys.transpose(2, 3) / math.sqrt(width // HEADS)
        weights = (scores + FORBIDDEN * (1 - mask)[:, None, None]).softmax(3)
        attended = self.projection((weights @ values).transpose(1, 2).flatten(2))
        members = layer_norm(members + attended, (width,))
        return (members * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True).clamp_min(1)
