"""A user's own torch module, held to what the rest needs of it."""

import torch
from torch import Tensor, nn

from .. import plugins
from ..contract import UserError


class CustomModule(nn.Module):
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
        kind = plugins.load(name)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise UserError(f"{name} must be a subclass of torch.nn.Module.")
        # Its first weights come from torch's global generator, so lend that the run's seed.
        with torch.random.fork_rng(devices=[]), plugins.explaining(f"when given {arguments}", name):
            torch.default_generator.manual_seed(int(torch.randint(2**62, (), generator=generator)))
            # Acting and learning must see one function, so dropout and batch norm stay still.
            self.module = kind(*arguments).eval()
        with torch.no_grad(), plugins.explaining(f"on a batch of shape {[2, *shape]}", name):
            result = self.module(torch.zeros(2, *shape))
        got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        if not (isinstance(got, list) and len(got) == 2 and got == [2, width or got[1]]):
            raise UserError(
                f"{name} must give a tensor [2, {width or 'features'}] for 2 rows, not {got}."
            )
        self.width: int = got[1]

    def forward(self, x: Tensor) -> Tensor:
        with plugins.explaining("in forward()", self._name):
            result: Tensor = self.module(x.contiguous())  # or its `view` of a picture would fail
        return result
