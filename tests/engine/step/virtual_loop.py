"""An event loop whose time jumps and whose threads take turns, so that a seed decides all."""

import asyncio
import contextvars
import selectors
import threading

from orchestrator.core.task_watch import WatchedLoop


class Hang(Exception):
    pass


class _JumpingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise Hang("No callback is ready, and no timer is set.")
        self.now += timeout
        return []


class VirtualLoop(WatchedLoop):
    def __init__(self, thread_delay=lambda: 0.0):
        super().__init__(_JumpingSelector())
        self._thread_delay = thread_delay

    def time(self):
        return self._selector.now

    def _write_to_self(self):
        """Nothing has to wake a selector that never blocks."""

    def later(self, seconds, callback, *args):
        """Call back from outside every watch, as another thread would."""
        return self.call_later(seconds, callback, *args, context=contextvars.Context())

    def run_in_executor(self, executor, function, *args):
        future = self.create_future()
        self.later(self._thread_delay(), TurnTakingThread(future, function, args).resume)
        return future


class TurnTakingThread(threading.Thread):
    """A thread that runs only while the loop is blocked in `resume`."""

    def __init__(self, future, function, args):
        super().__init__(daemon=True)
        self._future, self._work = future, lambda: function(*args)
        self._own_turn, self._loops_turn = threading.Semaphore(0), threading.Semaphore(0)
        self._settle = None

    def resume(self):
        if self.ident is None:
            self.start()
        self._own_turn.release()
        self._loops_turn.acquire()
        if self._settle and not self._future.done():
            self._settle()

    def suspend(self):
        self._loops_turn.release()
        self._own_turn.acquire()

    def run(self):
        self._own_turn.acquire()
        try:
            value = self._work()
            self._settle = lambda: self._future.set_result(value)
        except asyncio.CancelledError:
            self._settle = self._future.cancel
        except Exception as error:
            self._settle = lambda error=error: self._future.set_exception(error)
        self._loops_turn.release()
