"""`ctx.deps`: what a team's `deps` function makes for one claim of a step, and its cleanup."""

import asyncio
import concurrent.futures
import inspect
import logging
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from dataclasses import replace
from typing import Any, TypeVar, cast

from orchestrator.agents.call_site import CallSite, NoCalls
from orchestrator.agents.functions import call_unjournalled
from orchestrator.agents.shared_loop import LONGEST_WAIT_MIDWAY, await_for
from orchestrator.core.background import in_thread
from orchestrator.core.code import name_of
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import StepError
from orchestrator.core.forked_children import ending_forked_children
from orchestrator.core.signatures import arguments_for
from orchestrator.core.step import ClaimLost, DepsFailed, Interruption, Journal, Step

logger = logging.getLogger(__name__)

T = TypeVar("T")

UNWINDING_SECONDS = 1.0
"""How long code that was interrupted may keep its deps, so that its `finally` can use them."""
_NO_CALLS = (
    "a deps function can't make calls or wait through `ctx`, since it runs again on each worker. "
    "Call the function directly, or move the call into the step's own code."
)


class ClaimDeps:
    """The deps of one claim. They are made when the first function that takes `ctx` is called."""

    def __init__(self, teams: Sequence[Team]) -> None:
        """`teams` leads from the run's team to the step's own. The innermost `deps` counts."""
        self._function = next((team.deps for team in reversed(teams) if team.deps), None)
        self._making = threading.Lock()
        self._made: Future[Any] | None = None
        self._keeping = threading.Lock()
        self._cleanup: ExitStack | None = ExitStack()
        self._name = ""

    def value_at(self, site: CallSite) -> Any:
        """The deps, which the first caller makes. Raises DepsFailed if that went wrong."""
        if self._function is None or isinstance(site.journal, _WhileMaking):
            return None
        with self._making:
            if self._made is None:
                self._made = Future()
                try:
                    self._made.set_result(self._make(site, site.step.resolve(self._function)))
                except Interruption as interruption:
                    self._made.set_exception(interruption)
                except BaseException as error:
                    self._made.set_exception(self._failure("failed", error))
        return self._made.result()

    def around(self, perform: Callable[..., T], *args: Any) -> T:
        """Run a step's code, and clean up before its result is stored, however it ends."""
        try:
            result = perform(*args)
        except BaseException:
            self._close_quietly()
            raise
        self._close()
        return result

    def close_after(self, body: Future[Any]) -> None:
        """Clean up after a claim whose code goes on, since that may hang and never do it."""

        def close() -> None:
            concurrent.futures.wait([body], UNWINDING_SECONDS)
            self._close_quietly()

        if self._function is not None and not body.done():
            with suppress(RuntimeError):  # with no thread to be had, it is left to that code
                in_thread(close, "orchestrator-deps")

    def _close(self) -> None:
        with self._keeping:
            cleanup, self._cleanup = self._cleanup, None
        try:
            if cleanup is not None:
                with ending_forked_children():
                    cleanup.close()
        except BaseException as error:
            raise self._failure("failed to clean up", error) from error

    def _close_quietly(self) -> None:
        """Clean up without hiding what ended the step."""
        try:
            self._close()
        except DepsFailed as failed:
            logger.warning("%s", failed.error, exc_info=failed.__cause__)

    def _make(self, site: CallSite, function: Callable[..., Any]) -> Any:
        step, self._name = site.step, name_of(function)
        no_calls = cast(Journal, _WhileMaking(step.journal.key, _NO_CALLS))
        ctx = replace(site.at(no_calls), view=step.state).context()
        made = call_unjournalled(step, function, arguments_for(function, (), ctx))
        if (manager := _manager_of(function, made)) is None:
            return made
        with ExitStack() as entered, ending_forked_children():
            if isinstance(manager, AbstractAsyncContextManager):
                manager = _held_on_the_loop(step, manager)
            value = entered.enter_context(manager)
            with self._keeping:
                if self._cleanup is None:  # the claim ended while they were being made
                    raise ClaimLost
                self._cleanup.push(entered.pop_all())
        return value

    def _failure(self, what: str, cause: BaseException) -> DepsFailed:
        reason = StepError.of(cause)
        message = f"its deps function {self._name} {what}: {reason}"
        error = StepError(message, code="DEPS_FAILED", retry=reason.retry)
        error.__cause__ = cause
        return DepsFailed(error)


def _manager_of(
    function: Callable[..., Any], made: Any
) -> AbstractContextManager[Any] | AbstractAsyncContextManager[Any] | None:
    """What to enter and leave, if the function yields. A client that it returns is not entered."""
    if isinstance(made, Generator):
        return contextmanager(lambda: made)()
    if isinstance(made, AsyncGenerator):
        return asynccontextmanager(lambda: made)()
    inner = inspect.unwrap(function)  # it may be under `@contextmanager` already
    yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
    is_manager = isinstance(made, AbstractContextManager | AbstractAsyncContextManager)
    return made if yields and is_manager else None


@contextmanager
def _held_on_the_loop(step: Step, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
    """Enter and leave in one task, as task groups and cancel scopes demand."""
    entered, released = Future[Any](), Future[None]()

    async def hold() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        entered.add_done_callback(
            lambda _: entered.cancelled() and loop.call_soon_threadsafe(task.cancel)
        )
        async with manager as value:
            if entered.set_running_or_notify_cancel():
                entered.set_result(value)
                await asyncio.wrap_future(released)

    def supervise() -> None:
        _, error = await_for(cast(Step, _Uninterrupted()), hold())
        if error is not None and not entered.done():
            entered.set_exception(error)
        elif error is not None and not isinstance(error, Interruption):
            raise error

    released.set_running_or_notify_cancel()
    holder = in_thread(supervise, "orchestrator-deps")
    try:
        yield step.wait(entered)
    finally:
        released.set_result(None)
    holder.result()


class _Uninterrupted:
    """What the shared loop needs of a step, for a cleanup that must outlast the step's end."""

    def wait(self, future: Future[Any]) -> Any:
        return future.result()

    def time_left(self) -> float:
        return LONGEST_WAIT_MIDWAY


class _WhileMaking(NoCalls):
    """The journal of a `deps` function, whose own `ctx` has no deps yet."""
