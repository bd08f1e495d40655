"""The source of functions for a worker, which runs only the code that it was started with."""

from collections.abc import Iterable, Mapping

from orchestrator.code.resolver import Functions
from orchestrator.core import code
from orchestrator.core.code import Function
from orchestrator.core.definitions.definition import walk
from orchestrator.core.definitions.mcp import MCPServer
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import CodeError


class Registry:
    """The functions that a worker may run. A name in the database is not enough.

    A function that is defined inside the worker's packages serves any run. One that a loaded team
    merely uses serves only that team's runs, since another project may have a `tools:answer` of its
    own.
    """

    def __init__(
        self, of_teams: Mapping[str, Functions], packages: Iterable[str], shared: Functions
    ) -> None:
        """`of_teams` is by team name. `shared` has the MCP servers that the packages define."""
        self._of_teams = of_teams
        self._packages = tuple(packages)
        self._shared = dict(shared)

    def resolve(self, name: str, team: str) -> Function:
        """Return the function for a run of the team with that name, or raise CodeError.

        The resumer reads the missing name from the error, so each message opens with "NAME is".
        """
        if name in (own := self._of_teams.get(team, {})):
            return own[name]
        if name not in self._shared:
            self._shared[name] = self._import(name)
        return self._shared[name]

    def _import(self, name: str) -> Function:
        module = name.partition(":")[0]
        if not self._owns(module) or module.endswith("__main__"):
            if users := sorted(team for team, own in self._of_teams.items() if name in own):
                raise CodeError(
                    f"{name} is here only for runs of the team {' or '.join(map(repr, users))}, "
                    "since its module is not named in the worker's CODE"
                )
            raise CodeError(f"{name} is not in the code that this process was started with")
        try:
            function = code.import_function(name)
        except CodeError as error:
            raise CodeError(f"{name} is not to be had: {str(error).rstrip('.')}") from error
        # A name that the module merely imported, or a way out through attributes, is not its own.
        if not self._owns(code.module_of(function)):
            raise CodeError(f"{name} is imported there, and not defined there")
        return function

    def _owns(self, module: str) -> bool:
        return any(f"{module}.".startswith(f"{package}.") for package in self._packages)


def code_of(team: Team) -> dict[str, str]:
    """Return the names that a stored team may ask a registry for, and how a message shows each."""
    servers = (part for _, part in walk(team) if isinstance(part, MCPServer))
    functions = {part.name: part.name for _, part in walk(team) if isinstance(part, code.Reference)}
    return functions | {server.permit: f"the MCP server {server}" for server in servers}
