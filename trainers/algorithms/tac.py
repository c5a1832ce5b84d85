"""Tsallis actor-critic (Lee et al. 2019, arXiv 1902.00137)."""

from dataclasses import dataclass

from torch import Tensor

from ..policies.actor_critic import SampledAction
from ..setting_fields import setting
from .sac import SAC

_LARGEST_POWER = 10.0  # a density has no bound


class TAC(SAC):
    """Soft actor-critic with Tsallis entropy (Lee et al. 2019)."""

    @dataclass(frozen=True)
    class Settings(SAC.Settings):
        entropic_index: float = setting(1.5, "At 1, the entropy is Shannon's", 0.1, 10)

    settings: Settings

    def bonus(self, draw: SampledAction) -> Tensor:
        """-ln_q pi = (1 - pi^(q - 1)) / (q - 1), with the mean over discrete choices taken."""
        q = self.settings.entropic_index
        if q == 1:
            return draw.entropy()
        power = (q - 1) * draw.log_density + (q * draw.log_probs).logsumexp(2).sum(1)
        return -power.clamp_max(_LARGEST_POWER).expm1() / (q - 1)
