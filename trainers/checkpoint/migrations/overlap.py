"""Format 8 adds the state of learning in the background: the weights that act, and a row."""

from .early import Data


def from_format_7(data: Data) -> Data:
    """Earlier runs learned in turn, so the stored policy is the one that was acting."""
    if isinstance(in_flight := data["in_flight"], dict):
        return data | {"in_flight": in_flight | {"overlap": {}}}
    return data
