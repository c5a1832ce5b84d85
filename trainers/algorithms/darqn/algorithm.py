"""The deep attention recurrent Q-network (Sorokin et al. 2015, arXiv 1512.01693).

This is the paper's soft attention. Its hard attention samples one place, and is not here.
"""

from dataclasses import dataclass, replace
from typing import Literal, cast

import torch
from torch import Tensor

from ...batches import Inputs
from ...contract import Spec, UserError
from ...policies.q_policy import QPolicy
from ...setting_fields import fixed
from ...settings import ValueBased
from ...settings.networks import VisualEncoder
from ..dqn import DQN, DoubleDQN
from .network import AttentiveRecurrent


class AttentiveQPolicy(QPolicy):
    has_attention = True

    @staticmethod
    def make_network(
        spec: Spec, settings: ValueBased, hidden: tuple[int, ...], generator: torch.Generator
    ) -> AttentiveRecurrent:
        return AttentiveRecurrent(spec, replace(settings, hidden=hidden), hidden[-1], generator)

    def attention(self, inputs: Inputs) -> Tensor:
        return cast(AttentiveRecurrent, self.network).attention(inputs)


class DARQN(DQN):
    """Recurrent DQN with soft attention over its images (Sorokin et al. 2015)."""

    @dataclass(frozen=True)
    class Settings(DoubleDQN.Settings):
        rnn: bool = True
        cell: Literal["gru", "lstm"] = "lstm"
        sequence_length: int = 4  # the paper's
        burn_in: int = 4
        cell_bypass: bool = fixed(False)
        network: str | None = fixed(None)
        encoder: str | None = fixed(None)
        visual_encoder: VisualEncoder | None = fixed(None)

        def __post_init__(self) -> None:
            if not self.rnn:
                raise UserError(
                    "darqn's memory steers its attention. Leave rnn on, or use -a ddqn."
                )

    Policy = AttentiveQPolicy
    observations = "must include an image"
