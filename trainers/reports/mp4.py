"""Encoding rendered frames as an MP4."""

import itertools
import math
import subprocess
from collections.abc import Iterable
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from ..files import WriteError, replacing, writing

_MIN_HEIGHT = 256  # camera sensors are tiny


def encode(images: Iterable[np.ndarray], path: Path, fps: float) -> None:
    """The file is written atomically."""
    resized = map(_resized, images)
    if (first := next(resized, None)) is None:
        return
    with replacing(path) as file, _ffmpeg(path, Path(file.name), first, fps) as ffmpeg:
        assert ffmpeg.stdin
        try:
            for image in itertools.chain([first], resized):
                try:
                    ffmpeg.stdin.write(image.tobytes())
                except OSError:  # ffmpeg has exited, and its status tells why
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


def _resized(image: np.ndarray) -> np.ndarray:
    zoom = math.ceil(_MIN_HEIGHT / len(image))
    image = image.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else image
    height, width = (side - side % 2 for side in image.shape[:2])  # as H.264 needs
    return image[:height, :width]


def _ffmpeg(path: Path, output: Path, image: np.ndarray, fps: float) -> subprocess.Popen[bytes]:
    """Start ffmpeg directly, since imageio's own writer ignores its exit status."""
    try:
        program = imageio_ffmpeg.get_ffmpeg_exe()
    except RuntimeError as error:
        raise WriteError(f"Cannot write {path}: {error}") from None
    source = f"-f rawvideo -pix_fmt rgb24 -s {image.shape[1]}x{image.shape[0]} -r {fps} -i -"
    result = "-c:v libx264 -pix_fmt yuv420p -preset veryfast -movflags +faststart -f mp4"
    with writing(path):
        return subprocess.Popen(
            [program, *f"-y -xerror -v error {source} {result}".split(), output.absolute()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,  # so that Ctrl-C reaches only the trainer
        )
