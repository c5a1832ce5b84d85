"""Writing functions in LLVM's intermediate representation (llvm.org/docs/LangRef.html)."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

_BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64, "ptr": 64}
_MANGLED = {"float": "f32", "double": "f64", "ptr": "p0"}
_FLOAT_TESTS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_INTEGER_TESTS = {"lt": "slt", "le": "sle", "eq": "eq", "ne": "ne"}


@dataclass(frozen=True, eq=False)
class Value:
    """A scalar, or a vector of `lanes`. Its operators add instructions to its function."""

    function: "Function"
    name: str
    element: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return type_name(self.element, self.lanes)

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    @property
    def suffix(self) -> str:
        """Its type, as it is spelt in the names of intrinsics."""
        return f"v{self.lanes}" * bool(self.lanes) + _MANGLED.get(self.element, self.element)

    def like(self, other: "Value | float") -> "Value":
        if isinstance(other, Value):
            return other
        return self.function.constant(other, self.element, self.lanes)

    def derived(self, instruction: str, element: str | None = None) -> "Value":
        return self.function.value(instruction, element or self.element, self.lanes)

    def binary(self, name: str, other: "Value | float") -> "Value":
        return self.derived(f"{'f' * self.is_float}{name} {self}, {self.like(other).name}")

    def compare(self, test: str, other: "Value | float") -> "Value":
        name = f"fcmp {_FLOAT_TESTS[test]}" if self.is_float else f"icmp {_INTEGER_TESTS[test]}"
        return self.derived(f"{name} {self}, {self.like(other).name}", "i1")

    def __add__(self, other: "Value | float") -> "Value":
        """A pointer moves by bytes."""
        if self.element != "ptr":
            return self.binary("add", other)
        offset = other if isinstance(other, Value) else self.function.constant(other)
        return self.function.value(f"getelementptr i8, {self}, {offset}", "ptr", offset.lanes)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.binary("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.binary("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.binary("div", other)

    def __lt__(self, other: "Value | float") -> "Value":
        return self.compare("lt", other)

    def __gt__(self, other: "Value | float") -> "Value":
        return self.like(other) < self

    def where(self, condition: "Value", other: "Value | float") -> "Value":
        return self.derived(f"select {condition}, {self}, {self.like(other)}")

    def at_most(self, bound: "Value | float") -> "Value":
        """NaN stays NaN, here and in `at_least`."""
        return self.like(bound).where(self > bound, self)

    def at_least(self, bound: "Value | float") -> "Value":
        return self.like(bound).where(self < bound, self)

    def convert(self, how: str, element: str) -> "Value":
        return self.derived(f"{how} {self} to {type_name(element, self.lanes)}", element)

    def intrinsic(self, name: str, *more: "Value | float") -> "Value":
        operands = [self, *map(self.like, more)]
        return self.function.call(f"llvm.{name}.{self.suffix}", operands, self.element, self.lanes)

    def multiply_add(self, factor: "Value | float", term: "Value | float") -> "Value":
        return self.intrinsic("fmuladd", factor, term)

    def broadcast(self, lanes: int) -> "Value":
        inserted = f"insertelement {type_name(self.element, 1)} poison, {self}, i32 0"
        single = self.function.value(inserted, self.element, 1)
        return single.shuffle(single, [0] * lanes)

    def shuffle(self, other: "Value", indices: Sequence[int]) -> "Value":
        """These lanes, of its own followed by `other`'s."""
        order = self.function.vector(indices, "i32")
        instruction = f"shufflevector {self}, {other}, {order}"
        return self.function.value(instruction, self.element, len(indices))

    # The rest are for pointers. A `mask` says which lanes touch memory.

    def at(self, index: "Value | int", element: str = "i64") -> "Value":
        """An entry of an array of 8-byte values."""
        return (self + index * 8).load(element)

    def load(self, element: str, lanes: int = 0, mask: "Value | None" = None) -> "Value":
        function, align = self.function, _BITS[element] // 8
        if mask is None and not self.lanes:
            instruction = f"load {type_name(element, lanes)}, {self}, align {align}"
            return function.value(instruction, element, lanes)
        zeros = function.constant(0, element, lanes)
        name = f"llvm.masked.{'gather' if self.lanes else 'load'}.{zeros.suffix}.{self.suffix}"
        mask = mask or function.constant(1, "i1", lanes)
        return function.call(
            name, [self, function.constant(align, "i32"), mask, zeros], element, lanes
        )

    def store(self, value: "Value", mask: "Value | None" = None) -> None:
        function, align = self.function, _BITS[value.element] // 8
        if mask is None and not self.lanes:
            function.add(f"store {value}, {self}, align {align}")
            return
        name = f"llvm.masked.{'scatter' if self.lanes else 'store'}.{value.suffix}.{self.suffix}"
        mask = mask or function.constant(1, "i1", value.lanes)
        function.call(name, [value, self, function.constant(align, "i32"), mask])


