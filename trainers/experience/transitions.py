"""What replay serves."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from .rewards import horizon

if TYPE_CHECKING:
    from ..networks.network import Inputs


class Transitions(NamedTuple):
    """N decisions, each with where it had led up to `n_step` steps later."""

    inputs: Inputs
    masks: Tensor | None
    choices: Tensor
    rewards: Tensor  # [N], discounted and summed on the way
    costs: Tensor  # [N], likewise
    discounts: Tensor  # [N], for the value of where it led; 0 if that has no future
    next_inputs: Inputs
    next_masks: Tensor | None
    weights: Tensor  # [N], of each row's loss: its importance weight, or 0 for padding

    def mean(self, losses: Tensor) -> Tensor:
        return (self.weights * losses).mean()

    def absorbed(self, gamma: float) -> Transitions:
        """With each ending's reward paid for a whole `horizon`."""
        forever = horizon(gamma) * self.rewards
        return self._replace(rewards=forever.where(self.discounts == 0, self.rewards))


class Window(NamedTuple):
    """How a memory reads S sequences. Their rows come a step at a time, with the burn-in first."""

    real: Tensor  # [burn_in, S, 1], false where a sequence has yet to begin
    picks: Tensor  # [N], the rows after the burn-in whose outputs are wanted
