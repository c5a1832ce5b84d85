"""Opens ports, starts builds, and waits until a scene is running."""

import logging
import math
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import UserError
from .listener import BusyPortError, Listener
from .player import Player
from .process import Process
from .scene import Scene

EDITOR_PORT = 5004
FIRST_BUILD_PORT = 5005
EDITOR_TIMEOUT = 300.0
BUILD_TIMEOUT = 120.0

logger = logging.getLogger("troupe")


def await_editor(
    *, seed: int, host: str, port: int | None, max_steps: int | None, timeout: float | None
) -> Scene:
    """The scene that the editor plays next."""
    start_timeout = EDITOR_TIMEOUT if timeout is None else timeout
    listener = Listener(host, EDITOR_PORT if port is None else port)
    player = Player(listener, process=None)
    try:
        logger.warning(f"Waiting for Play in the Unity editor on port {listener.port}")
        player.greet(seed, start_timeout)
        return Scene(
            [player],
            name="unity",
            kind="editor",
            blind=False,
            max_steps=max_steps,
            start_timeout=start_timeout,
            step_timeout=math.inf if timeout is None else timeout,  # people press Pause
        )
    except BaseException:
        player.close()
        raise


def start_builds(
    build: Path,
    *,
    copies: int,
    seed: int,
    host: str,
    port: int | None,
    graphics: bool,
    scene: str | None,
    max_steps: int | None,
    timeout: float | None,
) -> Scene:
    """The scene of a build, running in `copies` processes."""
    timeout = BUILD_TIMEOUT if timeout is None else timeout
    arguments = [] if graphics else ["-batchmode", "-nographics"]
    if scene:
        arguments += ["--mlagents-scene-name", scene]
    with ExitStack() as on_failure:
        players = []
        for copy in range(copies):
            listener = _first_free(host) if port is None else Listener(host, port + copy)
            players.append(_start(build, arguments, listener))
            on_failure.callback(players[-1].close)
        for copy, player in enumerate(players):
            player.greet(seed + copy, timeout)
        running = Scene(
            players,
            name=str(build),
            kind="unity",
            blind=not graphics,
            max_steps=max_steps,
            start_timeout=timeout,
            step_timeout=timeout,
        )
        on_failure.pop_all()
    return running


def _start(build: Path, arguments: list[str], listener: Listener) -> Player:
    try:
        return Player(listener, Process(build, ["--mlagents-port", str(listener.port), *arguments]))
    except BaseException:
        listener.close()
        raise


def _first_free(host: str) -> Listener:
    for port in range(FIRST_BUILD_PORT, 2**16):
        with suppress(BusyPortError):
            return Listener(host, port)
    raise UserError(f"Every port from {FIRST_BUILD_PORT} up is in use. Pick a free one with -p.")
