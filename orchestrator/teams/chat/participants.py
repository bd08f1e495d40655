"""A participant of a chat is an agent, or a whole team that speaks as one."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import PlainValidator

from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.team import Team, as_team, is_team
from orchestrator.core.file_forms import written_as


@written_as("seated_team", lambda: [Team], required=["name"])
def _as_team(value: Any) -> Team:
    if isinstance(value, Team):
        return value
    if not isinstance(value, Mapping):
        raise ValueError("give a team here: a mapping with its kind, name and agents.")
    return as_team(value)


class TeamAgent(Agent):
    """A whole team that takes part as one agent. Its output is that participant's message."""

    team: Annotated[Team, PlainValidator(_as_team)]

    @property
    def needs_a_model(self) -> bool:
        return False


@written_as("participant", lambda: [Team, TeamAgent, Agent])
def as_participant(value: Any) -> Any:
    if is_team(value):
        team = _as_team(value)
        return TeamAgent(team.name, team.description, team=team)
    return TeamAgent(**value) if isinstance(value, Mapping) and "team" in value else value
