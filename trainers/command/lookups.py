"""Flags that are answered without an environment or a brain."""

import inspect

from ..reports.about import troupe_version
from .flags import Flags


def answer(usage: str, flags: Flags) -> str | None:
    if flags.help:
        return usage.strip()
    if flags.version:
        return f"troupe {troupe_version()}"
    if flags.list:
        return "\n".join("  ".join(row).rstrip() for row in _aligned(table()))
    if flags.plot:
        from . import plot

        return f"Plot: {plot.draw(flags)}"
    return None


def table() -> list[tuple[str, ...]]:
    """A header, and each algorithm with the spaces that it takes."""
    from .. import algorithms  # which loads torch

    rows = [("Name", "Actions", "Observations", "Method")]
    for name in algorithms.CLASSES:
        kind = algorithms.find(name)
        actions = [*kind.actions, *["hybrid"] * (len(kind.actions) > 1)]
        summary = (inspect.getdoc(kind) or "").partition("\n")[0]
        rows.append((name, ", ".join(actions), kind.observations, summary))
    return [*rows]


def _aligned(rows: list[tuple[str, ...]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[*map(str.ljust, row, widths)] for row in rows]
