"""Walking from an environment's outermost wrapper to the environment itself."""

from typing import Any


def layers(env: Any) -> list[Any]:
    found = [env]
    while hasattr(inner := attributes(found[-1]).get("env"), "step") and inner not in found:
        found.append(inner)
    return found


def attributes(value: object) -> dict[str, Any]:
    """Without `getattr`, which a proxy would pass on to its simulator or its robot."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}
