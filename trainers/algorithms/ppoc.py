"""The proximal policy option-critic (Klissarov et al. 2017, arXiv 1712.00004).

The gradient of the policy over options is summed over all of them, where the paper samples one.
"""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from ..batches import Inputs, Rollout
from ..critics.option_value import Appraisal
from ..networks.distributions.discrete import Categorical
from ..policies.options import OptionPolicy
from ..settings import OnPolicy, setting, with_default
from .oc import AOC
from .ppo import PPO, clipped_surrogate


class Softmax(OptionPolicy):
    """Its policy over options is learned."""

    scores: ClassVar = 1

    def over_options(self, inputs: Inputs, outputs: Tensor) -> Categorical:
        return Categorical(self.parts(outputs)[2])


class PPOC(AOC):
    """AOC with PPO's epochs and clip for each option, and a learned policy over options."""

    @dataclass(frozen=True)
    class Settings(AOC.Settings):
        rollout: int = with_default(OnPolicy, "rollout", 128)
        gae_lambda: float = with_default(OnPolicy, "gae_lambda", 0.95)
        lr: float = with_default(OnPolicy, "lr", 3e-4)
        epochs: int = with_default(OnPolicy, "epochs", 10)
        entropy: float = with_default(PPO.Settings, "entropy", 0.0)
        clip: float = with_default(PPO.Settings, "clip", 0.2)
        option_entropy: float = setting(0.1, "Weight of the entropy of the policy over options")

        option_epsilon: ClassVar = 0.0  # type: ignore[misc]

    Policy: ClassVar[type[OptionPolicy]] = Softmax
    settings: Settings

    def improve(self, rollout: Rollout, log_probs: Tensor, appraisal: Appraisal, lr: float) -> None:
        columns = rollout.inputs, rollout.masks, rollout.choices, log_probs, *appraisal
        for _ in range(self.settings.epochs):
            for batch in rollout.minibatches(columns, self.settings.batch_size, self.generator):
                self.optimizer.step(batch, lr)

    def acting(self, log_ratio: Tensor, advantages: Tensor) -> Tensor:
        return clipped_surrogate(log_ratio.exp(), advantages, self.settings.clip)

    def switching(self, inputs: Inputs, outputs: Tensor, appraisal: Appraisal) -> Tensor:
        ending = super().switching(inputs, outputs, appraisal)
        return ending + self.starting(inputs, outputs, appraisal)

    def starting(self, inputs: Inputs, outputs: Tensor, appraisal: Appraisal) -> Tensor:
        """[B], whose gradient is that of the policy over options."""
        starts = self.policy.over_options(inputs, outputs)
        gain = (starts.log_probs.exp() * appraisal.options).sum(1)
        return gain + self.settings.option_entropy * starts.entropy()
