"""K-FAC (Martens and Grosse 2015, arXiv 1503.05671), in a trust region (Ba et al. 2017).

A layer's block of the Fisher matrix is taken to be A x G, a Kronecker product. A is the second
moment of the layer's inputs, and G that of the gradients of log-probabilities by its outputs.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import grad
from torch.nn.functional import pad, unfold

from ..networks.custom import custom_modules, training_mode
from ..setting_fields import TINY, setting
from ..state_keys import state_keys
from . import Optimizer
from .flat_params import UNUSED_ARE_ZERO, FlatParams, flatten

_MAX_WIDTH = 1025  # of a factor. Inverting one takes its width cubed.
_DECAY = 0.95  # of the running moments
Calls = dict[str, list[tuple[Tensor, Tensor]]]  # each layer's inputs and outputs


@dataclass(frozen=True)
class KFACSettings:
    max_kl: float = setting(0.002, "Size of the trust region, as a step's mean KL", TINY)
    damping: float = setting(0.01, "Damping added to the Fisher matrix's diagonal", TINY)
    inverse_period: int = setting(10, "Steps between inversions of the Kronecker factors", 1)


class KFAC(Optimizer):
    """Its `loss` returns the loss, and the log-probabilities [B] of the model's own samples.

    Weights outside of linear and convolutional layers, or in very wide ones, get a diagonal.
    Its steps draw random numbers, and so are not compiled.
    """

    STATE = state_keys("steps", "moments", "inverses", "diagonal")

    def __init__(
        self, module: nn.Module, loss: Callable[..., tuple[Tensor, Tensor]], settings: KFACSettings
    ) -> None:
        self._params, self._loss, self._settings = FlatParams(module), loss, settings
        self._custom_modules = custom_modules(module)
        self._layers = {name: each for name, each in module.named_modules() if _has_factors(each)}
        self.steps = 0
        self._widths = [width for layer in self._layers.values() for width in _widths(layer)]
        self.moments = torch.zeros(sum(width**2 for width in self._widths))
        self.inverses = torch.zeros_like(self.moments)
        self.diagonal = torch.zeros_like(self._params.vector)
        self._last_loss, self._last_norm = torch.zeros(2)

    def step(self, batch: tuple[Any, ...], lr: float) -> Tensor:
        """The natural gradient times `lr`, or times less if its KL would exceed `max_kl`."""
        settings = self._settings
        with training_mode(self._custom_modules), self._recording() as calls:
            loss, log_probs = self._loss(*batch)
        gradient = self._params.gradient(loss, retain_graph=True)
        self._update_moments(calls, log_probs)
        if self.steps % settings.inverse_period == 0:
            self._invert()
        self.steps += 1
        direction = self._preconditioned(gradient)
        size = (2 * settings.max_kl / (direction @ gradient).clamp_min(1e-30)).sqrt().clamp_max(lr)
        self._params.vector -= size * direction
        self._last_loss, self._last_norm = loss.detach(), gradient.norm()
        return Tensor.detach(loss)

    def metrics(self, loss: str = "policy_loss", norm: str = "grad_norm") -> dict[str, Tensor]:
        return {loss: self._last_loss, norm: self._last_norm}

    def _factors(self, flat: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        """Each layer's A and G, as views of the `moments` or the `inverses`."""
        parts = zip(flat.split([width**2 for width in self._widths]), self._widths, strict=True)
        matrices = (part.view(width, width) for part, width in parts)
        return {name: (next(matrices), next(matrices)) for name in self._layers}

    @contextmanager
    def _recording(self) -> Iterator[Calls]:
        calls: Calls = {}
        with ExitStack() as hooks:
            for name, layer in self._layers.items():

                def record(_: Any, inputs: Any, output: Tensor, name: str = name) -> Tensor:
                    if output.requires_grad:
                        calls.setdefault(name, []).append((inputs[0].detach(), output))
                    return output.clone()  # which an activation may change in place

                hooks.enter_context(layer.register_forward_hook(record))
            yield calls

    def _update_moments(self, calls: Calls, log_probs: Tensor) -> None:
        """A layer's uses at several places or times count as independent (arXiv 1602.01407)."""
        weights, rows = self._params.parameters, len(log_probs)
        outputs = [output for each in calls.values() for _, output in each]
        gradients = grad(log_probs.sum(), [*weights, *outputs], **UNUSED_ARE_ZERO)
        rate, by_output = max(1 - _DECAY, 1 / (self.steps + 1)), iter(gradients[len(weights) :])
        # The rows' gradients are independent with a mean of 0, so their sum's square is unbiased.
        self.diagonal.lerp_(flatten(gradients[: len(weights)]).square() / rows, rate)
        moments = self._factors(self.moments)
        for name, each in calls.items():
            layer, (of_inputs, of_outputs) = self._layers[name], moments[name]
            a = pad(torch.cat([_input_rows(layer, x) for x, _ in each]), (0, 1), value=1.0)
            g = torch.cat([_output_rows(layer, next(by_output)) for _ in each])
            of_inputs.lerp_(a.T @ a / len(a), rate)
            of_outputs.lerp_(g.T @ g / rows, rate)

    def _invert(self) -> None:
        """Each factor takes a share of the damping that suits its size (section 6.3)."""
        inverses = self._factors(self.inverses)
        for name, pair in self._factors(self.moments.double()).items():
            sizes = [moment.diagonal().mean() + 1e-8 for moment in pair]
            for side, moment in enumerate(pair):
                moment.diagonal().add_(
                    (self._settings.damping * sizes[side] / sizes[1 - side]).sqrt()
                )
                inverses[name][side].copy_(torch.linalg.inv_ex(moment).inverse)

    def _preconditioned(self, gradient: Tensor) -> Tensor:
        """F^-1 g. For a layer's gradient W, with its bias as a last column, that is G^-1 W A^-1."""
        direction = gradient / (self.diagonal + self._settings.damping)
        weights = self._params.parameters
        sizes, index = [each.numel() for each in weights], {id(w): i for i, w in enumerate(weights)}
        given, results = gradient.split(sizes), direction.split(sizes)
        for name, (a, g) in self._factors(self.inverses).items():
            weight, bias = (
                index[id(w)] for w in (self._layers[name].weight, self._layers[name].bias)
            )
            solved = g @ torch.cat([given[weight].view(len(g), -1), given[bias][:, None]], 1) @ a
            results[weight].copy_(solved[:, :-1].flatten())
            results[bias].copy_(solved[:, -1])
        return direction


def _has_factors(module: nn.Module) -> bool:
    if not isinstance(module, nn.Linear | nn.Conv2d):
        return False
    if isinstance(module, nn.Conv2d) and (module.groups > 1 or isinstance(module.padding, str)):
        return False
    weights = module.weight, module.bias
    is_trained = all(isinstance(w, nn.Parameter) and w.requires_grad and w.numel() for w in weights)
    return is_trained and max(_widths(module)) <= _MAX_WIDTH


def _widths(layer: Any) -> tuple[int, int]:
    return layer.weight[0].numel() + 1, len(layer.weight)


def _input_rows(layer: Any, x: Tensor) -> Tensor:
    if isinstance(layer, nn.Conv2d):
        x = unfold(x, layer.kernel_size, layer.dilation, layer.padding, layer.stride).mT  # type: ignore[arg-type]
    return x.reshape(-1, x.shape[-1]).float()


def _output_rows(layer: Any, gradient: Tensor) -> Tensor:
    gradient = gradient.movedim(1, -1) if isinstance(layer, nn.Conv2d) else gradient
    return gradient.reshape(-1, gradient.shape[-1]).float()
