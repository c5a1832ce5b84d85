"""The critic of a policy made of options."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..experience.returns import discounted_sums
from ..policies.options import OptionPolicy, OptionValues, WithOptions
from .value import Regression, explained_variance


class Appraisal(NamedTuple):
    """Of N decisions. Advantages share one unit, the spread of the actions'."""

    running: Tensor  # [N, options], one-hot: the option that made the decision
    actions: Tensor  # [N], the advantage of its action
    options: Tensor  # [N, options], Q(s, o) - V(s)
    staying: Tensor  # [N, 1], that of the held option, plus the margin


class OptionCritic(Regression):
    """Fits Q(s, o). It takes its turn before the policy, and not beside it."""

    network: OptionValues

    def __init__(
        self, policy: OptionPolicy, settings: WithOptions, generator: torch.Generator
    ) -> None:
        super().__init__(OptionValues(policy.spec, settings, generator), settings, generator)
        self._policy = policy
        policy.follow(self.network)

    def learn(
        self, rollout: Rollout, progress: float, cost: float, margin: float
    ) -> tuple[Appraisal, dict[str, float]]:
        """Appraise the rollout, and then fit its returns. Also gives what to log.

        A step is bootstrapped from the value on arrival, U = (1 - beta) Q + beta (V - cost)
        (Bacon et al. 2017, eq. 3), and GAE sums the errors.
        """
        settings, rows = self.settings, len(rollout.rewards)
        if self.network.normalizer and not self.network.normalizer.count:
            self.network.observe(rollout.inputs)
        both = zip(self._look(rollout.inputs), self._look(rollout.last_inputs), strict=True)
        held, ending, each, state = map(torch.cat, both)
        kept = (held * each).sum(1, keepdim=True)
        arrival = (kept + ending * (state - cost - kept)).squeeze(1)
        running = held[rollout.next]  # what an agent left with, it next arrives with
        values = (running * each[:rows]).sum(1)
        future = arrival[rollout.next].masked_fill(rollout.terminal, 0)
        td_errors = rollout.rewards + settings.gamma * future - values
        advantages = discounted_sums(td_errors, rollout.next, settings.gamma * settings.gae_lambda)
        returns, unit = values + advantages, advantages.std(correction=0) + 1e-8

        lr = settings.critic_rate(progress)
        loss = self._fit((*rollout.inputs, running), values[:, None], returns[:, None], 0, lr)
        self._policy.follow(self.network)
        metrics = {
            "explained_variance": explained_variance(returns, advantages),
            "value_loss": loss,
            "option_length": rows / max(float(ending[:rows].sum()), 1),  # decisions for each start
        }
        metrics |= {f"option_share_{n}": it for n, it in enumerate(running.mean(0).tolist())}
        raw = advantages - advantages.mean(), (each - state)[:rows], (kept - state + margin)[:rows]
        return Appraisal(running, *(it / unit for it in raw)), metrics

    @torch.no_grad()
    def _look(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The held option, its chance of ending, Q(s, o) and V(s)."""
        policy = self._policy
        outputs, each = policy.network(inputs), self.returns.restore(self.network.each(inputs))
        state = (policy.over_options(inputs, outputs).log_probs.exp() * each).sum(1, keepdim=True)
        return policy.held(inputs), policy.ending(inputs, outputs), each, state
