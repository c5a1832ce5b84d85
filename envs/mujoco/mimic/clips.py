"""Reading a motion clip: DeepMimic's JSON, or an .npz of joint positions."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ...batch import Array
from ...errors import UserError
from .humanoid import LINKS, depth_first

VERSION = 1  # of the .npz
MAX_BYTES = 64 * 2**20
MAX_SECONDS = 600.0
_FORMATS = "Give a clip of DeepMimic's humanoid, or an .npz with qpos and fps."


@dataclass(frozen=True)
class Clip:
    path: Path
    qpos: Array  # [frames, nq]
    times: Array  # [frames], in seconds from 0
    loops: bool  # if so, the last frame is the first one of the next cycle


def read_clip(path: Path) -> Clip:
    try:
        if path.stat().st_size > MAX_BYTES:
            _refuse(path, f"is over {MAX_BYTES >> 20} MB. Cut it shorter.")
        clip = _read_npz(path) if path.suffix.lower() == ".npz" else _read_deepmimic(path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    if len(clip.qpos) < 2 or not (np.isfinite(clip.qpos).all() and np.isfinite(clip.times).all()):
        _refuse(path, "needs two frames or more, and only finite numbers.")
    if not (np.diff(clip.times) > 0).all():
        _refuse(path, "has a frame that lasts no time. Only the last one may.")
    if clip.times[-1] > MAX_SECONDS:
        _refuse(path, f"lasts over {MAX_SECONDS:g} seconds. Cut it shorter, or check its timing.")
    return clip


def _read_deepmimic(path: Path) -> Clip:
    """A frame is its duration, the root's position, and each joint's quaternion or angle."""
    try:
        data = {key.lower(): value for key, value in json.loads(path.read_bytes()).items()}
        frames = np.array(data["frames"], float)
    except json.JSONDecodeError as error:
        _refuse(path, f"is not JSON, at line {error.lineno}: {error.msg}. {_FORMATS}")
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        _refuse(path, f"has no Frames that are lists of numbers, all of one length. {_FORMATS}")
    jointed = [link for link in LINKS if link.kp]
    widths = [3, 4, *(1 if link.hinge else 4 for link in jointed)]
    if frames.ndim != 2 or frames.shape[1] != 1 + sum(widths):
        _refuse(path, f"does not have {1 + sum(widths)} numbers in each frame. {_FORMATS}")
    if (loop := str(data.get("loop", "none")).lower()) not in ("wrap", "true", "none", "false"):
        _refuse(path, f"has '{loop:.40}' as its Loop. Write wrap or none.")
    parts = np.split(frames[:, 1:], np.cumsum(widths)[:-1], axis=1)
    for part in parts:
        if part.shape[1] > 1:  # its y is up, and MuJoCo's z
            part[:, -2:] = part[:, [-1, -2]] * (-1, 1)
    joints = dict(zip(jointed, parts[2:], strict=True))
    qpos = np.hstack([*parts[:2], *(joints[link] for link in depth_first() if link in joints)])
    return Clip(path, qpos, np.append(0, frames[:-1, 0].cumsum()), loop in ("wrap", "true"))


def _read_npz(path: Path) -> Clip:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                _refuse(path, f"holds over {MAX_BYTES >> 20} MB. Cut it shorter.")
        with np.load(path, allow_pickle=False) as arrays:
            wanted = [key for key in arrays if key.lower() in ("qpos", "fps", "loop", "version")]
            data: dict[str, Any] = {key.lower(): arrays[key].astype(float) for key in wanted}
    except (OSError, UserError):
        raise
    except Exception:  # zipfile, zlib and numpy raise many types
        _refuse(path, "is not an .npz of numbers. Save it with numpy.savez.")
    if missing := [key for key in ("qpos", "fps") if key not in data]:
        _refuse(path, f"has no array '{missing[0]}'. It needs qpos, [frames, nq], and fps.")
    qpos = data.pop("qpos")
    for key, value in data.items():
        if value.size != 1:
            _refuse(path, f"has {value.size} numbers as its {key}. Give one.")
    numbers = {key: value.item() for key, value in data.items()}
    if numbers.get("version", VERSION) != VERSION:
        _refuse(path, f"is of version {numbers['version']:g}, not {VERSION}. Upgrade troupe.")
    if qpos.ndim != 2:
        _refuse(path, f"has a qpos of shape {[*qpos.shape]}, not [frames, nq].")
    if not numbers["fps"] > 0:
        _refuse(path, f"has {numbers['fps']:g} as its fps. Give its frames per second.")
    return Clip(path, qpos, np.arange(len(qpos)) / numbers["fps"], bool(numbers.get("loop")))


def _refuse(path: Path, problem: str) -> NoReturn:
    raise UserError(f"The motion {path} {problem}") from None
