"""Advantage actor-critic: the synchronous form of Mnih et al. 2016 (arXiv 1602.01783).

It uses Adam and standardized advantages, where the paper has RMSProp and raw ones.
"""

from dataclasses import dataclass

from ..settings import with_default
from .vpg import VPG


class A2C(VPG):
    """VPG's one step, taken every few decisions, on n-step returns and with an entropy bonus."""

    @dataclass(frozen=True)
    class Settings(VPG.Settings):
        rollout: int = with_default(VPG.Settings, "rollout", 5)  # the paper's t_max
        gae_lambda: float = with_default(VPG.Settings, "gae_lambda", 1.0)
        entropy: float = with_default(VPG.Settings, "entropy", 0.01)
        lr: float = with_default(VPG.Settings, "lr", 7e-4)
        # The critic, too, takes one step on the whole rollout.
        epochs: int = with_default(VPG.Settings, "epochs", 1)
        batch_size: int = with_default(VPG.Settings, "batch_size", 2**16)
