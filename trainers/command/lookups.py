"""Flags that need neither an environment nor a policy: --help, --version, --list and --plot."""

import inspect

from ..reports.about import troupe_version
from .flags import Flags


def answer(usage: str, flags: Flags) -> str | None:
    if flags.help:
        return usage.strip()
    if flags.version:
        return f"troupe {troupe_version()}"
    if flags.list:
        return _algorithm_table()
    if flags.plot:
        from . import plot

        return f"Plot: {plot.draw(flags)}"
    return None


def _algorithm_table() -> str:
    from .. import algorithms  # which loads torch

    rows = [("Name", "Actions", "Observations", "Method")]
    for name in algorithms.CLASSES:
        cls = algorithms.find(name)
        actions = (*cls.actions, "hybrid") if len(cls.actions) > 1 else cls.actions
        summary = (inspect.getdoc(cls) or "").partition("\n")[0]
        rows.append((name, ", ".join(actions), cls.observations, summary))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
