"""Problems with a run that the user can fix."""

import difflib
import errno
import importlib.util
import re
from collections.abc import Iterable

from .contract import UserError


def unknown(what: str, name: str, choices: Iterable[str], hint: str = "") -> UserError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    spelt = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), spelt, n=1, cutoff=0)
    guess = f" The nearest is '{spelt[nearest[0]]}'." if nearest else ""
    return UserError(f"Unknown {what} '{name}'.{guess} {hint}".rstrip())


def is_out_of_memory(error: BaseException) -> bool:
    """On the CPU, torch has no class of error for it."""
    said = re.search("CPUAllocator|bad_alloc|CUDA.* out of memory", str(error))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(said))


def is_read_failure(error: BaseException) -> bool:
    """Whether the system failed to read a file. A damaged archive only makes it seek too far."""
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


def require_extra(package: str, flag: str) -> None:
    if not importlib.util.find_spec(package):
        raise UserError(f"{flag} needs a package that is missing. Run: pip install {package}")
