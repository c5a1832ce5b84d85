"""Tsallis actor-critic (Lee et al. 2019, arXiv 1902.00137)."""

from dataclasses import dataclass

from torch import Tensor

from ..policies.actor_critic import SampledAction
from ..setting_fields import setting
from .sac import SAC

_MAX_EXPONENT = 10.0  # since a density is unbounded


class TAC(SAC):
    """Soft actor-critic with Tsallis entropy (Lee et al. 2019)."""

    @dataclass(frozen=True)
    class Settings(SAC.Settings):
        entropic_index: float = setting(1.5, "Tsallis index q; 1 gives Shannon entropy", 0.1, 10)

    settings: Settings

    def entropy_bonus(self, sample: SampledAction) -> Tensor:
        """-ln_q pi = (1 - pi^(q - 1)) / (q - 1), [B], in expectation over discrete choices."""
        q = self.settings.entropic_index
        if q == 1:
            return sample.entropy()
        exponent = (q - 1) * sample.log_density + (q * sample.log_probs).logsumexp(2).sum(1)
        return -exponent.clamp_max(_MAX_EXPONENT).expm1() / (q - 1)
