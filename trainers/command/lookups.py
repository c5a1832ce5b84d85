"""Flags that print something and train nothing."""

import importlib.metadata
import inspect
import tomllib
from pathlib import Path

from .. import algorithms
from .flags import Flags


def answer(usage: str, flags: Flags) -> str | None:
    if flags.help:
        return usage.strip()
    if flags.version:
        return f"troupe {_version()}"
    if flags.list:
        return "\n".join(map(_describe, algorithms.CLASSES))
    return None


def _version() -> str:
    checkout = Path(__file__).parents[2] / "pyproject.toml"
    if checkout.exists():
        return str(tomllib.loads(checkout.read_text("utf-8"))["project"]["version"])
    return importlib.metadata.version("troupe")


def _describe(name: str) -> str:
    algorithm = algorithms.find(name)
    summary = (inspect.getdoc(algorithm) or "").partition("\n")[0]
    return f"{name:<6}{' and '.join(algorithm.actions)} actions. {summary}"
