"""The proximal policy option-critic (Klissarov et al. 2017, arXiv 1712.00004).

The gradient of the policy over options is summed over all of them, where the paper samples one.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from ..batches import Inputs, Rollout
from ..critics.option_value import OptionAdvantages
from ..networks.distributions.discrete import Categorical
from ..policies.options import OptionPolicy
from ..setting_fields import TINY, fixed, setting
from .oc import AOC
from .ppo import clip_metrics, clipped_surrogate


class SoftmaxOptionPolicy(OptionPolicy):
    """Its policy over options is learned."""

    SCORES = 1

    def over_options(self, inputs: Inputs, outputs: Tensor) -> Categorical:
        return Categorical(self.split_outputs(outputs)[2])


class PPOC(AOC):
    """Option-critic with PPO updates and a learned policy over options (Klissarov et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(AOC.Settings):
        rollout: int = 128
        gae_lambda: float = 0.95
        lr: float = 3e-4
        epochs: int = 10
        entropy: float = 0.0
        clip: float = setting(0.2, "PPO's clip range", TINY, 1000)
        option_entropy: float = setting(0.1, "Entropy weight of the policy over options")
        option_epsilon: float = fixed(0.0)

    Policy: ClassVar[type[OptionPolicy]] = SoftmaxOptionPolicy
    settings: Settings

    def update_policy(
        self, rollout: Rollout, columns: tuple[Any, ...], lr: float
    ) -> dict[str, Tensor]:
        for _ in range(self.settings.epochs):
            for batch in rollout.minibatches(columns, self.settings.batch_size, self.generator):
                self.optimizer.step(batch, lr)
        _, _, choices, old_log_probs, option, advantages, *_ = columns
        ratio = (self.distribution(rollout, option).log_prob(choices) - old_log_probs).exp()
        return self.optimizer.metrics() | clip_metrics(ratio, advantages, self.settings.clip)

    def action_term(self, log_ratio: Tensor, advantages: Tensor) -> Tensor:
        return clipped_surrogate(log_ratio.exp(), advantages, self.settings.clip)

    def option_term(self, inputs: Inputs, outputs: Tensor, advantages: OptionAdvantages) -> Tensor:
        termination = super().option_term(inputs, outputs, advantages)
        return termination + self.start_term(inputs, outputs, advantages)

    def start_term(self, inputs: Inputs, outputs: Tensor, advantages: OptionAdvantages) -> Tensor:
        """sum_o pi(o | s) A(s, o) plus an entropy bonus, [B], for the policy over options."""
        distribution = self.policy.over_options(inputs, outputs)
        advantage = (distribution.log_probs.exp() * advantages.of_options).sum(1)
        return advantage + self.settings.option_entropy * distribution.entropy()
