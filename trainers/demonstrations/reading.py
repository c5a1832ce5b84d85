"""From a file of any format that we know to its demonstrations."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .. import files
from ..contract import UserError
from . import lists, npz, pickles, unity
from .episodes import MOST_BYTES, Demonstrations, Episode, Flaw, require_size

# Unity's recordings are in its own messages, which only `envs` can decode.
ReadUnity = Callable[[Path, bool | None, float], Mapping[str, Any]]


def read(
    name: str, late: bool | None = None, read_unity: ReadUnity | None = None
) -> Demonstrations:
    """`late` says whether a `.demo` file has each action a record after its observation."""
    path = Path(name)
    try:
        if not path.is_file():
            raise UserError(f"There is no file {name}. Check the path that --demos gives.")
        if not path.stat().st_size:
            raise Flaw("is empty")
        require_size(path.stat().st_size)
        shown = _unity(path, read_unity, late) if path.suffix.lower() == ".demo" else _other(path)
        if not shown.episodes:
            raise Flaw("has no episodes")
        digest = files.digest(path)
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None
    except Flaw as flaw:
        raise UserError(f"{name} {flaw}. Give --demos another file, or record it again.") from None
    return dataclasses.replace(shown, digest=digest)


def _other(path: Path) -> Demonstrations:
    with path.open("rb") as file:
        first = file.read(2)
    if first == b"PK":
        return unity.with_doubts(npz.read(path))
    if first[:1] not in b"\x80(]}":
        raise Flaw("is not a .npz archive, a Unity .demo or a pickle")
    return Demonstrations(str(path), lists.episodes_of(pickles.loads(path.read_bytes())))


def _unity(path: Path, read_unity: ReadUnity | None, late: bool | None) -> Demonstrations:
    if not read_unity:
        raise UserError(f"{path} was recorded in Unity. Train on it with a Unity scene.")
    data = read_unity(path, late, MOST_BYTES)
    if data["guessed"]:
        reading = "come a record after" if data["late"] else "stand beside"
        logging.getLogger("troupe").warning(
            f"Taking the actions of {path.name} to {reading} their observations. "
            f"If they do not, add --set late_actions={str(not data['late']).lower()}."
        )
    episodes = [Episode(**it) for it in data["episodes"]]
    spec = unity.recorded_spec(data["spec"], data["declares_chw"])
    return Demonstrations(str(path), episodes, spec, data["behavior"], {"env": "unity"})
