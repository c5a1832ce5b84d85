"""From each checkpoint format to the next, as pure functions on plain dictionaries.

No other module knows what an earlier format held. A checkpoint's in-flight state is a dictionary
only on a resume. Otherwise it may be None, or the name of the file that holds it.
"""

from collections.abc import Callable
from pathlib import Path

from ...contract import UserError
from . import critics, early, memory, names, overlap, privileged, scaling, scores, tasks
from .early import Data

VERSION = 10
_STEPS: dict[int, Callable[[Data], Data]] = {
    1: early.from_format_1,
    2: early.from_format_2,
    4: early.from_format_4,
    5: names.from_format_5,
    6: scores.from_format_6,
    7: overlap.from_format_7,
    8: critics.from_format_8,
    9: lambda data: scaling.from_format_9(tasks.from_format_9(privileged.from_format_9(data))),
}


def require_known(data: Data, path: Path) -> None:
    if (version := data["version"]) not in range(1, VERSION + 1):
        raise UserError(
            f"{path} has format {version}, and this troupe reads up to {VERSION}. Upgrade troupe."
        )


def upgraded(data: Data, read_experience: Callable[[str], Data | None] = lambda _: None) -> Data:
    """A checkpoint of any format, in the current one.

    `read_experience` gives the contents of the file that it names for its in-flight state. That
    file may have a later format, because a resume rewrites it first.
    """
    name = data.get(_in_flight_key(data["version"]))
    experience = read_experience(name) if isinstance(name, str) else None
    for version in range(data["version"], VERSION + 1):
        if experience and experience["version"] == version:
            data = data | {_in_flight_key(version): experience[_in_flight_key(version)]}
        if version in _STEPS:
            data = _STEPS[version](data)
    return memory.with_rnn(data)


def _in_flight_key(version: int) -> str:
    return "underway" if version < 6 else "in_flight"
