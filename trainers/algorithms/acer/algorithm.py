"""Actor-critic with experience replay (Wang et al. 2017, arXiv 1611.01224).

Discrete actions take the paper's form for continuous ones, in which one sample estimates the bias
correction. Every update is from replay.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.autograd import grad

from ...batches import Transitions
from ...experience.replay import ReplayBuffer
from ...optim.adam import CRITIC_METRICS
from ...policies.actor_critic import Action
from ...setting_fields import TINY, fixed, setting
from ...settings import ActorCritic, OneDiscount
from ...settings.networks import Activation
from ..base import Adam, Algorithm, Metrics, Spec, TargetNetwork, compilable, state_keys
from .critic import DuelingCritic, retrace
from .policy import RememberedPolicy

_SAMPLES = 5  # of continuous actions, for the critic's mean advantage


def correction_weights(ratios: Tensor, limit: float) -> Tensor:
    """[1 - c / rho]+, which makes up for the truncation of rho at c (eq. 9)."""
    return (1 - limit / ratios).relu()


def projected(gradient: Tensor, of_kl: Tensor, bound: float, scales: Tensor) -> Tensor:
    """For each row, the nearest z to the gradient with z . `of_kl` at most `bound` (eq. 12).

    Both gradients are by a network's outputs. Times `scales`, they are by the policy's statistics.
    """
    g, k = scales * gradient, scales * of_kl
    excess = ((k * g).sum(1) - bound).relu() / (k.square().sum(1) + 1e-12)
    return gradient - excess[:, None] * of_kl


class ACER(Algorithm):
    """Actor-critic from replay, with Retrace and a trust region (Wang et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(OneDiscount, ActorCritic):
        hidden: tuple[int, ...] = (64, 64)
        activation: Activation | None = "normalized_relu"
        buffer_size: int | None = 50_000
        updates_per_frame: float = 0.05
        rollout: int = 4
        sequence_length: int = setting(16, "Consecutive steps that are replayed together", 1, 2**10)
        anneal: bool = True
        max_grad_norm: float | None = 10.0
        tau: float = setting(0.01, "Polyak averaging rate of the average policy", 0, 1)
        ratio_clip: float = setting(5.0, "Upper bound on the importance ratio pi / mu", TINY)
        trust_bound: float = setting(1.0, "How fast a step may leave the average policy (delta)")
        entropy: float = setting(0.002, "Weight of the entropy bonus")
        n_step: int = fixed(1)

        @property
        def replays_sequences(self) -> bool:
            return True

    Policy = RememberedPolicy
    Buffer = ReplayBuffer
    STATE = state_keys("generator", "policy", "average", "critic", "optimizer", "critic_optimizer")
    policy: RememberedPolicy

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = policy = RememberedPolicy(spec, settings, generator)
        self.critic = DuelingCritic(policy, settings, generator)
        self.average = TargetNetwork(policy.network, shared=policy.network.encoders)
        self.optimizer = Adam(policy.network.without_encoders(), self.actor_loss, settings)
        self.critic_optimizer = Adam(self.critic, self.critic_loss, settings)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        (lr, critic_lr), policy, n = self.settings.rates(progress), self.policy, _SAMPLES
        shape = len(batch.rewards), policy.spec.continuous
        with torch.no_grad():
            outputs = policy.network(batch.inputs)
            sampled, _ = policy.exploratory_actions(outputs, batch.masks, outputs, self.generator)
        noise = policy.normal(n if shape[1] else 1, *shape, generator=self.generator)
        report = self.critic_optimizer.step((batch, outputs, sampled, noise), critic_lr)
        ratio = self.optimizer.step((batch, sampled, noise[0], report[1:].clone()), lr)
        self.average.update(self.settings.tau)
        metrics = self.critic_optimizer.metrics(*CRITIC_METRICS) | self.optimizer.metrics()
        return {"lr": lr, "error": report[0], "ratio": ratio, **metrics}

    @compilable
    def critic_loss(
        self, batch: Transitions, outputs: Tensor, sampled: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss, and [3, B]: the errors, and the advantages of stored and `sampled` actions."""
        policy, critic = self.policy, self.critic
        normal, log_probs = policy.distributions(outputs, batch.masks)
        own = [Action(normal.sample(each).tanh(), log_probs.exp()) for each in noise]
        states, actions = critic.encoder(batch.inputs), (batch.choices, sampled)
        advantages = critic.advantages(states, [*map(policy.stored_action, actions), *own])
        taken, other = advantages[:2] - advantages[2:].mean(0)
        values = critic.value(states)
        with torch.no_grad():
            ratios = policy.ratios(outputs, batch, batch.choices)
            traces = (ratios.log() / max(policy.spec.continuous, 1)).exp().clamp_max(1)  # 5.2
            returns = self.returns(batch, q := values + taken, traces)
            value_targets = values + ratios.clamp_max(1) * (returns - q)
            # The policy of continuous actions learns from returns with no truncation.
            for_actor = self.returns(batch, q, 0 * q + 1) if policy.spec.continuous else returns
            report = torch.stack([(returns - q).abs(), for_actor - values, other])
        losses = (values + taken - returns).square() + (values - value_targets).square()
        return batch.mean(losses), report

    def returns(self, batch: Transitions, q: Tensor, traces: Tensor) -> Tensor:
        """Retrace's, [B]."""
        next_values = self.critic.value(self.critic.encoder(batch.next_inputs))
        one_step = batch.rewards + batch.discounts * next_values
        columns = one_step, q, traces * (batch.weights > 0), batch.discounts
        return retrace(*(x.view(self.settings.sequence_length, -1) for x in columns)).flatten()

    @compilable
    def actor_loss(
        self, batch: Transitions, sampled: Tensor, noise: Tensor, advantages: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Its gradient is that of eq. 9, projected into the trust region. Also the mean ratio."""
        policy, settings, masks = self.policy, self.settings, batch.masks
        network_outputs = policy.network(batch.inputs)
        outputs = network_outputs.detach().requires_grad_()
        with torch.no_grad():
            taken, other = advantages
            ratios = policy.ratios(outputs, batch, batch.choices)
            taken = taken * ratios.clamp_max(settings.ratio_clip)
            other = other * correction_weights(
                policy.ratios(outputs, batch, sampled), settings.ratio_clip
            )
            average = self.average.module(batch.inputs)
        objective = taken * policy.log_prob(outputs, masks, batch.choices)
        objective = objective + other * policy.log_prob(outputs, masks, sampled)
        objective = objective + settings.entropy * policy.entropy(outputs, masks, noise)
        [gradient] = grad(objective.sum(), outputs)
        [of_kl] = grad(policy.kl(average, outputs, masks).sum(), outputs)
        scales = policy.statistic_scales(outputs.detach(), masks)
        step = projected(gradient, of_kl, settings.trust_bound, scales)
        surrogate = (step * network_outputs).sum(1)
        loss = -batch.mean(objective.detach() + surrogate - surrogate.detach())
        return loss, batch.mean(ratios.clamp_max(settings.ratio_clip))
