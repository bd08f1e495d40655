"""Durable multi-agent teams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.client.client import Client
    from orchestrator.client.run import Run
    from orchestrator.core.budget import Budget
    from orchestrator.core.context import Context
    from orchestrator.core.definitions.agent import Agent
    from orchestrator.core.definitions.mcp import MCPServer
    from orchestrator.core.definitions.tool import tool
    from orchestrator.core.errors import (
        CodeError,
        ConflictError,
        DefinitionChanged,
        DefinitionError,
        DefinitionWarning,
        NoWorkers,
        OrchestratorError,
        RunError,
        RunNotFound,
        StepError,
        StorageError,
        ToolError,
        UsageError,
        WaitTimeout,
    )
    from orchestrator.core.events import Event
    from orchestrator.core.messages import Message, Reply
    from orchestrator.core.model import Model, Price
    from orchestrator.core.requests import Deadline
    from orchestrator.core.result import Result
    from orchestrator.teamfiles.loader import load_team
    from orchestrator.teams.chat.definition import GroupChat
    from orchestrator.teams.chat.nested import NestedChat
    from orchestrator.teams.crew.definition import Crew
    from orchestrator.teams.crew.options import Delegate, Delegation, Review, Verdict
    from orchestrator.teams.crew.task import Task
    from orchestrator.teams.swarm.definition import Swarm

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
_CLIENT = {"Client": "client.client", "Run": "client.run", "load_team": "teamfiles.loader"}
_DECLARATIONS = (
    *(
        "core.errors",
        "core.definitions.agent",
        "core.budget",
        "core.context",
        "core.events",
        "core.definitions.mcp",
    ),
    *("core.messages", "core.model", "core.requests", "core.result", "core.definitions.tool"),
    *("teams.chat.definition", "teams.chat.nested", "teams.crew.definition"),
    *("teams.crew.options", "teams.crew.task", "teams.swarm.definition"),
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
        # The declarations come together, since a team may hold one of another kind.
        homes = [_CLIENT[name]] if name in _CLIENT else _DECLARATIONS
        modules = [import_module(f"orchestrator.{home}") for home in homes]
        globals()[name] = next(vars(module)[name] for module in modules if name in vars(module))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
