"""A user's own torch module, as an encoder or as the hidden layers."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from .. import plugins
from ..contract import UserError

_GLOBAL_GENERATOR = threading.RLock()  # the policy and the critic learn on two threads


class CustomModule(nn.Module):
    """It is in eval mode, except within `training_mode`."""

    def __init__(
        self,
        name: str,
        arguments: tuple[object, ...],
        shape: tuple[int, ...],
        generator: torch.Generator,
        width: int | None = None,
    ) -> None:
        """Build the class `name` from `arguments`. It takes [B, *shape], and gives [B, width]."""
        super().__init__()
        self._name = name
        cls = plugins.load(name)
        if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
            raise UserError(f"{name} must be a subclass of torch.nn.Module.")
        with seeded(generator), plugins.explaining(f"when given {arguments}", name):
            self.module = cls(*arguments)
        self.eval()
        with torch.no_grad(), plugins.explaining(f"on a batch of shape {[2, *shape]}", name):
            result = self.module(torch.zeros(2, *shape))
        got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        if not (isinstance(got, list) and len(got) == 2 and got == [2, width or got[1]]):
            raise UserError(
                f"{name} must give a tensor [2, {width or 'features'}] for 2 rows, not {got}."
            )
        self.width: int = got[1]

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous()  # or its `view` of a picture would fail
        with plugins.explaining("in forward()", self._name), self._dropout_seeded(x):
            result: Tensor = self.module(x)
        return result

    def _dropout_seeded(self, x: Tensor) -> AbstractContextManager[None]:
        """Dropout draws from the global generator. A seed that follows from the batch and the
        weights changes with every step, and repeats after a resume with nothing stored.
        """
        if not self.training:
            return nullcontext()
        sums = torch.stack([tensor.sum() for tensor in (x, *self.module.parameters())])
        return _seeded(zlib.crc32(sums.numpy(force=True).tobytes()), x.device)


def custom_modules(module: nn.Module) -> list[CustomModule]:
    return [part for part in module.modules() if isinstance(part, CustomModule)]


@contextmanager
def training_mode(modules: list[CustomModule]) -> Iterator[None]:
    """Turn on their dropout and batch statistics."""
    try:
        for module in modules:
            module.train()
        yield
    finally:
        for module in modules:
            module.eval()


@contextmanager
def seeded(generator: torch.Generator) -> Iterator[None]:
    """Users' modules initialize their weights from the global generator, so seed it from ours."""
    with _seeded(int(torch.randint(2**62, (), generator=generator)), torch.device("cpu")):
        yield


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    gpus = [device.index] if device.type == "cuda" else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for index in gpus:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield
