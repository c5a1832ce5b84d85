"""Summing the rewards that a group of agents shares, over the group's own episodes.

A member that dies early misses the group's later rewards, so its return is not the group's.
"""

from collections.abc import Mapping
from typing import Any

from ...contract import Step
from ...state_keys import state_keys
from .episodes import EpisodeResult

GroupEpisode = tuple[list[str], EpisodeResult]  # the members' behaviors; the slot is the group


class GroupTracker:
    """A group's episode ends with that of its last member, in whichever behavior."""

    STATE = state_keys("ticks", "groups", "members")

    def __init__(self) -> None:
        self.ticks = 0
        self.groups: dict[int, dict[str, Any]] = {}  # each has a start, a total and behaviors
        # By behavior and slot: the agent's group, and the group's total at the agent's last row.
        self.members: dict[tuple[str, int], tuple[int, float]] = {}

    def add(self, steps: Mapping[str, Step]) -> list[GroupEpisode]:
        """Count one tick, and return the groups' episodes that it ends."""
        if not self.members and all(step.group_rewards is None for step in steps.values()):
            return []
        self.ticks += 1
        # All endings come first, since a group begins again within the tick that ends it.
        left = set()
        for behavior, step in steps.items():
            for row, slot in enumerate(step.slots[: len(step.terminated)].tolist()):
                if member := self.members.pop((behavior, slot), None):
                    self._earn(*member, step, row)
                    left.add(member[0])
        over = sorted(left - {group for group, _ in self.members.values()}) if left else []
        ended = [self._episode(group, self.groups.pop(group), True) for group in over]
        joining = []
        for behavior, step in steps.items():
            for row, slot in [*enumerate(step.slots.tolist())][len(step.terminated) :]:
                if member := self.members.get((behavior, slot)):
                    self.members[behavior, slot] = member[0], self._earn(*member, step, row)
                elif step.group_rewards is not None and step.groups is not None:
                    joining.append((behavior, slot, int(step.groups[row])))
        for behavior, slot, group in joining:
            if group:
                self._join(behavior, slot, group)
        return ended

    def open_episodes(self) -> list[GroupEpisode]:
        return [self._episode(group, state, False) for group, state in self.groups.items()]

    def abandon(self) -> None:
        self.groups, self.members = {}, {}

    def _earn(self, group: int, total: float, step: Step, row: int) -> float:
        """Every member gets each reward, so the latest one to report knows the group's total."""
        total += 0.0 if step.group_rewards is None else float(step.group_rewards[row])
        self.groups[group]["total"] = total
        return total

    def _join(self, behavior: str, slot: int, group: int) -> None:
        state = self.groups.setdefault(group, {"start": self.ticks, "total": 0.0, "behaviors": []})
        if behavior not in state["behaviors"]:
            state["behaviors"].append(behavior)
        self.members[behavior, slot] = group, state["total"]

    def _episode(self, group: int, state: Mapping[str, Any], is_over: bool) -> GroupEpisode:
        length = self.ticks - state["start"]
        episode = EpisodeResult(group, state["total"], length, is_over, is_complete=is_over)
        return state["behaviors"], episode
