"""TD7's settings, which its networks and its buffer read too."""

from dataclasses import dataclass

from ...setting_fields import TINY, fixed, setting, structural
from ...settings import NoCloning, OneDiscount
from ...settings.networks import Activation
from ..td3 import TD3


@dataclass(frozen=True)
class TD7Settings(OneDiscount, NoCloning, TD3.Settings):
    activation: Activation | None = None
    lr: float = 3e-4
    anneal: bool = False
    prioritized: bool = True
    priority_power: float = 0.4
    embedding_size: int = structural(256, "Size of the state and action embeddings", 1, 2**14)
    target_period: int = setting(250, "Updates between target network updates", 1)
    huber: float = setting(0.01, "Threshold of the Huber loss, and of priorities", TINY)
    assessment_start: float = setting(0.75, "Progress at which policy assessments begin", 0, 1)
    assessment_episodes: int = setting(20, "Episodes in which a policy is assessed", 1)
    tau: float = fixed(1.0)
    priority_correction: float = fixed(0.0)
    critic_warmup: int = fixed(0)
    rnn: bool = fixed(False)
    network: str | None = fixed(None)
    encoder: str | None = fixed(None)
