"""The code that a worker is started with: its teams, and its registry of functions."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.code import imports, namesakes
from orchestrator.code.origin import Origin
from orchestrator.code.registry import Registry
from orchestrator.core.code import LOCAL_PREFIX
from orchestrator.core.definitions.mcp import MCPServer
from orchestrator.core.definitions.stored import Functions, as_data, possible_guests
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.settings import default_model
from orchestrator.engine.run import stored_team
from orchestrator.store import registrations, runs
from orchestrator.store.transaction import Transaction
from orchestrator.teamfiles import loader

logger = logging.getLogger(__name__)

Code = str | Team
"""A module, a `.py` file, a team file, one team as `module:name`, or a team itself."""


@dataclass(frozen=True)
class ServedCode:
    teams: list[Team]
    registry: Registry

    @property
    def calls_models(self) -> bool:
        agents = (agent for team in self.teams for agent in (*team.members, *possible_guests(team)))
        return any(not agent.has_plain_policy for agent in agents)

    def register(self, tx: Transaction) -> None:
        """Store the teams, so that jobs can submit them by name. The last worker to start wins."""
        for team in sorted(self.teams, key=lambda team: team.name):  # one lock order for all
            uses_default = team.could_use_default_model()
            stored = stored_team.freeze(
                team.with_default_model(default_model() if uses_default else None)
            )
            if stored.local:
                logger.warning("%s uses a lambda or closure, so workers can't run it", team.name)
            elif sum(other.name == team.name for other in self.teams) > 1:
                logger.warning(
                    "several teams are named %s, so none is submitted by name", team.name
                )
            else:
                runs.add_definition(tx, stored.digest, stored.body)
                origin = Origin().with_functions(stored.functions)
                registrations.register_team(tx, team.name, stored.digest, origin.encode())


def load_code(sources: Iterable[Code]) -> ServedCode:
    teams: list[Team] = []
    packages: list[str] = []
    servers: Functions = {}
    for source in sources:
        if isinstance(source, Team):
            teams.append(source)
        elif not isinstance(source, str):
            raise UsageError(
                f"{source!r:.80} is not code to serve. Give a team, or a module's name."
            )
        elif loader.holds_a_team(source) or ":" in source:
            teams.append(loader.load(source).team)
        else:
            module = loader.import_code(source)
            packages.append(module.__name__)
            teams += loader.teams_in(module).values()
            defined = [value for value in vars(module).values() if isinstance(value, MCPServer)]
            as_data(defined, servers)

    frozen = {(stored := stored_team.freeze(team)).digest: (team, stored) for team in teams}
    of_teams: dict[str, Functions] = {}
    for team, stored in frozen.values():
        of_teams.setdefault(team.name, {}).update(
            (name, f) for name, f in stored.functions.items() if not name.startswith(LOCAL_PREFIX)
        )
    used = {name.partition(":")[0] for functions in of_teams.values() for name in functions}
    _refuse_namesakes({*packages, *used})
    return ServedCode([team for team, _ in frozen.values()], Registry(of_teams, packages, servers))


def _refuse_namesakes(modules: Iterable[str]) -> None:
    """Check once all is loaded, as a later folder can hide what an earlier one imports late."""
    by_root: dict[Path, list[str]] = {}
    for module in modules:
        if root := imports.import_root(module):
            by_root.setdefault(root, []).append(module)
    for root, names in by_root.items():
        namesakes.check_imports(names, root)
