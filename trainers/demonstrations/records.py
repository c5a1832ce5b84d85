"""Episodes from pickled records, which other programs write without describing their spaces."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..batches import Episode
from .columns import ArrayBuilder, columns_of, is_record
from .episodes import EPISODE_BYTES, FileTooLarge, InvalidFile
from .pickles import Dumps


def episodes_of(data: Any) -> list[Episode]:
    """Without flags, an episode that is shorter than the longest is taken to have terminated."""
    arrays, parts = ArrayBuilder(), list[tuple[Episode, bool]]()
    for number, record in enumerate(_records(data, arrays), 1):
        try:
            parts += _split(columns_of(record, arrays), arrays)
        except FileTooLarge:
            raise
        except InvalidFile as problem:
            raise InvalidFile(f"{problem} in episode {number}") from None
    longest = max((len(episode.actions) for episode, _ in parts), default=0)
    return [
        episode if is_known else episode._replace(terminated=len(episode.actions) < longest)
        for episode, is_known in parts
    ]


def _records(data: Any, arrays: ArrayBuilder) -> list[Any]:
    """Each dump is a list of episodes, or a single one."""
    dumps = data if isinstance(data, Dumps) else [data]
    arrays.count(EPISODE_BYTES * sum(len(dump) for dump in dumps if isinstance(dump, list)))
    are_lists = [isinstance(dump, list) and all(map(is_record, dump)) for dump in dumps]
    singles = [dump for dump, is_list in zip(dumps, are_lists, strict=True) if not is_list]
    if not all(map(is_record, singles)):
        raise InvalidFile("is not a list of [observations, actions, rewards] episodes")
    # A very short [observations, actions] looks like two episodes, so the other dumps decide.
    has_pairs = any(isinstance(single, list) and len(single) == 2 for single in singles)
    return [
        record
        for dump, is_list in zip(dumps, are_lists, strict=True)
        for record in (dump if is_list and not (has_pairs and len(dump) == 2) else [dump])
    ]


def _split(columns: dict[str, np.ndarray], arrays: ArrayBuilder) -> Iterator[tuple[Episode, bool]]:
    """Split a record into episodes. Each comes with whether `terminated` is known for it."""
    observations, actions = columns["observations"], columns["actions"]
    if not (count := len(actions)):
        return
    no_flags = np.zeros(count, bool)
    truncated = columns.get("truncated", no_flags)
    # Gym's `done` includes time limits. An explicit `terminated` wins over a time limit.
    terminal = columns.get("terminated", columns.get("done", no_flags) & ~truncated)
    ends = terminal | truncated | columns.get("done", no_flags)
    ends[:-1] |= columns.get("first", no_flags)[1:]
    is_flagged = "terminated" in columns or "done" in columns
    if (successors := columns.get("next_observations")) is not None:
        jumps = successors[:-1].astype(np.float32) != observations[1:count].astype(np.float32)
        gaps = jumps.any(tuple(range(1, jumps.ndim))) & ~ends[:-1]
        ends[:-1] |= gaps
        is_flagged |= bool(gaps.any())  # rows may be shuffled, so their lengths mean nothing
    arrays.count(EPISODE_BYTES * int(ends.sum()))
    for start, stop in itertools.pairwise([0, *(np.flatnonzero(ends[:-1]) + 1).tolist(), count]):
        # If the final observation is missing, the last known one is repeated.
        last = observations[-1 if stop == count else stop - 1]
        last = last if successors is None else successors[stop - 1]
        rows = np.concatenate([observations[start:stop], [last]])
        masks = columns.get("action_masks")
        masks = None if masks is None else masks[[*range(start, stop), stop - 1]]
        terminated = bool(terminal[stop - 1])
        episode = Episode([rows], actions[start:stop], terminated, masks, in_space_order=True)
        yield episode, is_flagged or bool(truncated[stop - 1])
