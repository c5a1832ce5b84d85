"""Reading and writing what a whole process shares: its settings and its global generators.

torch is never imported here. Its part exists once something else has imported it.
"""

import contextlib
import ctypes
import os
import random
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_TWISTER_BYTES = 625 * 4  # the Mersenne Twister's 624 words, and its position


class ProcessSetting(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], object]


class GlobalGenerator(NamedTuple):
    """`read` and `write` are quick. `as_data` gives an array, for checkpoints and `restore`."""

    read: Callable[[], Any]
    write: Callable[[Any], object]
    seed: Callable[[int], object]
    as_data: Callable[[], Any]
    restore: Callable[[Any], object]


def settings() -> Mapping[str, ProcessSetting]:
    return _torch_settings() if has_torch() else _SETTINGS


def generators() -> Mapping[str, GlobalGenerator]:
    return _torch_generators() if has_torch() else _GENERATORS


def torch_defaults() -> dict[str, Any]:
    """Return the settings that a trainer relies on, as they are in a new process."""
    if not has_torch():
        return {}
    torch = sys.modules["torch"]
    return {"torch.dtype": torch.float32, "torch.device": torch.device("cpu"), "torch.grad": True}


def has_torch() -> bool:
    return hasattr(sys.modules.get("torch"), "get_default_device")


def environ() -> dict[Any, Any]:
    """Copy the environment variables undecoded, which is a hundred times as fast."""
    return dict(getattr(os.environ, "_data", os.environ))


def variable(name: str) -> ProcessSetting:
    def write(value: str | None) -> None:
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

    return ProcessSetting(partial(os.environ.get, name), write)


def directory() -> str | None:
    try:
        return os.getcwd()  # noqa: PTH109, since `Path.cwd` takes several times as long
    except FileNotFoundError:  # it has been deleted
        return None


def change_directory(path: str | None) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.chdir(path or os.curdir)


def take_numpy_generator() -> Callable[[], None]:
    """Return a function that puts back the bit generator that numpy's functions use now.

    Replacing it drops the second of the last pair of normal numbers. `get_state` would keep that,
    but takes longer than several steps of a small environment.
    """
    bits = get_bit_generator()
    spare = _spare_normal(bits)

    def put_back() -> None:
        set_bit_generator(bits)
        if spare is not None:
            state = np.random.get_state(legacy=False)
            np.random.set_state({**state, "has_gauss": 1, "gauss": spare})

    return put_back


class TorchImportHook:
    """In `sys.meta_path`, it calls a function as soon as torch has been imported."""

    def __init__(self, on_import: Callable[[], None]) -> None:
        self._on_import = on_import

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "torch" or not ((spec := PathFinder.find_spec(name)) and spec.loader):
            return None
        execute = spec.loader.exec_module

        def execute_and_call(module: ModuleType) -> None:
            execute(module)
            self._on_import()

        vars(spec.loader)["exec_module"] = execute_and_call
        return spec


def _twister(address: int) -> memoryview:
    """Copying a generator's memory takes a fiftieth of the time that its own methods do."""
    return memoryview((ctypes.c_char * _TWISTER_BYTES).from_address(address)).cast("B")


def _spare_normal(bits: np.random.BitGenerator) -> float | None:
    if type(bits) is not np.random.MT19937:
        state = np.random.get_state(legacy=False)
        return state["gauss"] if state["has_gauss"] else None
    memory = _twister(bits.ctypes.state_address)
    before, normal = memory.tobytes(), np.random.standard_normal()
    if memory.tobytes() == before:
        return normal
    memory[:] = before
    return None


def _numpy_generator() -> GlobalGenerator:
    bits = np.random.MT19937(0)
    memory = _twister(bits.ctypes.state_address)

    def write(state: bytes) -> None:
        set_bit_generator(bits)
        memory[:] = state

    def seed(value: int) -> None:
        set_bit_generator(bits)
        np.random.seed(value)

    def restore(data: Any) -> None:
        set_bit_generator(bits)
        np.random.set_state(("MT19937", data[:-1], int(np.clip(data[-1], 0, 624)), 0, 0.0))

    def as_data() -> Any:
        return np.append(bits.state["state"]["key"], bits.state["state"]["pos"]).astype(np.int64)

    return GlobalGenerator(memory.tobytes, write, seed, as_data, restore)


def _python_generator() -> GlobalGenerator:
    instance = vars(random)["_inst"]  # whose methods are the module's functions
    memory = _twister(id(instance) + object.__basicsize__)

    def write(state: tuple[bytes, float | None]) -> None:
        memory[:], instance.gauss_next = state

    def as_data() -> Any:
        _, words, spare = random.getstate()
        return np.array([*words, *([] if spare is None else [spare])], np.float64)

    def restore(data: Any) -> None:
        words, spare = data[:625].astype(np.int64).tolist(), data[625:].tolist() or [None]
        random.setstate((random.Random.VERSION, tuple(words), spare[0]))

    quick = ProcessSetting(lambda: (memory.tobytes(), instance.gauss_next), write)
    # Another interpreter may lay the object out in another way.
    is_known = sys.implementation.name == "cpython" and random.getstate()[1] == tuple(
        np.roll(np.frombuffer(memory, np.uint32), -1).tolist()
    )
    access = quick if is_known else ProcessSetting(random.getstate, random.setstate)
    return GlobalGenerator(access.read, access.write, random.seed, as_data, restore)


_GENERATORS = {"numpy": _numpy_generator(), "python": _python_generator()}
_SETTINGS = {
    "directory": ProcessSetting(directory, change_directory),
    "numpy.errors": ProcessSetting(np.geterr, lambda errors: np.seterr(**errors)),
}


@cache
def _torch_generators() -> Mapping[str, GlobalGenerator]:
    torch = sys.modules["torch"]
    own = torch.default_generator

    def restore(data: Any) -> None:
        own.set_state(torch.from_numpy(data.copy()))

    generator = GlobalGenerator(
        own.get_state, own.set_state, own.manual_seed, lambda: own.get_state().numpy(), restore
    )
    return _GENERATORS | {"torch": generator}


@cache
def _torch_settings() -> Mapping[str, ProcessSetting]:
    torch = sys.modules["torch"]

    cpu, has_mode = torch.device("cpu"), torch.overrides.has_torch_function

    def get_device() -> Any:
        """A default device is a function mode, and asking whether there is any is quicker."""
        return torch.get_default_device() if has_mode((0,)) else cpu

    def set_device(device: Any) -> None:
        torch.set_default_device(None if device.type == "cpu" else device)  # any other slows torch

    return _SETTINGS | {
        "torch.dtype": ProcessSetting(torch.get_default_dtype, torch.set_default_dtype),
        "torch.device": ProcessSetting(get_device, set_device),
        "torch.threads": ProcessSetting(torch.get_num_threads, torch.set_num_threads),
        "torch.grad": ProcessSetting(torch.is_grad_enabled, torch.set_grad_enabled),
        "torch.deterministic": ProcessSetting(
            torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms
        ),
    }
