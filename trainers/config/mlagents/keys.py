"""Reading a nested section key by key, so that none goes unnoticed."""

import logging
from collections.abc import Mapping
from typing import Any

from ...errors import unknown
from ...setting_fields import Setting
from ..parse import convert, mapping, spelling


class Keys:
    """A nested section as paths, which are taken one by one until none is left."""

    def __init__(self, section: object, label: str) -> None:
        self.label = label
        self.left: dict[str, Any] = {}
        self.unhonoured: list[str] = []  # though they were taken
        self._asked: list[str] = []
        self._add("", mapping(section, label))
        self._given = dict(self.left)

    def take(self, key: str, field: Setting, default: Any) -> Any:
        self._asked.append(key)
        value = self.left.pop(key, None)
        return default if value is None else convert(field, value, f"{key} of {self.label}")

    def has(self, section: str) -> bool:
        """Whether it is there, even as `{}`, and is not null."""
        self._asked.append(f"{section}/")
        empty = self._given.get(section) == {}
        return empty or any(key.startswith(f"{section}/") for key in self._given)

    def finish(self, passed_over: Mapping[str, tuple[str, ...]]) -> None:
        ignored = dict.fromkeys(self.unhonoured)
        known = [*self._asked, *passed_over]
        for key, value in self.left.items():
            part = next((it for it in passed_over if f"{key}/".startswith(f"{it}/")), None)
            if part is None and any(it.startswith(f"{key}/") for it in known):
                mapping(value, f"{key} of {self.label}")  # an empty section is fine
            elif part is None:
                raise unknown(f"key of {self.label}:", key, known)
            elif value is not None and str(value).lower() not in passed_over[part]:
                ignored[part] = None
        if ignored:
            logging.getLogger("troupe").warning(
                "troupe cannot honour these of %s: %s.", self.label, ", ".join(ignored)
            )

    def _add(self, prefix: str, section: Mapping[str, Any]) -> None:
        for key, value in section.items():
            if isinstance(value, dict) and value:
                self._add(f"{prefix}{spelling(key)}/", value)
            else:
                self.left[prefix + spelling(key)] = value
