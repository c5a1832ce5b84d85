"""What a user's function may do, from its bytecode. Every branch counts, whether taken or not."""

import dis
import functools
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal

from ....contract import Spec

CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
_TROUPE = {__name__.partition(".")[0], Spec.__module__.partition(".")[0]}
_LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names}
_HEAP_TYPE = 1 << 9
_STORES = ("STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL")
# Parts of torch and numpy that use more than tensors' values, and the fields of a spec that change.
_STATEFUL = re.compile(
    r"(set|register)_\w+|\w*_state|\w*seed|(save|load)(z|txt)?|random|train|eval|tolist|numpy"
    r"|backward|(retain|zero)_grad|requires_grad_|data_ptr|Generator|cuda|__(dict|setattr|getattribute)__"
    r"|is_masked|brightest|wrappers"
)


def author(value: Any) -> Literal["troupe", "library", "user"]:
    """Who wrote a function, a module or a class. Any other package counts as the user's."""
    if isinstance(value, FunctionType):
        module = value.__globals__.get("__name__")
    elif isinstance(value, ModuleType):
        module = value.__name__
    else:  # `exec` puts the classes of its code in builtins
        is_from_exec = value.__module__ == "builtins" and value.__flags__ & _HEAP_TYPE
        module = None if is_from_exec else value.__module__
    package = str(module).partition(".")[0]
    return "troupe" if package in _TROUPE else "library" if package in _LIBRARIES else "user"


@functools.cache
def names(code: CodeType) -> frozenset[str]:
    """The attributes and globals that it names."""
    return frozenset(name for part in _nested(code) for name in part.co_names)


@functools.cache
def operands(code: CodeType, *operations: str) -> tuple[str, ...]:
    steps = (step for part in _nested(code) for step in dis.get_instructions(part))
    return tuple(step.argval for step in steps if step.opname in operations)


def side_effect(code: CodeType) -> str | None:
    """Something that it does which a compiled step would not repeat."""
    stored = [*operands(code, *["STORE_GLOBAL"] if code.co_name in CONSTRUCTORS else _STORES)]
    stored += [name for name in operands(code, "STORE_DEREF") if name in code.co_freevars]
    effects = [f"assigns {name}" for name in stored]
    effects += [f"imports {name}" for name in operands(code, "IMPORT_NAME")]
    effects += [f"uses {name}" for name in sorted(names(code)) if _STATEFUL.fullmatch(name)]
    return f"{code.co_qualname} {effects[0]}" if effects else None


def assigned(namespace: dict[str, Any]) -> set[str]:
    """The attributes and globals that a user's file assigns outside its constructors."""
    values = [*namespace.values()]
    classes = [value for value in values if isinstance(value, type) and author(value) == "user"]
    return {
        name
        for value in [*values, *(member for cls in classes for member in vars(cls).values())]
        if not isinstance(value, FunctionType) or author(value) != "troupe"
        for name in assigned_by(value)
    }


def assigned_by(value: Any) -> tuple[str, ...]:
    if isinstance(value, staticmethod | classmethod):
        return assigned_by(value.__func__)
    if not isinstance(value, FunctionType) or value.__name__ in CONSTRUCTORS:
        return ()
    own = operands(value.__code__, *_STORES) if author(value) != "library" else ()
    return (*own, *assigned_by(vars(value).get("__wrapped__")))


def _nested(code: CodeType) -> Iterator[CodeType]:
    """With its lambdas, comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
