"""Which MCP session a run uses, and for how long.

A session lives in one process, and a run may move between processes. So the run's log says which
session had its last call, and a call in any other is an event, of which agents are told.
"""

import atexit
import concurrent.futures
import os
import threading
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakSet

from orchestrator.agents.mcp.client import Session
from orchestrator.core import jsontext
from orchestrator.core.definitions.mcp import MCPServer, SessionOpened, SessionReopened
from orchestrator.core.step import Step

MOST_IDLE_SESSIONS = 32
"""The limit for one process. Running steps' sessions don't count: its slots limit those."""
_TRIM_SECONDS = 1.0
_EXIT_SECONDS = 5.0
_MOVED = "the run moved between processes, or its session was closed to make room for others"


@dataclass(eq=False)
class RunSession:
    """One run's use of a session."""

    server: MCPServer
    session: Session
    reason: str
    """Why the session before it is gone, if there was one."""
    steps: WeakSet[Step] = field(default_factory=WeakSet)
    is_noted: bool = False
    is_reopened: bool = False
    told: set[str] = field(default_factory=set)
    """The agents whose models know that it was reopened."""
    _noting: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_idle(self) -> bool:
        return not any(step.time_left() for step in self.steps)

    def note_use(self, step: Step) -> None:
        """Log a change of session before a call. Listing tools leaves no state, so is no use."""
        with self._noting:
            if self.is_noted or not self.session.has_state:
                return
            last = _last_used(self.server, step)
            about = {"server": str(self.server), "key": _key(self.server)}
            if last is None:
                step.note(SessionOpened, **about, session=self.session.id)
            elif last != self.session.id:
                step.note(SessionReopened, **about, session=self.session.id, reason=self.reason)
                self.is_reopened, self.told = True, set()
            self.is_noted = True

    def close(self) -> None:
        if not self.server.shared:
            self.session.close()


class _Sessions:
    _next_trim: threading.Timer | None

    def __init__(self) -> None:
        self._forget()
        atexit.register(self._close_all)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def of(self, server: MCPServer, step: Step) -> RunSession:
        """The run's session, which stays open for as long as the step is running."""
        key = step.nonce, _key(server)
        known = self._of_runs.get(key)
        has_moved = False
        if known and known.is_noted and step not in known.steps:
            has_moved = _last_used(server, step) != known.session.id
        with self._lock:
            use = found = self._of_runs.pop(key, None)
            if use and has_moved:
                # What this one holds is out of date, but another step may be relying on it.
                use.is_noted, use.reason = False, _MOVED
            if not use or use.session.lost or (has_moved and use.is_idle and not server.shared):
                reason = (use and use.session.lost) or _MOVED
                if use:
                    use.close()
                use = RunSession(server, self._open(server), reason)
            use.steps.add(step)
            self._of_runs[key] = use  # last, as the most recently used
            self._trim()
        if found is None:
            step.at_run_end(partial(self._end, key))
        return use

    def _open(self, server: MCPServer) -> Session:
        if session := server.shared and self._shared.get(server.permit):
            if not session.lost:
                return session
            session.close()
        session = Session(server)
        if server.shared:
            self._shared[server.permit] = session
        self._unclosed.add(session)
        session.closed.add_done_callback(lambda _: self._unclosed.discard(session))
        return session

    def _end(self, key: tuple[str, str]) -> None:
        with self._lock:
            if use := self._of_runs.pop(key, None):
                use.close()

    def _trim(self) -> None:
        """Close the idle sessions that are too many. The others are looked at again later."""
        if len(self._of_runs) <= MOST_IDLE_SESSIONS or self._next_trim is not None:
            return
        idle = [key for key, use in self._of_runs.items() if use.is_idle]
        idle.sort(key=lambda key: not self._of_runs[key].server.shared)  # these close nothing
        for key in idle[: max(0, len(idle) - MOST_IDLE_SESSIONS)]:
            self._of_runs.pop(key).close()
        if len(self._of_runs) > MOST_IDLE_SESSIONS:
            self._next_trim = threading.Timer(_TRIM_SECONDS, self._trim_again)
            self._next_trim.daemon = True
            self._next_trim.start()

    def _trim_again(self) -> None:
        with self._lock:
            self._next_trim = None
            self._trim()

    def _close_all(self) -> None:
        """Close all at exit. An HTTP server can't see that we have gone, and a command may not."""
        sessions = tuple(self._unclosed)
        for session in sessions:
            session.close()
        concurrent.futures.wait([session.closed for session in sessions], _EXIT_SECONDS)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._of_runs: dict[tuple[str, str], RunSession] = {}
        self._shared: dict[str, Session] = {}
        self._unclosed: set[Session] = set()
        self._next_trim = None


def _key(server: MCPServer) -> str:
    return jsontext.digest([server.permit, server.shared])


def _last_used(server: MCPServer, step: Step) -> str | None:
    key = _key(server)
    last = step.latest(lambda fact: isinstance(fact, SessionOpened) and fact.key == key)
    return last.session if isinstance(last, SessionOpened) else None


session_of = _Sessions().of
