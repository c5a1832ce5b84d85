"""Flags that are answered without an environment or a brain."""

import inspect

from .. import algorithms
from ..reports.about import troupe_version
from .flags import Flags


def answer(usage: str, flags: Flags) -> str | None:
    if flags.help:
        return usage.strip()
    if flags.version:
        return f"troupe {troupe_version()}"
    if flags.list:
        return "\n".join(map(_describe, algorithms.CLASSES))
    if flags.plot:
        from . import plots  # matplotlib is slow to import

        return f"Plot: {plots.draw(flags)}"
    return None


def _describe(name: str) -> str:
    algorithm = algorithms.find(name)
    summary = (inspect.getdoc(algorithm) or "").partition("\n")[0]
    return f"{name:<6}{' and '.join(algorithm.actions)} actions. {summary}"
