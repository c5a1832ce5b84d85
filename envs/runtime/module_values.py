"""Another process imports users' modules afresh, without the values that a script has since set."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[2]
_NOT_USERS = (sys.prefix, sys.base_prefix, str(_ROOT / "envs"), str(_ROOT / "trainers"))
_SIMPLE = (bool, int, float, str, type(None))


class ModuleValues:
    """The simple globals of users' modules. Unpickling it fails where they have other values."""

    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        self._values = _current() if values is None else values

    def __reduce__(self) -> tuple[Any, ...]:
        return _require_same, (self._values,)


def _require_same(expected: Mapping[str, str]) -> ModuleValues:
    for name, value in _current().items():
        if expected.get(name, value) != value:
            raise ValueError(f"{name} is {expected[name]:.40}, but {value:.40} in a new process")
    return ModuleValues(expected)


def _current() -> dict[str, str]:
    values: dict[str, object] = {}
    for name, value in _public_globals().items():
        entries = vars(value) if isinstance(value, argparse.Namespace) else value
        if isinstance(entries, dict):
            values |= {f"{name}[{key!r}]": own for key, own in entries.items()}
        else:
            values[name] = value
    return {name: repr(value) for name, value in values.items() if isinstance(value, _SIMPLE)}


def _public_globals() -> dict[str, object]:
    """A script's own are left out, since its functions are pickled with them."""
    found: dict[str, object] = {}
    for module_name, module in [*sys.modules.items()]:
        members = {} if module_name.startswith("__") else getattr(module, "__dict__", {})
        file = members.get("__file__")
        if isinstance(file, str) and not file.startswith(_NOT_USERS) and "-packages" not in file:
            found |= {f"{module_name}.{key}": own for key, own in members.items() if key[0] != "_"}
    return found
