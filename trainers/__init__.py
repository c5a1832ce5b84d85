"""Batches in, policies out.

The public names load on first use, so that the command line can answer without torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .session.library import evaluate, load, train

__all__ = ["UserError", "evaluate", "load", "train"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(".session.library", __name__), name)
