"""The plan of a command line, whose `flags` also say what to print and to write."""

from ..plan import planning
from ..plan.planning import checkpoint_path, claimed, make
from .flags import Flags

__all__ = ["Plan", "checkpoint_path", "claimed", "make"]

Plan = planning.Plan[Flags]
