"""The future that a coroutine gets for a call, and how the call's ending reaches it."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from orchestrator.core.errors import UsageError
from orchestrator.core.step import Interruption, PlannedCall
from orchestrator.core.task_watch import current_watch

Ending = Callable[[], Any]
"""This returns what a call returned, or raises what it raised."""

_hanging: list["CallFuture"] = []


def ending_of(work: Callable[[], Any]) -> Ending:
    try:
        result = work()
    except BaseException as error:
        return partial(_raise, error)
    return lambda: result


def _raise(error: BaseException) -> None:
    raise error


class CallFuture(asyncio.Future[Any]):
    """It notices each *look*: any way in which code can learn how it has ended."""

    def __init__(
        self,
        plan: PlannedCall,
        on_cancel: Callable[[], None],
        on_settled: Callable[[], None],
        on_late_look: Callable[[], None],
    ) -> None:
        """`on_late_look` is called if the future is done by the time of the first look."""
        super().__init__()
        self._plan, self._on_cancel, self._on_settled = plan, on_cancel, on_settled
        self._on_late_look, self._is_seen, self._hangs = on_late_look, False, False
        watch = current_watch.get()
        self._hash = watch.next_hash() if watch else id(self) >> 4

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        """Else `if ctx.ask("user", "Pay?", output_type=bool)` would pay without an answer."""
        if self._plan.kind == "sleep":  # it has no result to be mistaken for
            return True
        raise self._not_awaited(" To see whether a variable holds one, use `is not None`.")

    def __format__(self, spec: str) -> str:
        raise self._not_awaited("")

    def _not_awaited(self, more: str) -> UsageError:
        return UsageError(
            f"the ctx call at {self._plan.caller} gives a future, which was used in place of its "
            f"result. Put `await` before it.{more}"
        )

    def _look(self) -> None:
        if not self._is_seen and super().done():
            self._on_late_look()
        self._is_seen = True

    def __await__(self) -> Generator[Any, None, Any]:
        self._look()
        return super().__await__()

    def add_done_callback(self, callback: Any, /, **options: Any) -> None:
        self._look()
        super().add_done_callback(callback, **options)

    def done(self) -> bool:
        self._look()
        return super().done()

    def result(self) -> Any:
        self._look()
        return super().result()

    def exception(self) -> BaseException | None:
        self._look()
        return super().exception()

    def cancel(self, msg: Any = None) -> bool:
        if self._hangs:
            return False
        self._look()
        if was_open := super().cancel(msg):
            self._on_cancel()
        return was_open

    def settle_soon(self, ending: Ending) -> None:
        self._on_its_loop(self._settle, ending)

    def abandon_soon(self) -> None:
        """Cancel the future, without counting that as the function's own doing."""
        self._on_its_loop(super().cancel)

    def hang(self) -> None:
        """Keep its task waiting for good, even if that is cancelled again.

        The garbage collector would otherwise close that task's coroutine, and so run a user's
        `except` on whichever thread it interrupts, even in the middle of a transaction.
        """
        self._hangs = True
        _hanging.append(self)

    def _settle(self, ending: Ending) -> None:
        try:
            if not super().done():
                self.set_result(ending())
        except Interruption:
            super().cancel()
        except BaseException as error:
            self.set_exception(error)
            super().exception()  # the journal has it, so asyncio need not log it as unseen
        self._on_settled()

    def _on_its_loop(self, *work: Any) -> None:
        with contextlib.suppress(RuntimeError):  # a loop of the function's own may be closed
            self.get_loop().call_soon_threadsafe(*work, context=contextvars.Context())
