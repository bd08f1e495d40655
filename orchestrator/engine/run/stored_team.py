"""A team as stored JSON, and the live functions behind its names."""

from dataclasses import dataclass, field

from orchestrator.core import code, jsontext
from orchestrator.core.definitions import stored
from orchestrator.core.definitions.definition import walk
from orchestrator.core.definitions.stored import Functions
from orchestrator.core.definitions.team import Team, as_team
from orchestrator.core.errors import StorageError
from orchestrator.core.memo import once_per_object
from orchestrator.teams.kinds import KINDS

FORMAT = 1


@dataclass(frozen=True)
class StoredTeam:
    body: str
    digest: str
    functions: Functions
    """The live team's functions and those of its possible guests, by their stored names."""
    local: Functions = field(default_factory=dict)
    """Those of the team's functions that no other process can import, by their path in it."""


def freeze(team: Team) -> StoredTeam:
    functions: Functions = {}
    data = {"format": FORMAT, "team": stored.as_data(team, functions, taken=references(team))}
    local = {
        name.removeprefix(code.LOCAL_PREFIX): function
        for name, function in functions.items()
        if name.startswith(code.LOCAL_PREFIX)
    }
    functions |= stored.functions_of_guests(team)
    return StoredTeam(jsontext.encode(data), jsontext.digest(data), functions, local)


def thaw(body: str) -> Team:
    data = jsontext.decode(body)
    if data["format"] > FORMAT or data["team"]["kind"] not in KINDS:
        raise StorageError(
            "this run's team was stored by a newer release. Upgrade orchestrator.",
            code="FORMAT_TOO_NEW",
        )
    return stored.from_data(as_team, data["team"])


@once_per_object
def references(team: Team) -> list[str]:
    return [part.name for _, part in walk(team) if isinstance(part, code.Reference)]
