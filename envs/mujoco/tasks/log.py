"""Turning MuJoCo's log off while a task is open.

It would print a line for each unstable episode, and leave a file in the user's folder. The setting
belongs to the whole process, and switching it around every step would slow small models down.
"""

import weakref

import mujoco

_holders: set[int] = set()
_before: list[mujoco.MjLogConfig] = []


def silence(holder: object) -> "weakref.finalize[[int], object]":
    """The log comes back once each holder has called its result, or has been collected."""
    if not _holders:
        _before[:] = [mujoco.MjLogConfig.get()]
    _holders.add(id(holder))
    config = mujoco.MjLogConfig.get()
    config.logto_console = config.logto_file = False
    config.set()
    return weakref.finalize(holder, _release, id(holder))


def _release(holder: int) -> None:
    _holders.discard(holder)
    if not _holders:
        _before[0].set()
