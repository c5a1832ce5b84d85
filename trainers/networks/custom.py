"""A user's own torch module, as an encoder or as the hidden layers."""

import copy
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from .. import plugins
from ..contract import UserError

_GLOBAL_GENERATOR = threading.RLock()  # the policy and the critic learn on two threads


class CustomModule(nn.Module):
    """It runs in eval mode, except in passes that have a gradient within `training_mode`."""

    def __init__(
        self, name: str, shape: Sequence[int], generator: torch.Generator, width: int | None = None
    ) -> None:
        """The class `name`, from [B, *shape] to [B, width]. An encoder chooses its own width."""
        super().__init__()
        self._name = name
        arguments = (shape,) if width is None else (*shape, width)
        cls = plugins.load(name)
        if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
            raise UserError(f"{name} must be a subclass of torch.nn.Module.")
        with seeded(generator):  # lazy layers draw their weights in the first pass
            with plugins.explaining(f"when given {arguments}", name):
                self.module = cls(*arguments)
                self.eval()
            with torch.no_grad(), plugins.explaining(f"on a batch of shape {[2, *shape]}", name):
                result = self.module(torch.zeros(2, *shape))
                self._is_random = _draws_in_training(self.module, torch.zeros(2, *shape))
        got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        if not (isinstance(got, list) and len(got) == 2 and got == [2, width or got[1]]):
            raise UserError(
                f"{name} must give a tensor [2, {width or 'features'}] for 2 rows, not {got}."
            )
        self.width: int = got[1]

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous()  # or its `view` of an image would fail
        with plugins.explaining("in forward()", self._name), self._mode(x):
            result: Tensor = self.module(x)
        return result

    def _mode(self, x: Tensor) -> AbstractContextManager[None]:
        if self.training and not torch.is_grad_enabled():  # a target or a burn-in
            return training_mode([self], is_on=False)
        if not (self.training and self._is_random):
            return nullcontext()
        # Dropout draws from the global generator. A seed that follows from the batch and the
        # weights changes with every step, and repeats after a resume with nothing stored.
        sums = torch.stack([tensor.detach().sum() for tensor in (x, *self.parameters())])
        return _seeded(zlib.crc32(sums.cpu().numpy().tobytes()), x.device)


def custom_modules(module: nn.Module) -> list[CustomModule]:
    return [part for part in module.modules() if isinstance(part, CustomModule)]


@contextmanager
def training_mode(modules: list[CustomModule], is_on: bool = True) -> Iterator[None]:
    """Turn their dropout and batch statistics on for a while, or off."""
    try:
        for module in modules:
            module.train(is_on)
        yield
    finally:
        for module in modules:
            module.train(not is_on)


def seeded(generator: torch.Generator) -> AbstractContextManager[None]:
    """Users' modules initialize their weights from the global generator, so seed it from ours."""
    return _seeded(int(torch.randint(2**62, (), generator=generator)), torch.device("cpu"))


def _draws_in_training(module: nn.Module, x: Tensor) -> bool:
    """A module that draws no random numbers needs no seed, and so never waits for the lock."""
    before = torch.get_rng_state()
    copy.deepcopy(module).train()(x)
    return not torch.equal(torch.get_rng_state(), before)


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    gpus = [device.index] if device.type == "cuda" else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for index in gpus:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield
