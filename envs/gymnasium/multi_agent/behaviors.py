"""Sorting a PettingZoo environment's agents into behaviors and teams."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ...errors import UserError
from ..failures import explain


@dataclass(frozen=True)
class Role:
    """The agents of one behavior in one copy."""

    agents: list[Hashable]
    team: int
    observation_space: object
    action_space: object


def roles(name: str, env: Any) -> dict[str, Role]:
    """By behavior, in the order of `possible_agents`."""
    try:
        listed = env.possible_agents
        # A set's order would differ between processes.
        agents = sorted(listed, key=str) if isinstance(listed, set) else [*dict.fromkeys(listed)]
        spaces = {it: (env.observation_space(it), env.action_space(it)) for it in agents}
    except Exception as error:
        raise explain(name, "to give its agents' spaces", error) from error
    if not agents:
        raise UserError(f"{name} has no agents. List all that may ever play in possible_agents.")
    found: dict[str, Role] = {}
    names, teams = _names(spaces), _teams(name, env, agents)
    for agent in agents:
        team = teams[agent]
        behavior = f"{names[agent]}?team={team}" if team else names[agent]
        found.setdefault(behavior, Role([], team, *spaces[agent])).agents.append(agent)
    return found


def _names(spaces: Mapping[Hashable, object]) -> dict[Hashable, str]:
    """Where one stem has several kinds of space, each kind is named after its first agent."""
    leaders: dict[str, list[Hashable]] = {}  # the first agent of each kind, by stem
    leader_of = {}
    for agent, own in spaces.items():
        kinds = leaders.setdefault(_stem(agent), [])
        if not any(spaces[it] == own for it in kinds):
            kinds.append(agent)
        leader_of[agent] = next((it for it in kinds if spaces[it] == own), agent)
    titles = {kinds[0]: stem for stem, kinds in leaders.items() if len(kinds) == 1}
    for leader in leader_of.values():
        if leader not in titles:
            title = _spelt(leader)
            while title in titles.values():
                title += "_"
            titles[leader] = title
    return {agent: titles[leader] for agent, leader in leader_of.items()}


def _spelt(agent: Hashable) -> str:
    """An id in characters that suit a file's name and a log: ("red", 0) is red_0, 7 is agent_7."""
    text = " ".join(map(str, agent)) if isinstance(agent, tuple) else str(agent)
    words = re.findall(r"[^\W_]+(?:[_-]+[^\W_]+)*", text)
    return "_".join(words if any(map(str.isalpha, text)) else ["agent", *words])


def _stem(agent: Hashable) -> str:
    return re.sub(r"[_-]*\d+$", "", _spelt(agent))


def _teams(name: str, env: Any, agents: Sequence[Hashable]) -> dict[Hashable, int]:
    """A `teams` that names no agent is the environment's own business."""
    for layer in (env, getattr(env, "unwrapped", env)):
        teams = getattr(layer, "teams", None)
        if isinstance(teams, Mapping) and any(agent in teams for agent in agents):
            for agent in agents:
                if not isinstance(teams.get(agent), Integral):
                    raise UserError(
                        f"{name} puts {agent!r} on team {teams.get(agent)!r}. "
                        "Make its teams give a whole number for each of possible_agents."
                    )
            return {agent: int(teams[agent]) for agent in agents}
    return dict.fromkeys(agents, 0)
