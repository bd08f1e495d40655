"""The capability through which pydantic-ai hands each unit of an agent's work to the journal.

It is added to one run of the agent, and never to the agent. The library's base class deals with
models and with capabilities' own operations. Tools are wrapped here, since the base would refuse a
toolset that has no `id`, and let a custom one run unrecorded.
"""

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai import durable_exec as lib
from pydantic_ai._enqueue import unit_bodies_run_here
from pydantic_ai._run_context import _IN_DURABLE_UNIT
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.durable_exec._toolset import record_tool_call_result
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.toolsets import AbstractToolset

from orchestrator.agents.call_site import CallSite
from orchestrator.agents.frameworks import their_model
from orchestrator.agents.frameworks.our_model import OurModel
from orchestrator.agents.frameworks.session import Session, delegating_site
from orchestrator.agents.frameworks.their_model import Operation
from orchestrator.agents.frameworks.toolset import JournalledToolset, current_call
from orchestrator.agents.functions import call_bound
from orchestrator.core.definitions.model import Usage
from orchestrator.core.step import Outcome, PlannedCall

_asked: ContextVar[tuple[LibraryModel, bool]] = ContextVar("asked")
"""The model that is being asked, and whether the agent turns to another if that fails."""
_ran_here: ContextVar[set[str]] = ContextVar("ran_here")


class Answered(Exception):
    """Ends the agent's run, since it has given its answer through one of our tools."""


@contextlib.contextmanager
def outside_units() -> Iterator[None]:
    """Have the library record the work of an agent that a tool runs. Our calls can nest."""
    token = _IN_DURABLE_UNIT.set(False)
    try:
        yield
    finally:
        _IN_DURABLE_UNIT.reset(token)


class Durability(lib.BaseDurabilityCapability[Any]):
    engine_spec = lib.DurabilityEngineSpec(
        engine_name="orchestrator",
        durable_unit_noun="call",
        durable_container_noun="step",
        codec=lib.JSON_CODEC,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(name=session.site.agent.name)
        self._session = session

    @property
    def in_durable_context(self) -> bool:
        return True

    def get_durable_operation_backend(self) -> lib.DurableOperationBackend[None]:
        return _Backend(self._session)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if self._session.given:
            raise Answered
        return await super().before_node_run(ctx, node=node)

    # Models

    @contextlib.asynccontextmanager
    async def _model_request_dispatch_scope(
        self, ctx: RunContext[Any], model: LibraryModel
    ) -> AsyncIterator[None]:
        falls_back = any(isinstance(each, ModelFallback) for each in ctx.capabilities.values())
        token = _asked.set((model, falls_back))
        try:
            yield
        finally:
            _asked.reset(token)

    def _find_model_id(self, model: LibraryModel) -> str | None:
        """Any model that the agent's hooks choose will do, since it never leaves this process."""
        is_known, name = self._registered_model_id(model)
        if not is_known:
            self.register_model(name := f"{model.model_id}#{id(model)}", model)
        return name

    # Tools

    def _bind_to_agent(self, agent: Any) -> None:
        pass

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return JournalledToolset(toolset, self._session, self._as_unit, self._result_of)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        self._session.executing += 1
        with unit_bodies_run_here() as ran_here:
            tokens = current_call.set(call), _ran_here.set(ran_here)
            try:
                return await handler(args)
            finally:
                self._session.executing -= 1
                current_call.reset(tokens[0])
                _ran_here.reset(tokens[1])

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """Let each call go as far as the journal, which asks a person as it does for our tools."""
        session = self._session
        ids = [
            each.tool_call_id for each in requests.approvals if each.tool_name in session.guarded
        ]
        session.to_approve.update(ids)
        return requests.build_results(approvals=dict.fromkeys(ids, True))

    async def _as_unit(
        self, ctx: RunContext[Any], run: Callable[[RunContext[Any]], Awaitable[Any]]
    ) -> Any:
        with lib.durable_unit_scope(), self._tool_run_context_scope(ctx) as inside:
            return await record_tool_call_result(run(inside))

    async def _result_of(self, ctx: RunContext[Any], recorded: Any) -> Any:
        return await self._recorded_tool_result(recorded, ctx, run_here=_ran_here.get())


@dataclass
class _Backend(lib.DurableOperationBackend[None]):
    session: Session

    def bind(self, operation: Operation) -> Any:
        return _Bound(self.session, operation)

    def config_for_tool(self, operation: Operation, **_: Any) -> None:
        return None

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


@dataclass
class _Bound:
    session: Session
    operation: Operation

    async def __call__(self, params: Any, *, config: object = None) -> Any:
        operation = self.operation
        if not isinstance(operation.operation_id, lib.ModelRequestId | lib.ModelCompactMessagesId):
            return await self._recall(params)
        model, falls_back = _asked.get()
        inner = model
        while isinstance(inner, WrapperModel):
            inner = inner.wrapped
        if isinstance(inner, OurModel):  # which makes its own journalled call
            return await operation.handler(params)
        return await their_model.request(
            self.session, model, operation, params, falls_back=falls_back
        )

    async def _recall(self, params: Any) -> Any:
        """Store any other operation, such as a capability's own, so that it isn't made again."""
        operation, agent = self.operation, self.session.site.agent.name
        name = lib.JournalOperationNamer(agent).operation_name(operation.operation_id)

        async def perform() -> Outcome:
            delegating_site.set(None)  # the library tells what an agent has used in here
            with lib.durable_unit_scope():
                result = await operation.handler(params)
            used, usage = getattr(result, "usage_delta", None), Usage()
            if used and (used.input_tokens or used.output_tokens):  # it ran a model of its own
                usage = Usage(input_tokens=used.input_tokens, output_tokens=used.output_tokens)
            return Outcome(operation.result_codec.dump(result), usage)

        def make(site: CallSite) -> Any:
            def run() -> Any:
                return call_bound(site, perform, inspect.Signature().bind())

            return site.journal.outcome("recall", name, None, run, agent=agent).value

        stored = await self.session.call(PlannedCall("recall", name, None), make)
        return operation.result_codec.load(stored)
