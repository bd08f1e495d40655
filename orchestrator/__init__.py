"""Durable multi-agent teams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.core import handed_down, import_hook

if TYPE_CHECKING:
    from orchestrator.client.client import Client
    from orchestrator.client.run import Run
    from orchestrator.core import context
    from orchestrator.core.definitions.agent import Agent
    from orchestrator.core.definitions.budget import Budget
    from orchestrator.core.definitions.deadline import Deadline
    from orchestrator.core.definitions.mcp import MCPServer
    from orchestrator.core.definitions.model import Model, Price
    from orchestrator.core.definitions.tool import tool
    from orchestrator.core.errors import (
        CodeError,
        ConflictError,
        DefinitionChanged,
        DefinitionError,
        DefinitionWarning,
        NoWorkers,
        OrchestratorError,
        RunNotFound,
        StepError,
        StorageError,
        ToolError,
        UsageError,
        WaitTimeout,
    )
    from orchestrator.core.events import Event
    from orchestrator.core.messages import Message, Reply
    from orchestrator.core.result import Result, RunError
    from orchestrator.teamfiles.loader import load_team
    from orchestrator.teams.chat.definition import GroupChat
    from orchestrator.teams.chat.nested import NestedChat
    from orchestrator.teams.crew.definition import Crew
    from orchestrator.teams.crew.options import Delegate, Delegation, Review, Verdict
    from orchestrator.teams.crew.task import Task
    from orchestrator.teams.swarm.definition import Swarm

    class Context(context.Context):
        """The `ctx` of a user's function. At run time this name is the base class itself."""

        task: Task | None


__all__ = [
    "Agent",
    "Budget",
    "Client",
    "CodeError",
    "ConflictError",
    "Context",
    "Crew",
    "Deadline",
    "DefinitionChanged",
    "DefinitionError",
    "DefinitionWarning",
    "Delegate",
    "Delegation",
    "Event",
    "GroupChat",
    "MCPServer",
    "Message",
    "Model",
    "NestedChat",
    "NoWorkers",
    "OrchestratorError",
    "Price",
    "Reply",
    "Result",
    "Review",
    "Run",
    "RunError",
    "RunNotFound",
    "StepError",
    "StorageError",
    "Swarm",
    "Task",
    "ToolError",
    "UsageError",
    "Verdict",
    "WaitTimeout",
    "load_team",
    "tool",
]

# Nothing is imported until it is asked for: `--help` shouldn't pay for pydantic, nor declaring a
# team for SQLAlchemy.
_COSTLY = {"Client": "client.client", "Run": "client.run", "load_team": "teamfiles.loader"}
_DECLARATIONS = (
    *("core.errors", "core.context", "core.events", "core.messages", "core.result"),
    *("core.definitions.agent", "core.definitions.budget", "core.definitions.deadline"),
    *("core.definitions.mcp", "core.definitions.model", "core.definitions.tool"),
    *("teams.chat.definition", "teams.chat.nested", "teams.swarm.definition"),
    *("teams.crew.definition", "teams.crew.options", "teams.crew.task"),
)


def _new_client() -> "Client":
    from orchestrator.client.client import Client

    return Client()


def _team_classes() -> dict[str, type[Any]]:
    from orchestrator.teams.kinds import KINDS

    return {name: kind.definition for name, kind in KINDS.items()}


def _import_object(name: str) -> Any:
    from orchestrator.code.imports import import_object

    return import_object(name)


def _ask_outside_a_run(*arguments: Any) -> Any:
    from orchestrator.agents.standalone import ask_outside_a_run

    return ask_outside_a_run(*arguments)


handed_down.ask_outside_a_run = _ask_outside_a_run
import_hook.import_object = _import_object
handed_down.new_client = _new_client
handed_down.team_classes = _team_classes

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
        homes = [_COSTLY[name]] if name in _COSTLY else _DECLARATIONS
        modules = (import_module(f"orchestrator.{home}") for home in homes)
        globals()[name] = next(vars(module)[name] for module in modules if name in vars(module))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
