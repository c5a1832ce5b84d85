"""Acting on every tick, where a call into torch costs more than the sums it does."""

from collections.abc import Mapping

import numpy as np
import torch

from .distributions import FORBIDDEN
from .policy import INPUT_LIMIT, Policy


class Actor:
    """Computes `Policy.forward` on numpy arrays. Make a new one when the policy has changed.

    Only a policy that senses more than numbers runs in torch, and on its own device.
    """

    def __init__(self, policy: Policy, random: np.random.Generator | None = None) -> None:
        """Without `random`, it always makes the likeliest choice."""
        self._policy, self._random = policy, random
        layout = policy.layout
        self._continuous, self._branches = layout.continuous, layout.branches
        self._only_numbers = all(
            it.is_flat and not it.categories for it in layout.observations.values()
        )
        self._standardize = bool(policy.normalizer.count)
        self._mean, self._spread = (it.cpu().numpy() for it in policy.normalizer.moments())
        weights = [it.detach().cpu().numpy().T.copy() for it in policy.network.mlp.parameters()]
        self._layers = list(zip(weights[::2], weights[1::2], strict=True))
        self._std = policy.log_std.detach().exp().cpu().numpy()
        self._range = [bound.numpy() for bound in policy.action_range()]

    def __call__(
        self, observations: Mapping[str, np.ndarray], masks: np.ndarray | None, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choices and actions for the rows from `first` on."""
        sensors = [values[first:] for values in observations.values()]
        masks = None if masks is None else masks[first:]
        noise = self._noise(len(sensors[0]))
        if self._only_numbers:
            choices = self._sample(self._outputs(sensors), masks, noise)
        else:
            choices = self._choose_in_torch(sensors, masks, noise)
        middle, reach, low, high = self._range
        return choices, np.minimum(np.maximum(middle + reach * choices, low), high)

    def _noise(self, rows: int) -> np.ndarray:
        if self._random is None:
            return np.zeros((rows, self._policy.outputs), np.float32)
        normal = self._random.standard_normal((rows, self._continuous), np.float32)
        if not self._branches:
            return normal
        gumbel = self._random.gumbel(size=(rows, sum(self._branches)))
        return np.concatenate([normal, gumbel], axis=1, dtype=np.float32)

    @torch.no_grad()
    def _choose_in_torch(
        self, sensors: list[np.ndarray], masks: np.ndarray | None, noise: np.ndarray
    ) -> np.ndarray:
        policy = self._policy

        def placed(values: np.ndarray) -> torch.Tensor:
            return torch.tensor(values).to(policy.device)

        observations = dict(zip(policy.layout.observations, map(placed, sensors), strict=True))
        allowed = None if masks is None else placed(masks)
        distribution = policy.distribution(policy.inputs(observations), allowed)
        return distribution.sample(placed(noise)).cpu().numpy()

    def _outputs(self, sensors: list[np.ndarray]) -> np.ndarray:
        x = sensors[0]
        if len(sensors) > 1 or x.ndim != 2:
            x = np.concatenate([values.reshape(len(x), -1) for values in sensors], axis=1)
        if self._standardize:
            x = np.minimum(np.maximum((x - self._mean) / self._spread, -INPUT_LIMIT), INPUT_LIMIT)
        for weight, bias in self._layers[:-1]:
            x = np.tanh(x.dot(weight) + bias)
        weight, bias = self._layers[-1]
        return np.asarray(x.dot(weight) + bias)

    def _sample(
        self, outputs: np.ndarray, masks: np.ndarray | None, noise: np.ndarray
    ) -> np.ndarray:
        if not self._branches:
            return np.asarray(outputs + self._std * noise)
        n = self._continuous
        choices = np.empty((len(outputs), n + len(self._branches)), np.float32)
        choices[:, :n] = outputs[:, :n] + self._std * noise[:, :n]
        scores = outputs[:, n:] + noise[:, n:]
        if masks is not None:
            scores[~masks] = FORBIDDEN
        for column, size in enumerate(self._branches, n):
            choices[:, column], scores = scores[:, :size].argmax(1), scores[:, size:]
        return choices