class Variable:
    """A value that changes in a loop or a branch. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self._first, self._pointer = first, first.function.allocate(first.type)
        self.set(first)

    def get(self) -> Value:
        return self._first.derived(f"load {self._first.type}, {self._pointer}")

    def set(self, value: Value) -> None:
        value.function.add(f"store {value}, {self._pointer}")


class Function:
    def __init__(self, result: str, parameters: Sequence[str]) -> None:
        self.arguments = [Value(self, f"%a{index}", kind) for index, kind in enumerate(parameters)]
        self._result = result
        self._entry: list[str] = []
        self._body: list[str] = []
        self._declarations: dict[str, str] = {}

    def module(self, name: str) -> str:
        """A module that defines it under this name."""
        header = f"define {self._result} @{name}({', '.join(map(str, self.arguments))}) nounwind {{"
        ending = "ret void" if self._result == "void" else "unreachable"
        lines = [*self._declarations.values(), header, *self._entry, *self._body, ending, "}"]
        return "\n".join(lines)

    def add(self, instruction: str) -> None:
        self._body.append(instruction)

    def value(self, instruction: str, element: str, lanes: int = 0) -> Value:
        name = f"%v{len(self._body)}"
        self.add(f"{name} = {instruction}")
        return Value(self, name, element, lanes)

    def allocate(self, kind: str) -> Value:
        name = f"%s{len(self._entry)}"
        self._entry.append(f"{name} = alloca {kind}")
        return Value(self, name, "ptr")

    def constant(self, number: float, element: str = "i64", lanes: int = 0) -> Value:
        if lanes:
            return self.vector([number] * lanes, element)
        if element == "float":  # which is written as the bits of an equal double
            (number,) = struct.unpack("f", struct.pack("f", number))
        is_float = element in ("float", "double")
        text = f"0x{struct.pack('>d', number).hex()}" if is_float else str(int(number))
        return Value(self, text, element)

    def vector(self, numbers: Sequence[float], element: str) -> Value:
        lanes = ", ".join(str(self.constant(number, element)) for number in numbers)
        return Value(self, f"<{lanes}>", element, len(numbers))

    def mask(self, count: Value, lanes: int) -> Value:
        """True in the first `count` lanes."""
        return self.vector(range(lanes), "i32") < count.convert("trunc", "i32").broadcast(lanes)

    def call(
        self, callee: str | Value, operands: Sequence[Value], element: str = "void", lanes: int = 0
    ) -> Value:
        result = type_name(element, lanes)
        if isinstance(callee, str):
            types = ", ".join(operand.type for operand in operands)
            self._declarations[callee] = f"declare {result} @{callee}({types})"
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        instruction = f"call {result} {name}({', '.join(map(str, operands))})"
        if element != "void":
            return self.value(instruction, element, lanes)
        self.add(instruction)
        return Value(self, "", element)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        label = f"b{len(self._body)}"
        self.add(f"br {condition}, label %{label}, label %{label}.end\n{label}:")
        yield
        self.add(f"br label %{label}.end\n{label}.end:")

    @contextmanager
    def loop(self, start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
        """As Python's `range`."""
        counter = Variable(stop.like(start))
        with self.when(stop > start):
            label = f"b{len(self._body)}"
            self.add(f"br label %{label}\n{label}:")
            yield (index := counter.get())
            counter.set(following := index + step)
            self.add(f"br {following < stop}, label %{label}, label %{label}.end\n{label}.end:")

    @contextmanager
    def loop_while(self, condition: Callable[[], Value]) -> Iterator[Value]:
        """Yields the number of passes so far."""
        counter, label = Variable(self.constant(0)), f"b{len(self._body)}"
        self.add(f"br label %{label}\n{label}:")
        self.add(f"br {condition()}, label %{label}.pass, label %{label}.end\n{label}.pass:")
        yield (passes := counter.get())
        counter.set(passes + 1)
        self.add(f"br label %{label}\n{label}.end:")

    def leave(self, result: Value) -> None:
        self.add(f"ret {result}\nb{len(self._body)}:")


def type_name(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element
