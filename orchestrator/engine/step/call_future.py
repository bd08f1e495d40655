"""The future that a coroutine gets for a call, and how the call's ending reaches it."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable
from functools import partial
from typing import Any

from orchestrator.core.step import Interruption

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
    def __init__(self, on_cancel: Callable[[], None], on_settled: Callable[[], None]) -> None:
        super().__init__()
        self._on_cancel, self._on_settled = on_cancel, on_settled

    def cancel(self, msg: Any = None) -> bool:
        if was_open := super().cancel(msg):
            self._on_cancel()
        return was_open

    def settle_soon(self, ending: Ending) -> None:
        self._on_its_loop(self._settle, ending)

    def abandon_soon(self) -> None:
        """Cancel the future, without counting that as the function's own doing."""
        self._on_its_loop(super().cancel)

    def hang(self) -> None:
        """Keep its task waiting for good.

        The garbage collector would otherwise close that task's coroutine, and so run a user's
        `except` on whichever thread it interrupts, even in the middle of a transaction.
        """
        _hanging.append(self)

    def _settle(self, ending: Ending) -> None:
        try:
            if not self.done():
                self.set_result(ending())
        except Interruption:
            super().cancel()
        except BaseException as error:
            self.set_exception(error)
        self._on_settled()

    def _on_its_loop(self, *work: Any) -> None:
        with contextlib.suppress(RuntimeError):  # a loop of the function's own may be closed
            self.get_loop().call_soon_threadsafe(*work, context=contextvars.Context())
