"""Grouping a PettingZoo environment's agents into behaviors and teams."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ...errors import UserError
from ..failures import explain


@dataclass(frozen=True)
class BehaviorAgents:
    """The agents of one behavior in one copy."""

    agents: list[Hashable]
    team: int
    observation_space: Any
    action_space: Any


def group_agents(name: str, env: Any, own_teams: bool) -> dict[str, BehaviorAgents]:
    """Group the agents by behavior, in the order of `possible_agents`.

    Unless `env.teams` says otherwise, they are all on one team, or else on their `own_teams`.
    """
    try:
        listed = env.possible_agents
        # A set's order would differ between processes.
        agents = sorted(listed, key=str) if isinstance(listed, set) else [*dict.fromkeys(listed)]
        spaces = {
            agent: (_space(env, "observation_space", agent), _space(env, "action_space", agent))
            for agent in agents
        }
    except Exception as error:
        raise explain(name, "to give its agents' spaces", error) from error
    if not agents:
        raise UserError(f"{name} has no agents. List all that may ever play in possible_agents.")
    found: dict[str, BehaviorAgents] = {}
    names, teams = _behavior_names(spaces), _teams(name, env, agents)
    for agent in agents:
        team = teams[agent] if teams else agents.index(agent) if own_teams else 0
        behavior = f"{names[agent]}?team={team}" if team else names[agent]
        found.setdefault(behavior, BehaviorAgents([], team, *spaces[agent])).agents.append(agent)
    return found


def _space(env: Any, kind: str, agent: Hashable) -> Any:
    """RLlib and early PettingZoo have dictionaries of spaces, such as `action_spaces`."""
    method = getattr(env, kind, None)
    return method(agent) if callable(method) else getattr(env, f"{kind}s")[agent]


def _behavior_names(spaces: Mapping[Hashable, object]) -> dict[Hashable, str]:
    """Name each behavior by its agents' stem or, if their spaces differ, by its first agent."""
    leaders: dict[str, list[Hashable]] = {}  # the first agent of each kind, by stem
    leader_of = {}
    for agent, agent_spaces in spaces.items():
        stem = re.sub(r"[_-]*\d+$", "", _sanitize(agent))
        kinds = leaders.setdefault(stem, [])
        if not any(spaces[first] == agent_spaces for first in kinds):
            kinds.append(agent)
        leader_of[agent] = next((first for first in kinds if spaces[first] == agent_spaces), agent)
    names = {kinds[0]: stem for stem, kinds in leaders.items() if len(kinds) == 1}
    for leader in leader_of.values():
        if leader not in names:
            name = _sanitize(leader)
            while name in names.values():
                name += "_"
            names[leader] = name
    return {agent: names[leader] for agent, leader in leader_of.items()}


def _sanitize(agent: Hashable) -> str:
    """Make an id safe for file names and logs: ("red", 0) becomes red_0, and 7 becomes agent_7."""
    text = " ".join(map(str, agent)) if isinstance(agent, tuple) else str(agent)
    words = re.findall(r"[^\W_]+(?:[_-]+[^\W_]+)*", text)
    return "_".join(words if any(map(str.isalpha, text)) else ["agent", *words])


def _teams(name: str, env: Any, agents: Sequence[Hashable]) -> dict[Hashable, int]:
    """Read `env.teams`. One that names no agent means something else, and is ignored."""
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
    return {}
