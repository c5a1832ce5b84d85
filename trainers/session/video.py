"""Filming an environment into an MP4."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Mapping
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


def film(policies: Mapping[str, Policy], env: Env, path: Path, seconds: float) -> None:
    """Reset the environment and film the policies at play."""
    every = math.ceil(env.fps / _MOST_FPS)
    ticks = itertools.islice(play(policies, env), 0, max(math.ceil(seconds * env.fps), 1), every)
    encode((env.render() for _ in ticks), path, env.fps / every)


def encode(pictures: Iterable[np.ndarray], path: Path, fps: float) -> None:
    """The file appears whole, or not at all."""
    partial = path.with_name(f".{path.stem}.partial")
    encoder = None
    try:
        for picture in map(_fitted, pictures):
            with _explaining(path):
                encoder = encoder or _start(partial, picture.shape, fps)
                encoder.send(picture.tobytes())
        if encoder:
            encoder.close()
            with _explaining(path):
                partial.replace(path)
    finally:
        if encoder:
            encoder.close()
        with contextlib.suppress(OSError):
            partial.unlink()


def _fitted(picture: np.ndarray) -> np.ndarray:
    zoom = math.ceil(_LEAST_HEIGHT / len(picture))
    picture = picture.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else picture
    height, width = (side - side % 2 for side in picture.shape[:2])  # as H.264 needs
    return picture[:height, :width]


def _start(path: Path, shape: tuple[int, ...], fps: float) -> Generator[None, bytes | None, None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    encoder: Generator[None, bytes | None, None] = imageio_ffmpeg.write_frames(
        str(path.absolute()),
        (shape[1], shape[0]),
        fps=fps,
        codec="libx264",
        quality=None,
        macro_block_size=1,
        ffmpeg_log_level="error",
        output_params=["-preset", "veryfast", "-movflags", "+faststart", "-f", "mp4"],
    )
    encoder.send(None)
    return encoder


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[0]
        raise UserError(f"Cannot write the video {path}: {cause}.") from None
