"""Filming an environment into an MP4."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import imageio_ffmpeg
import numpy as np

from ..errors import UserError
from ..networks.policy import Policy
from .evaluation import play

if TYPE_CHECKING:
    from envs.batch import Env

_MOST_FPS = 30
_LEAST_HEIGHT = 256  # camera sensors are tiny


class Film:
    """Give it ticks until it is full. The file appears, whole, on `finish`."""

    def __init__(self, env: Env, path: Path, seconds: float) -> None:
        self.path, self._env = path, env
        self._partial = path.with_name(f".{path.stem}.partial")
        self._every = math.ceil(env.fps / _MOST_FPS)
        self._ticks, self._length = 0, max(seconds * env.fps, 1)
        self._encoder: Generator[None, bytes | None, None] | None = None

    def tick(self) -> bool:
        """Film this tick, and say whether there is room for more."""
        if self._ticks % self._every == 0:
            picture = self._env.render()
            zoom = math.ceil(_LEAST_HEIGHT / len(picture))
            picture = picture.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else picture
            height, width = (side - side % 2 for side in picture.shape[:2])  # as H.264 needs
            try:
                self._encoder = self._encoder or self._start(width, height)
                self._encoder.send(np.ascontiguousarray(picture[:height, :width]).tobytes())
            except (OSError, RuntimeError) as error:
                cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[0]
                raise UserError(f"Cannot write the video {self.path}: {cause}.") from None
        self._ticks += 1
        return self._ticks < self._length

    def finish(self) -> None:
        assert self._encoder
        self._encoder.close()
        self._partial.replace(self.path)

    def discard(self) -> None:
        if self._encoder:
            self._encoder.close()
        with contextlib.suppress(OSError):
            self._partial.unlink()

    def _start(self, width: int, height: int) -> Generator[None, bytes | None, None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._partial.touch()
        encoder: Generator[None, bytes | None, None] = imageio_ffmpeg.write_frames(
            str(self._partial.absolute()),
            (width, height),
            fps=self._env.fps / self._every,
            codec="libx264",
            quality=None,
            macro_block_size=1,
            ffmpeg_log_level="error",
            output_params=["-preset", "veryfast", "-movflags", "+faststart", "-f", "mp4"],
        )
        encoder.send(None)
        return encoder


def film(policies: Mapping[str, Policy], env: Env, path: Path, seconds: float) -> None:
    """Reset the environment and film the policies at play."""
    reel = Film(env, path, seconds)
    try:
        for _ in play(policies, env):
            if not reel.tick():
                break
        reel.finish()
    finally:
        reel.discard()
