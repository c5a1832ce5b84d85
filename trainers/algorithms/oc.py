"""The option-critic (Bacon et al. 2017, arXiv 1609.05140), and AOC (Harb et al., 1709.04571).

Unlike the papers', these and their relatives use Adam, standardized advantages and a separate
critic, with returns by GAE from the value on arrival. Options share their hidden layers, and their
std unless it is state-dependent. OC has no replay or target network, and values a state by the
epsilon-greedy mean over options instead of the maximum.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..critics.option_value import OptionAdvantages, OptionCritic, PrivilegedOptionCritic
from ..experience.rollout import RolloutBuffer
from ..networks.distributions.base import Distribution
from ..networks.distributions.discrete import Categorical
from ..optim.adam import as_floats
from ..policies.options import OptionPolicy, OptionValues, policy_values
from ..setting_fields import fixed, setting
from ..settings import SIGNALS, OptionSettings
from .base import Adam, Algorithm, Spec, compilable, state_keys


class EpsilonGreedyOptionPolicy(OptionPolicy):
    """Starts the option with the highest value, or in training sometimes a random one."""

    READS_VALUES = True

    def __init__(self, spec: Spec, settings: "OC.Settings", generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self._epsilon = settings.option_epsilon
        self.values = policy_values(spec, settings, generator).requires_grad_(False)

    def update_values(self, values: OptionValues) -> None:
        self.values.load_state_dict(values.state_dict())

    def over_options(self, inputs: Inputs, outputs: Tensor) -> Categorical:
        best = self.one_hot(self.values(inputs).argmax(1, keepdim=True).float())
        return Categorical(((1 - self._epsilon) * best + self._epsilon / self.count + 1e-30).log())


class OC(Algorithm):
    """Option-critic, which learns option policies and their terminations (Bacon et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(OptionSettings):
        rollout: int = 16
        gae_lambda: float = 0.0
        lr: float = 2e-3
        epochs: int = 2
        normalize_rewards: bool = True
        entropy: float = setting(0.01, "Weight of the entropy bonus")
        option_epsilon: float = setting(0.2, "Probability of starting a random option", 0, 0.999)
        margin: float = setting(0.002, "Margin added to the advantage of continuing an option")
        deliberation_cost: float = fixed(0.0)

        def constant_settings(self) -> set[str]:
            return {*super().constant_settings(), "option_epsilon"}

        def in_reward_units(self) -> set[str]:
            return {"margin", "deliberation_cost", "reward_bonus", *SIGNALS.values()}

    Policy: ClassVar[type[OptionPolicy]] = EpsilonGreedyOptionPolicy
    Buffer = RolloutBuffer
    allows_lag = False  # its options and terminations have no importance weights
    STATE = state_keys("generator", "policy", "critic", "optimizer")
    policy: OptionPolicy

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = self.Policy(spec, settings, generator)
        critic = (
            PrivilegedOptionCritic
            if self.policy.view and self.policy.READS_VALUES
            else OptionCritic
        )
        self.critic = critic(self.policy, settings, generator)
        self.optimizer = Adam(self.policy, self.loss, settings)

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings = self.settings
        lr, cost = settings.lr * settings.annealing(progress), settings.deliberation_cost
        advantages, metrics = self.critic.learn(rollout, progress, cost, settings.margin + cost)
        old = self.distribution(rollout, advantages.option)
        columns = rollout.inputs, rollout.masks, rollout.choices, old.log_prob(rollout.choices)
        losses = self.update_policy(rollout, (*columns, *advantages), lr)
        return {"lr": lr, "entropy": old.entropy().mean().item(), **metrics, **as_floats(losses)}

    @torch.no_grad()
    def distribution(self, rollout: Rollout, option: Tensor) -> Distribution:
        outputs = self.policy.network(rollout.inputs)
        return self.policy.intra_option(outputs, option, rollout.masks).detach()

    def update_policy(
        self, rollout: Rollout, columns: tuple[Any, ...], lr: float
    ) -> dict[str, Tensor]:
        """`columns` are the arguments of `loss`. Returns metrics."""
        self.optimizer.step(columns, lr)
        return self.optimizer.metrics()

    @compilable
    def loss(
        self,
        inputs: Inputs,
        masks: Tensor | None,
        choices: Tensor,
        old_log_probs: Tensor,
        *columns: Tensor,
    ) -> Tensor:
        policy, advantages = self.policy, OptionAdvantages(*columns)
        outputs = policy.network(inputs)
        distribution = policy.intra_option(outputs, advantages.option, masks)
        log_ratio = distribution.log_prob(choices) - old_log_probs
        objective = self.action_term(log_ratio, advantages.of_action)
        objective = objective + self.settings.entropy * distribution.entropy()
        return -(objective + self.option_term(inputs, outputs, advantages)).mean()

    def action_term(self, log_ratio: Tensor, advantages: Tensor) -> Tensor:
        """[B], whose gradient is the intra-option policy gradient, A grad log pi (theorem 1)."""
        return log_ratio * advantages

    def option_term(self, inputs: Inputs, outputs: Tensor, advantages: OptionAdvantages) -> Tensor:
        """[B], whose gradient is the termination gradient, -A(s, o) grad beta (theorem 2)."""
        return -(self.policy.termination(inputs, outputs) * advantages.of_continuing).squeeze(1)


class AOC(OC):
    """Option-critic with n-step returns and a deliberation cost (Harb et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(OC.Settings):
        rollout: int = 8
        gae_lambda: float = 1.0
        deliberation_cost: float = setting(0.002, "Cost of terminating an option")
        margin: float = fixed(0.0)
