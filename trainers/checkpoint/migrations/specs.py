"""What format 5 changed in stored layouts: those of Unity scenes hold the package's version."""

from typing import Any

from ...unity import declared_order, unversioned


def from_format_4(data: dict[str, Any]) -> dict[str, Any]:
    if "time_scale" not in data["config"]:  # which only a Unity run has
        return data
    declares_chw = declared_order(*(it["layout"] for it in data["behaviors"].values()))
    behaviors = {
        name: {**it, "layout": unversioned(it["layout"], declares_chw)}
        for name, it in data["behaviors"].items()
    }
    return {**data, "behaviors": behaviors}
