"""Building errors that the user can fix, and recognizing those of the system."""

import difflib
import errno
import importlib.util
import re
from collections.abc import Iterable

from .contract import UserError


def unknown(what: str, name: str, choices: Iterable[str], hint: str = "") -> UserError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0)
    guess = f" The nearest is '{by_lowercase[nearest[0]]}'." if nearest else ""
    return UserError(f"Unknown {what} '{name}'.{guess} {hint}".rstrip())


def is_out_of_memory(error: BaseException) -> bool:
    """This reads the message, since on the CPU torch raises a plain `RuntimeError`."""
    matches = re.search("CPUAllocator|bad_alloc|CUDA.* out of memory", str(error))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(matches))


def is_read_failure(error: BaseException) -> bool:
    """Whether the system failed to read a file. A damaged archive gives EINVAL, from a bad seek."""
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


def require_extra(package: str, flag: str) -> None:
    if not importlib.util.find_spec(package):
        raise UserError(f"{flag} needs a package that is missing. Run: pip install {package}")
