"""Tuned settings for particular environments, in one file for each kind of environment.

A file maps name patterns to what a config file may hold. Every pattern that matches applies.
"""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml


def matching(kind: str, name: str) -> list[dict[str, Any]]:
    """Return the presets for an environment, weakest first."""
    path = Path(__file__).with_name(f"{'unity' if kind == 'editor' else kind}.yaml")
    table = yaml.safe_load(path.read_text("utf-8")) if path.exists() else {}
    return [preset for pattern, preset in table.items() if fnmatchcase(name, pattern)]
