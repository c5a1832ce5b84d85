"""The critic of the option-critic algorithms."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..experience.returns import discounted_sums
from ..policies.options import OptionPolicy, OptionValues, policy_values
from ..settings import OptionSettings
from ..state_keys import state_keys
from .value import ValueRegression, explained_variance


class OptionAdvantages(NamedTuple):
    """Of N decisions. All are divided by the standard deviation of the actions' advantages."""

    option: Tensor  # [N, options], one-hot: the option that made the decision
    of_action: Tensor  # [N]
    of_options: Tensor  # [N, options], Q(s, o) - V(s)
    of_continuing: Tensor  # [N, 1], that of the option that the agent arrived with, plus the margin


class _OptionRegression(ValueRegression):
    network: OptionValues

    def predict(self, inputs: Inputs, *conditions: Tensor) -> Tensor:
        [option] = conditions
        return torch.sum(self.network(inputs) * option, 1, keepdim=True)


class OptionCritic(_OptionRegression):
    """Fits Q(s, o). It learns before the policy does, and not at the same time."""

    def __init__(
        self, policy: OptionPolicy, settings: OptionSettings, generator: torch.Generator
    ) -> None:
        network = OptionValues(policy.spec, settings.for_critics(), generator)
        super().__init__(network, settings, generator)
        self._policy = policy
        policy.update_values(self._values_for_policy())

    def learn(
        self, rollout: Rollout, progress: float, cost: float, margin: float
    ) -> tuple[OptionAdvantages, dict[str, float]]:
        """Estimate the rollout's advantages, and then fit its returns. Also gives metrics.

        A step is bootstrapped from the value upon arrival, U = (1 - beta) Q + beta (V - cost)
        (Bacon et al. 2017, eq. 3), and GAE sums the errors.
        """
        settings, rows = self.settings, len(rollout.rewards)
        if not self.network.has_statistics():
            self.network.update_normalizer(rollout.inputs)
        both = zip(self._evaluate(rollout.inputs), self._evaluate(rollout.last_inputs), strict=True)
        active, beta, q, v = map(torch.cat, both)
        q_active = (active * q).sum(1, keepdim=True)
        upon_arrival = (q_active + beta * (v - cost - q_active)).squeeze(1)
        option = active[rollout.next]  # what an agent left with, it next arrives with
        values = (option * q[:rows]).sum(1)
        future = upon_arrival[rollout.next].masked_fill(rollout.terminal, 0)
        td_errors = rollout.rewards + settings.gamma * future - values
        advantages = discounted_sums(
            td_errors, rollout.next_in_horizon, settings.gamma * settings.gae_lambda
        )
        returns, std = values + advantages, advantages.std(correction=0) + 1e-8
        lr, arguments = settings.critic_rate(progress), (rollout.inputs, option)
        fitted = self._fit(arguments, values[:, None], returns[:, None], settings.epochs, lr)
        self._policy.update_values(self._values_for_policy())
        metrics = {
            "explained_variance": explained_variance(returns, advantages),
            **fitted,
            "option_length": rows / max(float(beta[:rows].sum()), 1),
        }
        metrics |= {f"option_share_{n}": share for n, share in enumerate(option.mean(0).tolist())}
        raw = advantages - advantages.mean(), (q - v)[:rows], (q_active - v + margin)[:rows]
        is_signal = self.rewards.update(rollout)
        return OptionAdvantages(option, *(is_signal * column / std for column in raw)), metrics

    def _values_for_policy(self) -> OptionValues:
        return self.network

    @torch.no_grad()
    def _evaluate(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The active option, its termination probability, Q(s, o) and V(s)."""
        policy = self._policy
        outputs, q = policy.network(inputs), self.returns.denormalize(self.network(inputs))
        v = (policy.over_options(inputs, outputs).log_probs.exp() * q).sum(1, keepdim=True)
        return policy.active_option(inputs), policy.termination(inputs, outputs), q, v


class PrivilegedOptionCritic(OptionCritic):
    """For a policy that picks options by their values, and may not read all that the critic does.

    A second network fits the same returns from the policy's observations, and the policy gets that.
    """

    STATE = state_keys("for_policy")

    def __init__(
        self, policy: OptionPolicy, settings: OptionSettings, generator: torch.Generator
    ) -> None:
        network = policy_values(policy.spec, settings, generator)
        self.for_policy = _OptionRegression(network, settings, generator)
        super().__init__(policy, settings, generator)

    def _fit(
        self, arguments: tuple[Any, ...], values: Tensor, returns: Tensor, epochs: int, lr: float
    ) -> dict[str, float]:
        if not self.for_policy.network.has_statistics():
            self.for_policy.network.update_normalizer(arguments[0])
        self.for_policy._fit(arguments, values, returns, epochs, lr)
        return super()._fit(arguments, values, returns, epochs, lr)

    def _values_for_policy(self) -> OptionValues:
        return self.for_policy.network
