"""Reading a file of demonstrations in any supported format."""

import dataclasses
from pathlib import Path

from .. import files
from ..batches import Episode
from ..contract import UserError, read_demo, warn
from . import npz, pickles, records, unity
from .episodes import MAX_BYTES, Demonstrations, InvalidFile, require_size
from .minari import dataset, store

# Unity's recordings hold its protobuf messages, which only `envs` can decode.


def read(name: str, late: bool | None = None) -> Demonstrations:
    """`late` says whether a `.demo` file stores each action one record after its observation."""
    path = Path(name)
    try:
        if not (demos := dataset.read(path) if path.is_dir() else _read_file(path, late)).episodes:
            raise InvalidFile("has no episodes")
        return demos
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None
    except InvalidFile as error:
        raise UserError(f"{name} {error}. Give --demos another file, or record it again.") from None


def _read_file(path: Path, late: bool | None) -> Demonstrations:
    if not path.is_file():
        if minari_id := store.id_of(path):
            raise UserError(
                f"There is no file {minari_id}, and no such Minari dataset in {store.folder()}. "
                f"troupe downloads nothing, so fetch it first: minari download {minari_id}"
            )
        raise UserError(f"There is no file {path}. Check the path that --demos gives.")
    if path.name == dataset.HDF5_FILE:
        return dataset.read(path.parent)
    if not path.stat().st_size:
        raise InvalidFile("is empty")
    require_size(path.stat().st_size)
    return dataclasses.replace(_read_any(path, late), digest=files.digest(path))


def _read_any(path: Path, late: bool | None) -> Demonstrations:
    if path.suffix.lower() == ".demo":
        return _read_demo(path, late)
    with path.open("rb") as file:
        magic = file.read(2)
    if magic == b"PK":
        return npz.read(path)
    if magic[:1] not in b"\x80(]}":
        raise InvalidFile("is not a .npz archive, a Unity .demo or a pickle")
    return Demonstrations(str(path), records.episodes_of(pickles.loads(path.read_bytes())))


def _read_demo(path: Path, late: bool | None) -> Demonstrations:
    data = read_demo(path, late, MAX_BYTES)
    if data["guessed"]:
        position = "come a record after" if data["late"] else "stand beside"
        warn(
            f"Taking the actions of {path.name} to {position} their observations. "
            f"If they do not, add --set late_actions={str(not data['late']).lower()}."
        )
    episodes = [Episode(**fields) for fields in data["episodes"]]
    spec = unity.recorded_spec(data["spec"], data["declares_chw"])
    return Demonstrations(str(path), episodes, spec, data["behavior"], {"env": "unity"})
