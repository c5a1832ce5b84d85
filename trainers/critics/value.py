"""The state-value critic that the on-policy algorithms share."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from threading import Semaphore
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from ..batches import Inputs, Rollout, minibatches
from ..contract import Spec
from ..experience.returns import advantages_by_head
from ..networks.network import Network
from ..networks.normalizer import ReturnNormalizer
from ..optim import Optimizer
from ..optim.adam import CRITIC_METRICS, Adam, as_floats
from ..optim.compile import compilable, rollout_pass
from ..settings import OnPolicy
from ..state_keys import state_keys
from .reward_range import RewardRange

# Set where a game needs the second core. A critic then starts once that or the policy's is free.
free_cores: ContextVar[Semaphore | None] = ContextVar("free_cores", default=None)


class ValueRegression:
    """Its network predicts normalized returns, so one learning rate suits any reward scale."""

    STATE = state_keys("network", "generator", "returns", "rewards", "optimizer")

    def __init__(self, network: Network, settings: OnPolicy, generator: torch.Generator) -> None:
        self.settings, self.network, self.generator = settings, network, generator
        self.returns = ReturnNormalizer(settings.value_heads)
        self.rewards = RewardRange()
        self.optimizer = self.make_optimizer()

    def make_optimizer(self) -> Optimizer:
        return Adam(self.network, self.loss, self.settings)

    def predict(self, inputs: Inputs, *conditions: Tensor) -> Tensor:
        """Normalized values, [B, heads]. A subclass's may depend on further columns."""
        values: Tensor = self.network(inputs)
        return values

    @compilable
    def loss(self, arguments: tuple[Any, ...], old: Tensor | None, returns: Tensor) -> Tensor:
        """`arguments` are for `predict`. The `old` values and the `returns` are normalized."""
        values, clip = self.predict(*arguments), self.settings.value_clip
        if clip and old is not None:
            clipped = old + (values - old).clamp(-clip, clip)
            loss = torch.maximum((values - returns).square(), (clipped - returns).square()).mean()
        else:
            loss = mse_loss(values, returns)
        return loss if self.settings.value_weight == 1 else self.settings.value_weight * loss

    def _fit(
        self, arguments: tuple[Any, ...], values: Tensor, returns: Tensor, epochs: int, lr: float
    ) -> dict[str, float]:
        settings = self.settings
        before = self.returns.moments()
        self.returns.update(returns)
        if settings.popart:
            self._preserve_values(*before)
        old = self.returns(values) if settings.value_clip else None
        columns = arguments, old, self.returns(returns)
        for _ in range(epochs):
            batches = minibatches(columns, settings.batch_size, self.generator)
            self.optimizer.step_on_each(batches, lr)
        self.network.update_normalizer(arguments[0])
        return as_floats(self.optimizer.metrics(*CRITIC_METRICS))

    @torch.no_grad()
    def _preserve_values(self, old_mean: Tensor, old_std: Tensor) -> None:
        """Make the last layer undo a change of statistics (van Hasselt et al. 2016, 1602.07714)."""
        (mean, std), (*_, weight, bias) = self.returns.moments(), self.network.mlp.parameters()
        weight.mul_((old_std / std)[:, None])
        bias.copy_((old_std * bias + old_mean - mean) / std)


class Critic(ValueRegression):
    """V(s), and advantages by GAE.

    Given a recurrent policy's state, the future does not depend on the past. So the critic reads
    that state, and needs no recurrence of its own.
    """

    def __init__(self, spec: Spec, settings: OnPolicy, generator: torch.Generator) -> None:
        heads, own = settings.value_heads, settings.for_critics()
        network = Network(spec, own, heads, output_gain(heads), generator, reads_memory=True)
        super().__init__(network, settings, child_generator(generator))
        self._normalized_values = rollout_pass(self.predict, settings)

    def values(self, inputs: Inputs) -> Tensor:
        """[N], of all reward signals together."""
        return self._values_by_head(inputs).sum(1)

    def learning(
        self, rollout: Rollout, progress: float, metrics: dict[str, float], epochs: int = 0
    ) -> AbstractContextManager[Tensor]:
        """Yield normalized advantages [N], and fit the returns while the block runs.

        `epochs` replaces the setting.
        """
        settings, lr = self.settings, self.settings.critic_rate(progress)
        if not self.network.has_statistics():
            self.network.update_normalizer(rollout.inputs)
        values, last_values = map(self._values_by_head, (rollout.inputs, rollout.last_inputs))
        advantages = advantages_by_head(rollout, values, last_values, settings)
        returns, epochs = values + advantages, epochs or settings.epochs
        metrics |= estimate_metrics("value", values, returns, settings)
        fit = partial(self._fit, (rollout.inputs,), values, returns, epochs, lr)
        is_signal = self.rewards.update(rollout)
        return while_fitting(fit, returns.sum(1), advantages.sum(1), is_signal, metrics)

    def _values_by_head(self, inputs: Inputs) -> Tensor:
        return self.returns.denormalize(self._normalized_values(inputs))


def output_gain(heads: int) -> float:
    """Several heads start at 0, or the noise of an unpaid one would drown a small bonus."""
    return 1.0 if heads == 1 else 0.0


def child_generator(generator: torch.Generator) -> torch.Generator:
    """A critic needs its own, because it shuffles at the same time as the policy."""
    return torch.Generator().manual_seed(int(torch.randint(2**62, (), generator=generator)))


def explained_variance(returns: Tensor, advantages: Tensor) -> float:
    return float(1 - advantages.var(correction=0) / (returns.var(correction=0) + 1e-24))


def estimate_metrics(
    name: str, estimates: Tensor, returns: Tensor, settings: OnPolicy
) -> dict[str, float]:
    """Each head's mean, and the mean squared error over all heads, of estimates [N, heads]."""
    columns = [f"{name}_mean", *(f"{head.signal}_{name}_mean" for head in settings.signal_heads())]
    error = (returns - estimates).double().square().mean().item()
    return dict(zip(columns, estimates.mean(0).tolist(), strict=True)) | {f"{name}_error": error}


@contextmanager
def while_fitting(
    fit: Callable[[], dict[str, float]],
    returns: Tensor,
    advantages: Tensor,
    is_signal: bool,
    metrics: dict[str, float],
) -> Iterator[Tensor]:
    """Yield the advantages normalized, or 0 for noise. Meanwhile call `fit`, for its metrics.

    A critic shares no weights with the policy, so the two learn on separate cores.
    """
    metrics["explained_variance"] = explained_variance(returns, advantages)
    threads = torch.get_num_threads()  # a new thread does not inherit this
    cores = free_cores.get() or Semaphore()

    def fit_on_a_free_core() -> dict[str, float]:
        cores.acquire()
        return fit()

    with ThreadPoolExecutor(1, "critic", torch.set_num_threads, (threads,)) as other_core:
        # On a GPU they take turns, since capturing a graph needs the device to itself.
        fitted = other_core.submit(fit_on_a_free_core).result if advantages.is_cpu else fit
        try:
            yield (
                is_signal
                * (advantages - advantages.mean())
                / (advantages.std(correction=0) + 1e-12)
            )
        finally:
            cores.release()
        metrics |= fitted()
