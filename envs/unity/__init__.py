"""Unity ML-Agents scenes, in the editor or in builds."""

import logging
from pathlib import Path

from ..batch import Env
from ..errors import UserError
from .builds import build_names, find_build

__all__ = ["build_names", "connect", "find_build"]


def connect(
    build: Path | None,
    *,
    copies: int = 1,
    seed: int = 0,
    port: int | None = None,
    host: str = "127.0.0.1",
    graphics: bool = False,
    scene: str | None = None,
    max_steps: int | None = None,
    timeout: float | None = None,
) -> Env:
    """Start `copies` of a build, or with None wait for Play in the editor.

    It returns once some agent has asked for a decision. `max_steps` resets a scene when one of
    its episodes has run that long. `timeout` limits every wait for a player, in seconds.
    """
    if copies < 1:
        raise UserError(f"Cannot run {copies} copies of a Unity scene. Give -c 1 or more.")
    if build is None and copies > 1:
        raise UserError(
            f"The Unity editor plays one copy of a scene, not {copies}. "
            "Leave out -c, or make a build and start it with -e PATH."
        )
    if max_steps is not None and max_steps < 1:
        raise UserError(f"Cannot cut episodes at {max_steps} steps. Give --max-step 1 or more.")

    from . import launch  # loads grpc and mlagents_envs

    if build is None:
        if scene:
            logging.getLogger("troupe").warning(
                f"Open {scene} yourself: the editor picks its scene."
            )
        return launch.await_editor(
            seed=seed, host=host, port=port, max_steps=max_steps, timeout=timeout
        )
    return launch.start_builds(
        build.absolute(),
        copies=copies,
        seed=seed,
        host=host,
        port=port,
        graphics=graphics,
        scene=scene,
        max_steps=max_steps,
        timeout=timeout,
    )
