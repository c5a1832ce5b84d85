"""Filming an environment into an MP4."""

from __future__ import annotations

import itertools
import math
import subprocess
from collections.abc import Iterable
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from ..files import WriteError, replacing, writing

_LEAST_HEIGHT = 256  # camera sensors are tiny


def encode(pictures: Iterable[np.ndarray], path: Path, fps: float) -> None:
    """The file appears whole, or not at all."""
    fitted = map(_fitted, pictures)
    if (first := next(fitted, None)) is None:
        return
    with replacing(path) as file, _ffmpeg(path, Path(file.name), first.shape, fps) as ffmpeg:
        assert ffmpeg.stdin
        try:
            for picture in itertools.chain([first], fitted):
                try:
                    ffmpeg.stdin.write(picture.tobytes())
                except OSError:  # it has ended, and its status tells why
                    break
        except BaseException:
            ffmpeg.kill()
            raise
        finally:
            _, errors = ffmpeg.communicate()
        if ffmpeg.returncode:
            lines = errors.decode(errors="replace").strip().splitlines()
            cause = lines[-1].rpartition(": ")[2] if lines else f"status {ffmpeg.returncode}"
            raise WriteError(f"Cannot write {path}: ffmpeg ended with {cause!r}. Check the disk.")


def _fitted(picture: np.ndarray) -> np.ndarray:
    zoom = math.ceil(_LEAST_HEIGHT / len(picture))
    picture = picture.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else picture
    height, width = (side - side % 2 for side in picture.shape[:2])  # as H.264 needs
    return picture[:height, :width]


def _ffmpeg(path: Path, draft: Path, shape: tuple[int, ...], fps: float) -> subprocess.Popen[bytes]:
    """imageio's own writer never looks at ffmpeg's exit status."""
    try:
        program = imageio_ffmpeg.get_ffmpeg_exe()
    except RuntimeError as error:
        raise WriteError(f"Cannot write {path}: {error}") from None
    source = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {fps} -i -"
    result = "-c:v libx264 -pix_fmt yuv420p -preset veryfast -movflags +faststart -f mp4"
    with writing(path):
        return subprocess.Popen(
            [program, *f"-y -xerror -v error {source} {result}".split(), draft.absolute()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,  # a terminal's Ctrl-C is for this process to act on
        )
