"""Advantage actor-critic: the synchronous form of Mnih et al. 2016 (arXiv 1602.01783).

It uses Adam and standardized advantages, where the paper has RMSProp and raw ones.
"""

from dataclasses import dataclass

from .vpg import VPG


class A2C(VPG):
    """Synchronous advantage actor-critic with n-step returns (Mnih et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(VPG.Settings):
        rollout: int = 5  # the paper's t_max
        gae_lambda: float = 1.0
        entropy: float = 0.01
        lr: float = 7e-4
        # The critic, too, takes one step on the whole rollout.
        epochs: int = 1
        batch_size: int = 2**16
