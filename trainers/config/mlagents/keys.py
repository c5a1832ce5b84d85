"""Reading a nested section key by key, so that no key goes unnoticed."""

from collections.abc import Mapping
from typing import Any

from ...contract import warn
from ...errors import unknown
from ...setting_fields import Setting
from ..values import convert, mapping, spelling

# The types of keys that match no setting of troupe's.
TEXT, BOOLEAN = Setting("", str, ""), Setting("", bool, False)
FALSE = ("false",)


class KeyReader:
    """A nested section, flattened to paths such as `a/b` that are taken one by one."""

    def __init__(self, section: object, label: str) -> None:
        self.label = label
        self.unread: dict[str, Any] = {}
        self.ignored: list[str] = []  # keys that were taken, but have no effect
        self._asked: list[str] = []
        self._flatten("", mapping(section, label))
        self._given = dict(self.unread)

    def take(self, key: str, field: Setting, default: Any = None) -> Any:
        self._asked.append(key)
        value = self.unread.pop(key, None)
        return default if value is None else convert(field, value, f"{key} of {self.label}")

    def has(self, section: str) -> bool:
        """Return whether the section is there, even as `{}`, and is not null."""
        self._asked.append(f"{section}/")
        is_empty = self._given.get(section) == {}
        return is_empty or any(key.startswith(f"{section}/") for key in self._given)

    def finish(self, unsupported: Mapping[str, tuple[str, ...]]) -> None:
        """Refuse unknown keys, and warn of `unsupported` ones unless they have a listed value."""
        known = [*self._asked, *unsupported]
        for key, value in self.unread.items():
            part = next((path for path in unsupported if f"{key}/".startswith(f"{path}/")), None)
            if part is None and any(path.startswith(f"{key}/") for path in known):
                mapping(value, f"{key} of {self.label}")  # an empty section is fine
            elif part is None:
                name = key.rpartition("/")[2]
                places = sorted({path for path in known if path.rpartition("/")[2] == name})
                hint = f"It belongs at {' or '.join(places)}." if places else ""
                raise unknown(f"key of {self.label}:", key, known, hint)
            elif value is not None and str(value).lower() not in unsupported[part]:
                self.ignored.append(part)
        if ignored := ", ".join(dict.fromkeys(self.ignored)):
            warning = f"troupe cannot honour these of {self.label}: {ignored}."
            warn(warning)

    def _flatten(self, prefix: str, section: Mapping[str, Any]) -> None:
        for key, value in section.items():
            if isinstance(value, dict) and value:
                self._flatten(f"{prefix}{spelling(key)}/", value)
            else:
                self.unread[prefix + spelling(key)] = value
