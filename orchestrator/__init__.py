"""Durable multi-agent teams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.core import handed_down, import_hook

if TYPE_CHECKING:
    from orchestrator.client.client import Client as Client
    from orchestrator.client.conversation import Conversation as Conversation
    from orchestrator.client.run import Run as Run
    from orchestrator.core import context
    from orchestrator.core.definitions.agent import Agent as Agent
    from orchestrator.core.definitions.budget import Budget as Budget
    from orchestrator.core.definitions.deadline import Deadline as Deadline
    from orchestrator.core.definitions.mcp import MCPServer as MCPServer
    from orchestrator.core.definitions.model import Model as Model
    from orchestrator.core.definitions.model import Price as Price
    from orchestrator.core.definitions.tool import tool as tool
    from orchestrator.core.errors import CodeError as CodeError
    from orchestrator.core.errors import ConflictError as ConflictError
    from orchestrator.core.errors import DefinitionChanged as DefinitionChanged
    from orchestrator.core.errors import DefinitionError as DefinitionError
    from orchestrator.core.errors import DefinitionWarning as DefinitionWarning
    from orchestrator.core.errors import NoWorkers as NoWorkers
    from orchestrator.core.errors import OrchestratorError as OrchestratorError
    from orchestrator.core.errors import RunNotFound as RunNotFound
    from orchestrator.core.errors import StepError as StepError
    from orchestrator.core.errors import StorageError as StorageError
    from orchestrator.core.errors import ToolError as ToolError
    from orchestrator.core.errors import UsageError as UsageError
    from orchestrator.core.errors import WaitTimeout as WaitTimeout
    from orchestrator.core.events import Event as Event
    from orchestrator.core.files import File as File
    from orchestrator.core.messages import Message as Message
    from orchestrator.core.messages import Reply as Reply
    from orchestrator.core.result import ChildResult as ChildResult
    from orchestrator.core.result import Result as Result
    from orchestrator.core.result import RunError as RunError
    from orchestrator.teamfiles.loader import load_team as load_team
    from orchestrator.teams.chat.definition import GroupChat as GroupChat
    from orchestrator.teams.chat.nested import NestedChat as NestedChat
    from orchestrator.teams.crew.definition import Crew as Crew
    from orchestrator.teams.crew.options import Delegate as Delegate
    from orchestrator.teams.crew.options import Delegation as Delegation
    from orchestrator.teams.crew.options import Review as Review
    from orchestrator.teams.crew.options import Verdict as Verdict
    from orchestrator.teams.crew.task import Task as Task
    from orchestrator.teams.swarm.definition import Swarm as Swarm
    from orchestrator.teams.workflow.definition import Workflow as Workflow
    from orchestrator.teams.workflow.definition import workflow as workflow

    class Context(context.Context):
        """The `ctx` of a user's function. At run time this name is the base class itself."""

        task: Task | None


# Nothing is imported until it is asked for: `--help` shouldn't pay for pydantic, nor declaring a
# team for SQLAlchemy.
_EXPORTS = {
    "client.client": ["Client"],
    "client.conversation": ["Conversation"],
    "client.run": ["Run"],
    "core.context": ["Context"],
    "core.definitions.agent": ["Agent"],
    "core.definitions.budget": ["Budget"],
    "core.definitions.deadline": ["Deadline"],
    "core.definitions.mcp": ["MCPServer"],
    "core.definitions.model": ["Model", "Price"],
    "core.definitions.tool": ["tool"],
    "core.errors": [
        *("CodeError", "ConflictError", "DefinitionChanged", "DefinitionError"),
        *("DefinitionWarning", "NoWorkers", "OrchestratorError", "RunNotFound", "StepError"),
        *("StorageError", "ToolError", "UsageError", "WaitTimeout"),
    ],
    "core.events": ["Event"],
    "core.files": ["File"],
    "core.messages": ["Message", "Reply"],
    "core.result": ["ChildResult", "Result", "RunError"],
    "teamfiles.loader": ["load_team"],
    "teams.chat.definition": ["GroupChat"],
    "teams.chat.nested": ["NestedChat"],
    "teams.crew.definition": ["Crew"],
    "teams.crew.options": ["Delegate", "Delegation", "Review", "Verdict"],
    "teams.crew.task": ["Task"],
    "teams.swarm.definition": ["Swarm"],
    "teams.workflow.definition": ["Workflow", "workflow"],
}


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
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"orchestrator.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
