"""Every Python value that a loss can read, found without running it.

From the loss, the search follows globals, closures, and each attribute whose name occurs in any
function found so far. It may find too much, which costs only speed.
"""

import builtins
import itertools
import operator
import re
from collections.abc import Callable, Mapping, Sized
from dataclasses import is_dataclass
from functools import cached_property, partial, reduce
from types import FunctionType, MethodType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ....batches import Inputs
from ....contract import Spec
from ...flat_params import FlatParams
from . import bytecode
from .bytecode import CONSTRUCTORS, author

_PLAIN: Any = (int, float, str, bytes, NoneType, range, slice, np.generic)
_PLAIN += (torch.dtype, torch.device, torch.memory_format)
# A run may replace a spec at every tick, but changes only fields that `side_effect` refuses.
_CONSTANTS = (*_PLAIN, Spec)
_BUILTINS = """abs all any bool callable dict divmod enumerate filter float int isinstance iter len
    list map max min next pow range reversed round slice sorted str sum super tuple type zip"""
_PURE = {
    *(id(getattr(builtins, name)) for name in _BUILTINS.split()),
    *map(id, (partial, reduce, itertools.chain, itertools.pairwise)),
}
_PURE_TYPES = (np.ufunc, type(vars(Inputs)["vector"]), torch.Generator)
# The methods that Python and torch call without naming them.
_OPERATORS = """call get getattr getattribute getitem setitem iter next len bool float int index
    contains enter exit neg abs add sub mul truediv floordiv mod pow matmul and or lt le gt ge
    eq ne xor invert pos lshift rshift divmod round floor ceil trunc reversed missing
    delitem array torch_function"""
_IMPLICIT = {f"__{side}{name}__" for side in ("", "r", "i") for name in _OPERATORS.split()}
_IMPLICIT |= {"forward", "backward", "setup_context"}
_NOT_IN_STEPS = re.compile(r"__\w+__|_?reset_\w+|extra_repr")
_MODULE_STATE = vars(nn.Module()).keys() - {"_parameters", "_buffers", "_modules"}
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


class _Refused(Exception):
    """Its message says why the loss cannot be compiled."""


def is_constant(value: Any) -> bool:
    is_plain = (
        all(map(is_constant, value)) if isinstance(value, tuple) else isinstance(value, _CONSTANTS)
    )
    return is_plain and author(type(value)) != "user"


def summary(value: Any) -> Any:
    """What stays equal when a checkpoint restores `value`, or it moves to another device."""
    if isinstance(value, tuple) and is_constant(value):
        return tuple(map(summary, value))
    if isinstance(value, _PLAIN):
        return repr(value.item() if isinstance(value, np.generic) else value)
    return getattr(value, "__code__", None) if isinstance(value, FunctionType) else type(value)


