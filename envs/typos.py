"""Finding the name that a mistyped one stands for, and never one that merely looks like it."""

import itertools
import re
from collections.abc import Iterable

_MIN_LENGTH = 4  # below it, one letter tells names apart: tqc is not tac, and rnd is not rnn
_KEYBOARD = "qwertyuiop asdfghjkl zxcvbnm"


def intended(name: str, choices: Iterable[str]) -> str | None:
    """The one choice that differs from `name` only in case and separators, or else by one slip."""
    typed, letters = _letters(name), {choice: _letters(choice) for choice in choices}
    matches = [choice for choice in letters if letters[choice] == typed]
    matches = matches or [choice for choice in letters if _is_slip(typed, letters[choice])]
    return matches[0] if len(matches) == 1 else None


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _is_slip(typed: str, right: str) -> bool:
    """Whether two letters are swapped, or one is doubled, added, left out or replaced."""
    start = _shared_length(typed, right)
    end = _shared_length(typed[start:][::-1], right[start:][::-1])
    given, wanted = typed[start : len(typed) - end], right[start : len(right) - end]
    if any(map(str.isdigit, given + wanted)):  # td7 is not td3
        return False
    if len(given) == 2 and given == wanted[::-1]:
        return True
    if not start or max(len(given), len(wanted)) > 1:  # a first letter is seldom wrong
        return False
    if given and wanted and len(right) == _MIN_LENGTH:  # trpi is trpo, but drqn is not ddqn
        return given + wanted in _KEYBOARD or wanted + given in _KEYBOARD
    return len(right) >= _MIN_LENGTH or given == right[start - 1]


def _shared_length(one: str, other: str) -> int:
    return len([*itertools.takewhile(bool, map(str.__eq__, one, other))])
