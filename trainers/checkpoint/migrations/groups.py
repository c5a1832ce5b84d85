"""Format 5 stores a group's rows once a tick, where format 4 had a table of each row's mates."""

from typing import Any

import numpy as np

from .. import state


def from_format_4(data: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(in_flight := data["underway"], dict):
        return data
    learners = {
        name: saved | {"experience": _with_lists(saved["experience"])}
        for name, saved in in_flight["learners"].items()
    }
    return data | {"underway": in_flight | {"learners": learners}}


def _with_lists(experience: dict[str, Any]) -> dict[str, Any]:
    if "links" not in experience or "priorities" in experience:  # only rollouts have changed
        return experience
    terminal = state.as_arrays(experience["tape"]["terminal"])
    mates = state.as_arrays(experience["links"]["table"])[: len(terminal)]
    table = np.column_stack([np.where(terminal, -1, np.arange(len(terminal))), mates])
    members, counts = table[table != -1], (table != -1).sum(1)
    lists = {"size": len(members), "members": members, "first": counts.cumsum() - counts}
    kept = {name: value for name, value in experience.items() if name != "links"}
    return kept | {"lists": state.capture(lists | {"counts": counts})}
