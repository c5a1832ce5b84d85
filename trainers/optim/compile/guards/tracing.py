"""The calls to torch that the compiler cannot handle itself: random draws, and hidden reads."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from ....batches import tensors

_DRAWS = (torch.randn, torch.rand, torch.randint, torch.randperm)
# These reach a tensor's values or its storage without calling a kernel.
_HIDDEN = {"tolist", "numpy", "__array__", "__repr__", "__format__", "__set__", ".grad"}
_HIDDEN |= {"item", "__float__", "__int__", "__index__", "__bool__", "apply_", "._version"}
# So do these, for a tensor inside such a sequence.
_SEQUENCES: dict[str, Any] = {"__getitem__": list, "__setitem__": list}
_SEQUENCES |= dict.fromkeys(("tensor", "as_tensor", "asarray", "new_tensor"), list | tuple)


class Trace(TorchFunctionMode):
    """Watches the one call in which a step's Python runs for the compiler.

    The compiler takes a random draw for a tensor that lives on, and `redraw` refills it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._draws: list[tuple[Tensor, Callable[[], Tensor]]] = []

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__":
            name = f".{getattr(function.__self__, '__name__', '')}"
        is_draw = function in _DRAWS and kwargs.get("generator") and not kwargs.get("requires_grad")
        if is_draw and not [*tensors([args, kwargs])]:
            with _disable_current_modes():
                drawn = function(*args, **kwargs)
                self._draws.append((drawn, lambda: function(*args, **kwargs)))
            return drawn
        if name in _HIDDEN or _lists_a_tensor([*args, *kwargs.values()], _SEQUENCES.get(name, ())):
            torch.zeros(()).item()  # which the compiler sees, and so leaves the step eager
        return function(*args, **kwargs)

    def redraw(self) -> None:
        for drawn, draw in self._draws:
            drawn.copy_(draw())


def _lists_a_tensor(items: Any, kind: Any) -> bool:
    return any(
        bool([*tensors(item)]) if isinstance(item, kind) else _lists_a_tensor(item, kind)
        for item in items
        if isinstance(item, list | tuple)
    )
