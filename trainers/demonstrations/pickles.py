"""An unpickler that admits only plain containers and arrays.

It interprets the opcodes itself and calls nothing that the file names, not even numpy's
constructors, which can be made to treat a file's bytes as pointers. Tuples, sets and arrays of
objects are returned as lists. A restricted `pickle.Unpickler` is not enough, because it hashes
nested tuples without calling `find_class`: a tiny file can then hang it, and a deep one crash it.
"""

import io
import math
import pickletools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .episodes import InvalidFile

_MAX_SCALAR_BYTES = 256
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|BYTES|UNICODE)\d?|BYTEARRAY8")
_ALLOWED_NAMES = re.compile(
    r"numpy\.(ndarray|dtype|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    r"|_codecs\.encode|(builtins|__builtin__)\.bytes|collections\.(OrderedDict|deque)"
)


@dataclass(frozen=True)
class _Name:
    """The name of a class or a function, without its module."""

    text: str


@dataclass
class _Placeholder:
    """A dtype or an array. A pickle creates these empty, and sets their state afterwards."""

    kind: str
    value: Any = None


class Dumps(list[Any]):
    """The objects that several calls of `pickle.dump` wrote to one file."""


def loads(data: bytes) -> Any:
    """The one object that `data` holds, or else all of them as `Dumps`."""
    try:
        try:
            dumps = _interpret(data, shares_memo=False)
        except KeyError:  # one Pickler's later dumps refer to objects in its earlier ones
            dumps = _interpret(data, shares_memo=True)
        return dumps if len(dumps) > 1 else dumps[0]
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise InvalidFile("is cut short or damaged") from None


def _opcodes(data: bytes) -> Iterator[tuple[str, Any]]:
    file = io.BytesIO(data)
    while file.tell() < len(data):
        for opcode, argument, _ in pickletools.genops(file):
            yield opcode.name, argument


def _interpret(data: bytes, shares_memo: bool) -> Dumps:
    dumps = Dumps()
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    budget = 8 * len(data)

    def pop(count: int | None = None) -> list[Any]:
        """Pop `count` items, or all those since the last mark."""
        first = marks.pop() if count is None else len(stack) - count
        items, stack[first:] = stack[first:], []
        return [item.value if isinstance(item, _Placeholder) else item for item in items]

    def charge(arguments: list[Any]) -> list[Any]:
        """Limit the output's size, since a file can pass one long string to many calls."""
        nonlocal budget
        budget -= sum(1 + len(item) if isinstance(item, str | list) else 1 for item in arguments)
        if budget < 0:
            raise InvalidFile("unpacks to far more than its own size")
        return arguments

    for name, argument in _opcodes(data):
        match name:
            case "PROTO" | "FRAME":
                pass
            case "STOP":
                [dump] = pop(len(stack))  # a second item would belong to a truncated dump
                dumps.append(dump)
                memo = memo if shares_memo else {}
            case "MARK":
                marks.append(len(stack))
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "EMPTY_LIST" | "EMPTY_TUPLE" | "EMPTY_SET":
                stack.append([])
            case "LIST" | "TUPLE" | "FROZENSET":
                stack.append(pop())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(pop(int(name[-1])))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = pop(1 if name == "APPEND" else None)
                list.extend(stack[-1], items)
            case "EMPTY_DICT":
                stack.append({})
            case "DICT" | "SETITEM" | "SETITEMS":
                items = pop(2 if name == "SETITEM" else None)
                if name == "DICT":
                    stack.append({})
                dict.update(stack[-1], zip(items[::2], items[1::2], strict=True))
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_find_name(".".join(argument.split(" ") if argument else pop(2))))
            case "REDUCE":
                constructor, arguments = pop(2)
                stack.append(_construct(constructor, charge(arguments)))
            case "BUILD":
                [state] = pop(1)
                _set_state(stack[-1], charge(state))
            case _ if name in _CONSTANTS or _LITERAL.fullmatch(name):
                stack.append(_CONSTANTS.get(name, argument))
            case _:
                raise InvalidFile("holds more than plain containers and arrays")
    return dumps


def _find_name(name: str) -> _Name:
    if not _ALLOWED_NAMES.fullmatch(name):
        raise InvalidFile(f"holds {name[:60]!r}, and only plain containers and arrays are read")
    return _Name(name.rpartition(".")[2])


def _construct(constructor: _Name, arguments: list[Any]) -> Any:
    match constructor.text, arguments:
        case "dtype", [str(code), *_] if re.fullmatch(r"[biufOSU]\d{1,4}", code):
            return _Placeholder("dtype", np.dtype("O" if code[0] == "O" else code))
        case "_reconstruct", [_Name("ndarray"), *_]:
            return _Placeholder("array")
        case "scalar", [dtype, data] if dtype.itemsize <= _MAX_SCALAR_BYTES:
            return _array(data, dtype, []).item()
        case "_frombuffer", [data, dtype, shape, "C" | "F" as order]:
            return _array(data, dtype, shape, order == "F")
        case "encode", [str(text), "latin1"]:
            return text.encode("latin1")
        case "bytes", []:
            return b""
        case "OrderedDict", []:
            return {}
        case "deque", [] | [[], _]:
            return []
    raise InvalidFile("holds more than plain containers and arrays of numbers")


def _set_state(target: _Placeholder, state: list[Any]) -> None:
    match target.kind, state:
        case "dtype", [_, "<" | ">" | "|" | "=" as order, *_]:
            target.value = target.value.newbyteorder(order)
        case "array", [_, shape, dtype, False | 0, list(items)] if dtype == np.dtype("O"):
            target.value = _nested(items, shape)
        case "array", [_, shape, dtype, fortran, data]:
            target.value = _array(data, dtype, shape, bool(fortran))
        case _:
            raise ValueError


def _array(data: Any, dtype: Any, shape: list[int], fortran: bool = False) -> np.ndarray:
    data = data.encode("latin1") if isinstance(data, str) else data  # as Python 2 wrote bytes
    if not (isinstance(dtype, np.dtype) and isinstance(data, bytes | bytearray)):
        raise TypeError
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")


def _nested(items: list[Any], shape: list[int]) -> Any:
    is_valid = len(shape) <= 8 and all(type(size) is int for size in shape)
    if not is_valid or math.prod(shape) != len(items):
        raise ValueError
    for size in shape[:0:-1]:
        items = [items[start : start + size] for start in range(0, len(items), size)]
    return items if shape else items[0]
