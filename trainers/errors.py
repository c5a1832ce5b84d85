"""Building errors that the user can fix, and recognizing those of the system."""

import errno
import importlib.util
import re
from collections.abc import Iterable

from .contract import UserError, intended, without_team

_MAX_LISTED = 12


def unknown(what: str, name: str, choices: Iterable[str], hint: str = "") -> UserError:
    """The error for a name that is not among `choices`, with the one that it is a typo of."""
    names = {without_team(choice): choice for choice in choices}
    if meant := intended(without_team(name), names):
        hint = f"The nearest is '{names[meant]}'. {hint}"
    elif not hint and 0 < len(names) <= _MAX_LISTED:
        hint = f"Choose from {', '.join(names.values())}."
    return UserError(f"Unknown {what} '{name}'. {hint}".rstrip())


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