class Reads:
    """`getters` give the present values of the variables in `names`, which held `values`."""

    def __init__(self, loss: Callable[..., Any], weights: FlatParams) -> None:
        self.names: list[str] = []
        self.getters: list[Callable[[], Any]] = []
        self.values: list[Any] = []
        self.containers: list[Sized] = []  # in which a new member would matter
        self.tensors: list[Tensor] = []
        self.modules: list[nn.Module] = []
        self.refusal: str | None = None
        self._named, self._named_by_user, self._assigned = {*_IMPLICIT}, {"the loss"}, set[str]()
        self._seen: dict[int, Any] = {id(weights): weights}  # which follow from the module
        # Each with the names that count in it, those already followed, and whether it is ours.
        self._namespaces: list[tuple[Mapping[str, Any], set[str], set[str], bool]] = []
        try:
            self._visit("the loss", loss)
            self._visit("the module", weights.module)
            while self._follow_names():
                pass
            self._check_variables()
        except (_Refused, RecursionError) as refusal:
            self.refusal = str(refusal)

    def _follow_names(self) -> bool:
        count = len(self._seen)
        for namespace, wanted, followed, is_ours in self._namespaces:
            for name in sorted((wanted & namespace.keys()) - followed):
                followed.add(name)
                if is_ours:
                    self._visit_ours(name, namespace[name])
                else:
                    self._variable(name, namespace.get, name)
        return len(self._seen) > count

    def _check_variables(self) -> None:
        """Refuse what is likely to change. Each new tensor or object would cost a compilation."""
        if "data" in self._assigned:
            raise _Refused("your code assigns a tensor's data")
        for name, value in zip(self.names, self.values, strict=True):
            if name in self._assigned and (name in self._named_by_user or _is_object(value)):
                raise _Refused(f"your code assigns {name} outside __init__")
            if name in self._named_by_user and isinstance(value, list | dict):
                items = [*value.values()] if isinstance(value, dict) else value
                if not items or any(is_constant(x) or not _is_object(x) for x in items):
                    raise _Refused(f"it uses {name}, a {type(value).__name__} that may change")

    def _variable(self, name: str, get: Callable[..., Any], *arguments: Any) -> None:
        self._visit(name, self._watch(name, partial(get, *arguments)))

    def _watch(self, name: str, getter: Callable[[], Any]) -> Any:
        self.names.append(name)
        self.getters.append(getter)
        self.values.append(value := getter())
        return value

    def _watch_attributes(self, owner: Any, *names: str) -> None:
        """Those that are in no namespace, and whose contents the caller visits."""
        for name in names:
            self._watch(name, partial(getattr, owner, name))

    def _is_new(self, value: Any) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def _visit(self, name: str, value: Any) -> None:
        if is_constant(value) or _is_pure(value) or not self._is_new(value):
            return
        if type(value) in (Tensor, nn.Parameter) and value.layout == torch.strided:
            self.tensors.append(value)
            if vars(value):
                self._namespace(vars(value), self._named_by_user)
        elif isinstance(value, FunctionType):
            self._function(name, value)
        elif isinstance(value, ModuleType):
            self._namespaces.append(
                (vars(value), self._named_by_user, set(), author(value) == "troupe")
            )
        elif isinstance(value, type) and author(value) != "library":
            self._class(value, is_called=True)
        elif parts := _parts(value):
            for part in parts:
                self._visit(name, part)
        elif isinstance(value, tuple) or type(value) in (list, dict):
            self._container(name, value)
        elif _is_object(value):
            self._object(value)
        else:
            raise _Refused(f"it uses {name}, which may keep a state or have an effect")

    def _visit_ours(self, name: str, value: Any) -> None:
        """troupe's classes and globals never change, so only the code in them matters."""
        if isinstance(value, property | staticmethod | classmethod):
            for part in _parts(value):
                self._visit_ours(name, part)
        elif isinstance(value, FunctionType | type) and author(value) != "library":
            self._visit(name, value)
        elif isinstance(value, FunctionType):
            self._visit_ours(name, vars(value).get("__wrapped__"))

    def _function(self, name: str, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        if author(function) == "library":
            if not str(scope.get("__name__")).startswith("torch."):
                raise _Refused(f"it uses {name}, which may keep a state or have an effect")
            self._visit(name, vars(function).get("__wrapped__"))  # as by torch.no_grad
            return
        self._named |= bytecode.names(code) - {*CONSTRUCTORS}
        if author(function) == "troupe":
            if stored := bytecode.assigned_by(function):
                raise _Refused(f"{code.co_qualname} assigns {stored[0]}")
            for key in sorted(bytecode.names(code) & scope.keys()):
                self._visit_ours(key, scope[key])
        else:
            if effect := bytecode.side_effect(code):
                raise _Refused(effect)
            self._named_by_user |= {*bytecode.names(code), *code.co_freevars, *code.co_varnames}
            if self._is_new(scope):
                self._assigned |= bytecode.assigned(scope)
            for key in dict.fromkeys(bytecode.operands(code, "LOAD_GLOBAL", "LOAD_NAME")):
                self._variable(key, scope.get, key, getattr(builtins, key, None))
            self._namespace(vars(function), self._named_by_user)
            self._watch_attributes(function, "__code__", "__defaults__")
            for default in function.__defaults__ or ():
                self._variable(code.co_varnames[0], next, itertools.repeat(default))
            self._variable("a keyword's default", getattr, function, "__kwdefaults__")
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if key != "__class__":
                self._variable(key, _contents, cell)

    def _class(self, cls: type, is_called: bool = False) -> None:
        for base in cls.__mro__:
            members, is_ours = vars(base), author(base) == "troupe"
            if author(base) == "library":
                continue
            if self._is_new(base.__mro__):  # which stands for its members
                # That of a dataclass names every field, even a rate that has a schedule.
                skipped = {"__eq__"} if is_dataclass(base) else set()
                self._namespaces.append((members, self._named, skipped, is_ours))
                if not is_ours:
                    self.containers.append(members)
                    self._watch_attributes(base, "__mro__")
                    self._assigned |= bytecode.assigned({**members})
            self._named |= _overrides(base, cls)
            for name in ("__init__", "__post_init__") if is_called and not is_ours else ():
                self._visit(name, members.get(name))

    def _container(self, name: str, value: Any) -> None:
        self.containers.append(value)
        self._class(type(value))
        if isinstance(value, dict):
            for key in value:
                self._variable(key if isinstance(key, str) else name, value.get, key)
        else:
            for index in range(len(value)):
                self._variable(name, operator.getitem, value, index)

    def _object(self, value: Any) -> None:
        self._watch_attributes(value, "__class__", "__dict__")
        self._class(cls := type(value))
        followed = self._namespace(state := vars(value), self._named)
        # Whether these are filled yet depends on earlier steps. A user's own is refused.
        followed |= {name for name in state if type(getattr(cls, name, None)) is cached_property}
        if isinstance(value, nn.Module):
            self.modules.append(value)
            self.containers += (hooks := [state[name] for name in _HOOKS])
            if any(hooks):
                raise _Refused(f"a {type(value).__name__} has a hook")
            # Torch's own layers may read any of their attributes.
            bases = cls.__mro__
            is_layer = any(author(base) == "library" for base in bases[: bases.index(nn.Module)])
            unnamed = state if is_layer else ("_parameters", "_buffers", "_modules")
            followed.update(unnamed, _MODULE_STATE)
            for name in sorted({*unnamed} - _MODULE_STATE):
                self._variable(name, state.get, name)

    def _namespace(self, namespace: dict[str, Any], wanted: set[str]) -> set[str]:
        self.containers.append(namespace)
        self._namespaces.append((namespace, wanted, followed := set[str](), False))
        return followed


def _overrides(base: type, cls: type) -> set[str]:
    """The members of `base` that torch's code in `cls` may call, such as a transform's `_call`."""
    theirs = [each for each in cls.__mro__ if author(each) == "library"]
    names = {name for each in theirs if each not in nn.Module.__mro__ for name in vars(each)}
    return {name for name in names & vars(base).keys() if not _NOT_IN_STEPS.fullmatch(name)}


def _is_pure(value: Any) -> bool:
    """Whether it is code that keeps no state, apart from the names that `side_effect` refuses."""
    if id(value) in _PURE or isinstance(value, _PURE_TYPES):
        return True
    if isinstance(value, type) and issubclass(value, Exception):
        return True
    if isinstance(value, ModuleType):
        return value is np or value.__name__.partition(".")[0] in ("torch", "math")
    is_native = isinstance(value, type | type(len))
    return is_native and str(value.__module__).partition(".")[0] in ("torch", "math")


def _is_object(value: Any) -> bool:
    """Whether all of its state is in its attributes, and all of its code can be followed."""
    if isinstance(value, nn.Module | SimpleNamespace):
        return True
    cls: Any = type(value)
    is_plain = cls.__new__ is object.__new__ and hasattr(value, "__dict__")
    others = [base.__module__ for base in cls.__mro__ if author(base) == "library"]
    return is_plain and {*others} <= {"builtins", "abc", "typing", "argparse"}


def _parts(value: Any) -> list[Any]:
    """The callables and arguments inside a wrapper."""
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    return [value.fget] if isinstance(value, property) else []


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the enclosing function has not assigned it yet
        return None
