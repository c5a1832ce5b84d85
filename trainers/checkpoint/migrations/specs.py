"""What format 5 changed in stored specs: those of Unity scenes hold the package's version."""

from typing import Any

from ...unity import declared_order, unversioned


def from_format_4(data: dict[str, Any]) -> dict[str, Any]:
    if "time_scale" not in data["config"]:  # which only a Unity run has
        return data
    declares_chw = declared_order(*(saved["layout"] for saved in data["behaviors"].values()))
    behaviors = {
        name: {**saved, "layout": unversioned(saved["layout"], declares_chw)}
        for name, saved in data["behaviors"].items()
    }
    return {**data, "behaviors": behaviors}
