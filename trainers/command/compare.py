"""--compare: a table and a plot of the scores of runs and seed groups."""

from collections.abc import Callable

from .flags import Flags


def run(flags: Flags, output: Callable[[str], None]) -> None:
    raise NotImplementedError
