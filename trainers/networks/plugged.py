"""A user's own torch module, held to what the rest needs of it."""

import torch
from torch import Tensor, nn

from .. import plugins
from ..errors import UserError


class Plugged(nn.Module):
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
        kind = plugins.load(name)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise UserError(f"{name} must be a subclass of torch.nn.Module.")
        # Its first weights come from torch's global generator, so lend that the run's seed.
        with torch.random.fork_rng(devices=[]), plugins.explaining(name, f"when given {arguments}"):
            torch.default_generator.manual_seed(int(torch.randint(2**62, (), generator=generator)))
            # Acting and learning must see one function, so dropout and batch norm stay still.
            self.module = kind(*arguments).eval()
        with torch.no_grad(), plugins.explaining(name, f"on a batch of shape {[2, *shape]}"):
            result = self.module(torch.zeros(2, *shape))
        got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        if not (isinstance(got, list) and len(got) == 2 and got == [2, width or got[1]]):
            raise UserError(
                f"{name} must give a tensor [2, {width or 'features'}] for 2 rows, not {got}."
            )
        self.width: int = got[1]

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.module(x)
        return result
