"""Encoding rendered frames as an MP4, and a small GIF of that for logs."""

import itertools
import math
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np

from ..files import WriteError, replacing, writing

_MIN_HEIGHT = 256  # camera sensors are tiny
_GIF_SECONDS, _GIF_FPS, _GIF_SIDE, _GIF_COLORS = 8, 10, 200, 32


class Video(NamedTuple):
    step: int
    path: Path  # of the MP4
    gif: bytes


def encode(images: Iterable[np.ndarray], path: Path, fps: float) -> None:
    """The file is written atomically."""
    resized = map(enlarged, images)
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
            raise _failure(path, errors, ffmpeg.returncode)


def as_gif(path: Path) -> bytes:
    """The start of an MP4, with few enough pixels and colors to keep in a log."""
    coarse = "'bitand(val,248)+4'"  # choosing among millions of colors would take many seconds
    filters = (
        f"fps={_GIF_FPS}:eof_action=pass,trim=duration={_GIF_SECONDS}",
        f"scale={_GIF_SIDE}:{_GIF_SIDE}:force_original_aspect_ratio=decrease:flags=area",
        f"lutrgb={coarse}:{coarse}:{coarse}",
        f"split[a][b];[a]palettegen={_GIF_COLORS}[colors];[b][colors]paletteuse=dither=none",
    )
    arguments = "-threads", "1", "-i", path.absolute(), "-vf", ",".join(filters), "-f", "gif", "-"
    with _start(path, arguments, subprocess.PIPE) as ffmpeg:
        gif, errors = ffmpeg.communicate()
    if ffmpeg.returncode or not gif:
        raise _failure(f"a GIF of {path}", errors, ffmpeg.returncode)
    return gif


def enlarged(image: np.ndarray) -> np.ndarray:
    zoom = math.ceil(_MIN_HEIGHT / len(image))
    image = image.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else image
    height, width = (side - side % 2 for side in image.shape[:2])  # as H.264 needs
    return image[:height, :width]


def _ffmpeg(path: Path, output: Path, image: np.ndarray, fps: float) -> subprocess.Popen[bytes]:
    source = f"-f rawvideo -pix_fmt rgb24 -s {image.shape[1]}x{image.shape[0]} -r {fps} -i -"
    result = "-c:v libx264 -pix_fmt yuv420p -preset veryfast -movflags +faststart -f mp4"
    return _start(path, [*f"{source} {result}".split(), output.absolute()], subprocess.DEVNULL)


def _start(path: Path, arguments: Iterable[str | Path], stdout: int) -> subprocess.Popen[bytes]:
    """Start ffmpeg directly, since imageio's own writer ignores its exit status."""
    try:
        program = imageio_ffmpeg.get_ffmpeg_exe()
    except RuntimeError as error:
        raise WriteError(f"Cannot write {path}: {error}") from None
    with writing(path):
        return subprocess.Popen(
            [program, "-y", "-xerror", "-v", "error", *arguments],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            start_new_session=True,  # so that Ctrl-C reaches only the trainer
        )


def _failure(what: Path | str, errors: bytes, status: int) -> WriteError:
    lines = errors.decode(errors="replace").strip().splitlines()
    cause = lines[-1].rpartition(": ")[2] if lines else f"status {status}"
    return WriteError(f"Cannot write {what}: ffmpeg ended with {cause!r}. Check the disk.")
