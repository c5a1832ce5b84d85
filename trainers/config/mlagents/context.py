"""What the readers of a trainer file's sections share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...contract import UserError
from ...setting_fields import Setting, fields
from ...settings import OnPolicy
from ..run_settings import RunSettings
from .keys import KeyReader


@dataclass(frozen=True)
class CommandContext:
    """The parts of the command line that affect how a trainer file is read."""

    algorithm: str | None  # overrides the file's
    trains: bool
    loads: bool  # whether it starts from a stored policy, by --load or --resume
    reads_demos: bool  # whether the files under `demo_path` will be read
    allows_memory: bool  # False if the stored policy is not recurrent
    fresh: Collection[str] = ()  # sections that start from scratch, beside others that load


class UnsupportedSection(UserError):
    """troupe cannot train the behavior as its section asks."""


Table = Mapping[str, tuple[str, Any]]  # ML-Agents' key: troupe's setting, and ML-Agents' default
KNOWN = fields(RunSettings, OnPolicy)


def take_all(keys: KeyReader, table: Table, known: Mapping[str, Setting] = KNOWN) -> dict[str, Any]:
    return {name: keys.take(key, known[name], default) for key, (name, default) in table.items()}


def take_section(keys: KeyReader, section: str, table: Table) -> dict[str, Any]:
    """Return the section's settings, or nothing if it is absent."""
    is_present = keys.has(section)
    values = take_all(keys, {f"{section}/{key}": row for key, row in table.items()})
    return values if is_present else {}
