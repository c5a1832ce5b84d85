"""A step that reaches users' code, compiled only while the Python values that it reads hold.

Compiled code rounds differently from torch, so a resumed run must make the same choice as an
unbroken one. The choice therefore depends on no earlier step. It compares the present values with
those that the constructors left, which are the same in both runs.
"""

import functools
import gc
import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from itertools import compress, count
from operator import attrgetter, call, is_not
from typing import Any
from weakref import WeakSet

from torch import Tensor
from torch.nn.modules.module import _has_any_global_hook

from ....contract import warn
from ....networks.custom import custom_modules
from ...flat_params import FlatParams
from ..step import CompiledStep, Computation, layout_of
from .bytecode import author
from .reads import Reads, is_constant, summary
from .tracing import Trace

_log = logging.getLogger("troupe.compile")
_built: ContextVar[WeakSet["GuardedStep"]] = ContextVar("built")
_TRAINING, _REQUIRES_GRAD = attrgetter("training"), attrgetter("requires_grad")
_HOOKS, _FORM = attrgetter("_backward_hooks"), attrgetter("shape", "dtype")
_MANY_SEARCHES = 50


@contextmanager
def building() -> Iterator[None]:
    """Surrounds the constructors. A step that is made elsewhere starts from its first call."""
    token = _built.set(steps := WeakSet[GuardedStep]())
    try:
        yield
    finally:
        _built.reset(token)
    if are_shared := _share_weights(steps):
        gc.collect()  # a subclass may have replaced its parent's optimizer
        are_shared = _share_weights(steps)
    for step in steps:
        step.start("two optimizers share a weight" if are_shared else None)


def _share_weights(steps: Iterable["GuardedStep"]) -> bool:
    """Each would then move the weight into its own vector, at every step."""
    weights = [id(weight) for step in steps for weight in step.weights.parameters]
    return len({*weights}) < len(weights)


class GuardedStep:
    """Wraps `step`, which changes `weights` by the gradient of `loss`."""

    def __init__(self, step: Computation, loss: Callable[..., Any], weights: FlatParams) -> None:
        self._step, self._loss, self.weights = step, loss, weights
        self._name = getattr(loss, "__qualname__", type(loss).__name__)
        self.eager_because: str | None = None  # at the latest step; None if that was compiled
        self._first: list[tuple[str, Any]] | None = None
        self._trace: Trace | None = None  # for the next call of the step, if that is traced
        self._calls = self._searches = 0
        self._logged: set[str | None] = set()
        _built.get(WeakSet()).add(self)

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts from its own first call, since these refer to the original's variables."""
        return vars(self) | dict.fromkeys(("_first", "_reads", "_summaries", "_compiled"))

    def start(self, refusal: str | None = None) -> None:
        """Take the present values as those that later steps must match."""
        self._search()
        self._first, self._refusal = [*self._summaries], refusal or self._reads.refusal
        self._difference: str | None = None

    def __call__(self, *arguments: Any) -> Tensor:
        if self._first is None:
            self.start()
        self._calls += 1
        self.eager_because = self._refusal or self._changed() or self._unsuited(arguments)
        result = self._step(*arguments) if self.eager_because else self._run_compiled(arguments)
        if self.eager_because not in self._logged:
            self._logged.add(reason := self.eager_because)
            how = f"runs in plain torch: {reason}" if reason else "is compiled"
            _log.info("%s %s.", self._name, how)
        return result

    def _search(self) -> None:
        self._reads = reads = Reads(self._loss, self.weights)
        self._summaries = [*zip(reads.names, map(summary, reads.values), strict=True)]
        self._layouts = self._present_layouts()
        self._custom_modules = [*{part for each in reads.modules for part in custom_modules(each)}]
        # By the modules' training flags and the tensors' requires_grad.
        self._compiled: dict[Hashable, tuple[CompiledStep, dict[Hashable, Trace]]] = {}
        self._searches += 1
        if self._searches == _MANY_SEARCHES and self._calls < 10 * _MANY_SEARCHES:
            warn(
                f"{self._name} is slow, because a tensor or an object that it uses keeps being "
                "replaced or reshaped. Change only a tensor's values, as with copy_."
            )

    def _present_layouts(self) -> list[Any]:
        """Compiled code holds each tensor's address, shape and strides, which change in place."""
        tensors = self._reads.tensors
        addresses, strides = map(Tensor.data_ptr, tensors), map(Tensor.stride, tensors)
        return [*map(len, self._reads.containers), *addresses, *strides, *map(_FORM, tensors)]

    def _changed(self) -> str | None:
        """What differs from the start. While nothing changes, these loops all run in C."""
        reads = self._reads
        if self._present_layouts() == self._layouts:
            values = [*map(call, reads.getters)]
            if not (changed := [*compress(count(), map(is_not, values, reads.values))]):
                return self._difference
            if all(is_constant(values[i]) and is_constant(reads.values[i]) for i in changed):
                reads.values = values
                for i in changed:
                    self._summaries[i] = reads.names[i], summary(values[i])
                return self._compare()
        self.weights.sync()
        self._search()
        return self._compare()

    def _compare(self) -> str | None:
        self._difference = self._reads.refusal
        if not self._difference and self._summaries != self._first:
            pairs = zip(self._summaries, self._first or (), strict=False)
            name = next((now[0] for now, first in pairs if now != first), "an attribute")
            self._difference = f"{name} has changed"
        return self._difference

    def _unsuited(self, arguments: tuple[Any, ...]) -> str | None:
        if not _holds_only_tensors(arguments):
            return "an argument is not a tensor or a tuple of them"
        if any(map(_HOOKS, self._reads.tensors)) or _has_any_global_hook():
            return "a hook is registered"
        if any(map(_TRAINING, self._custom_modules)):  # the step would put it back in eval mode
            return "your code calls train()"
        return None if self.weights.vector.is_cpu else "it is on a GPU"

    def _run_compiled(self, arguments: tuple[Any, ...]) -> Tensor:
        flags = *map(_TRAINING, self._reads.modules), *map(_REQUIRES_GRAD, self._reads.tensors)
        if flags not in self._compiled:
            self._compiled[flags] = CompiledStep(self._traced_step, self.weights.sync), {}
        step, traces = self._compiled[flags]
        if (layout := layout_of(arguments)) not in step.compiled:
            traces[layout] = self._trace = Trace()
        elif step.compiled[layout]:
            traces[layout].redraw()
        result = step(*arguments)
        if not step.compiled[layout]:
            self.eager_because = "it needs a tensor's value in Python, or draws random numbers"
        return result

    def _traced_step(self, *arguments: Any) -> Tensor:
        trace, self._trace = self._trace, None
        with trace or nullcontext():
            return self._step(*arguments)


def _holds_only_tensors(nest: Iterable[Any]) -> bool:
    """A loss could add to a list or a dict, and a user's tuple has methods that were not read."""
    for item in nest:
        if item is None or type(item) is Tensor:
            continue
        if type(item) is dict and hasattr(nest, "_fields"):  # the extras of a batch
            item = (*item.values(),)
        cls: type = type(item)
        if not (_is_known_tuple(cls) and _holds_only_tensors(item)):
            return False
    return True


@functools.cache
def _is_known_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and author(cls) != "user"
