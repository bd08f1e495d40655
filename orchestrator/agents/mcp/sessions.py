"""Which MCP session a run uses, and for how long.

A session belongs to one tree of runs, to one conversation or, if its server is shared, to one
tenant.

It lives in one process, and a run may move between processes. So the run's log says which
session had its last call, and a call in any other is an event, of which agents are told.
"""

import atexit
import concurrent.futures
import os
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakSet

from cachetools import LRUCache

from orchestrator.agents.mcp.client import Session
from orchestrator.core import jsontext
from orchestrator.core.definitions.mcp import MCPServer, SessionOpened, SessionReopened
from orchestrator.core.step import Step

MOST_IDLE_SESSIONS = 32
"""A process keeps this many of trees, and as many shared ones. Its slots limit the busy ones."""
SHARED_IDLE_SECONDS = 600.0
"""No run's end closes a tenant's or a conversation's session, which would else stay for ever."""
_REMEMBERED_RUNS = 1000
_TRIM_SECONDS = 1.0
_EXIT_SECONDS = 5.0
_MOVED = "the run moved between processes, or its session was closed to make room for others"

_Key = tuple[str | None, str | None, str]
"""The tenant, the tree or conversation unless the server is shared, and the server."""


@dataclass(eq=False)
class RunSession:
    """One run's use of a session."""

    server: MCPServer
    session: Session
    reason: str
    """Why the session before it is gone, if there was one."""
    is_noted: bool = False
    is_reopened: bool = False
    told: set[str] = field(default_factory=set)
    """The agents whose models know that it was reopened."""
    _noting: threading.Lock = field(default_factory=threading.Lock)

    def note_use(self, step: Step) -> None:
        """Log a change of session before a call. Listing tools leaves no state, so is no use."""
        with self._noting:
            if self.is_noted or not self.session.has_state:
                return
            last = _last_used(self.server, step)
            about = {"server": str(self.server), "key": _key(self.server)}
            earlier = last or _last_used_by_earlier_runs(self.server, step)
            if last is None and earlier in (None, self.session.id):
                step.note(SessionOpened, **about, session=self.session.id)
            elif earlier != self.session.id:
                step.note(SessionReopened, **about, session=self.session.id, reason=self.reason)
                self.is_reopened, self.told = True, set()
            self.is_noted = True


@dataclass(eq=False)
class _OwnedSession:
    """The session of a tree of runs, of a conversation or of a tenant."""

    server: MCPServer
    session: Session
    outlives_runs: bool
    steps: WeakSet[Step] = field(default_factory=WeakSet)
    uses: LRUCache[str, RunSession] = field(default_factory=lambda: LRUCache(_REMEMBERED_RUNS))
    """By the run's nonce. What is forgotten here is found again in the run's log."""
    used_at: float = field(default_factory=time.monotonic)

    @property
    def is_idle(self) -> bool:
        return not any(step.time_left() for step in self.steps)


class _Sessions:
    _next_trim: threading.Timer | None

    def __init__(self) -> None:
        self._forget()
        atexit.register(self._close_all)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def of(self, server: MCPServer, step: Step) -> RunSession:
        """The run's session, which stays open for as long as the step is running."""
        key = step.tenant, None if server.shared else step.owner.key, _key(server)
        has_moved = self._has_moved(key, step)
        outlives_runs = server.shared or step.owner.is_conversation
        with self._lock:
            found = self._owned.pop(key, None)
            owned = found or _OwnedSession(server, self._open(server), outlives_runs)
            self._owned[key] = owned  # last, as the most recently used
            use = self._use(owned, step, has_moved)
            owned.steps.add(step)
            owned.used_at = time.monotonic()
            if found is None:
                self._trim()
        if found is None and not outlives_runs:
            step.at_tree_end(partial(self._end, key))
        return use

    def _has_moved(self, key: _Key, step: Step) -> bool:
        """Whether the run has used a session in another process since it used this one."""
        with self._lock:
            owned = self._owned.get(key)
            if owned is None or step in owned.steps:
                return False
            use = owned.uses.get(step.nonce)
        if use is None and step.conversation and owned.session.has_state:
            last = _last_used(owned.server, step) or _last_used_by_earlier_runs(owned.server, step)
            return last not in (None, owned.session.id)
        return bool(use and use.is_noted and _last_used(use.server, step) != use.session.id)

    def _use(self, owned: _OwnedSession, step: Step, has_moved: bool) -> RunSession:
        server, use = owned.server, owned.uses.get(step.nonce)
        reason = (use and use.session.lost) or _MOVED
        if use and has_moved:
            use.is_noted, use.reason = False, _MOVED
        # After a move, what the session holds is out of date. But others may be relying on it.
        is_alone = len(owned.uses) == 1 or use is None
        is_unwanted = has_moved and not server.shared and is_alone and owned.is_idle
        if owned.session.lost or is_unwanted:
            owned.session.close()
            owned.session = self._open(server)
        if use is None or use.session is not owned.session:
            use = owned.uses[step.nonce] = RunSession(server, owned.session, reason)
        return use

    def _open(self, server: MCPServer) -> Session:
        session = Session(server)
        self._unclosed.add(session)
        session.closed.add_done_callback(lambda _: self._unclosed.discard(session))
        return session

    def _end(self, key: _Key) -> None:
        with self._lock:
            if owned := self._owned.pop(key, None):
                owned.session.close()

    def _trim(self) -> None:
        """Close the idle sessions that are too many or too old, and look again when need be."""
        now, waits = time.monotonic(), []
        for shared in (False, True):  # apart, so that runs which wait don't push shared ones out
            kind = {key: each for key, each in self._owned.items() if each.server.shared == shared}
            idle = [key for key, each in kind.items() if each.is_idle]
            for key in kind.keys() - idle:
                kind[key].used_at = now
            for number, key in enumerate(reversed(idle)):
                is_old = kind[key].outlives_runs and now - kind[key].used_at >= SHARED_IDLE_SECONDS
                if is_old or number >= MOST_IDLE_SESSIONS:
                    del self._owned[key]
                    kind.pop(key).session.close()
            if len(kind) > MOST_IDLE_SESSIONS:
                waits.append(_TRIM_SECONDS)
            if any(each.outlives_runs for each in kind.values()):
                waits.append(SHARED_IDLE_SECONDS / 10)
        if self._next_trim is not None:
            self._next_trim.cancel()
        if waits:
            self._next_trim = threading.Timer(min(waits), self._trim_again)
            self._next_trim.daemon = True
            self._next_trim.start()

    def _trim_again(self) -> None:
        with self._lock:
            self._trim()

    def _close_all(self) -> None:
        """Close all at exit. An HTTP server can't see that we have gone, and a command may not."""
        sessions = tuple(self._unclosed)
        for session in sessions:
            session.close()
        concurrent.futures.wait([session.closed for session in sessions], _EXIT_SECONDS)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._owned: dict[_Key, _OwnedSession] = {}
        self._unclosed: set[Session] = set()
        self._next_trim = None


def _key(server: MCPServer) -> str:
    return jsontext.digest([server.permit, server.shared])


def _last_used(server: MCPServer, step: Step) -> str | None:
    key = _key(server)
    last = step.latest(lambda fact: isinstance(fact, SessionOpened) and fact.key == key)
    return last.session if isinstance(last, SessionOpened) else None


def _last_used_by_earlier_runs(server: MCPServer, step: Step) -> str | None:
    facts = step.last_of_earlier_runs([SessionOpened, SessionReopened])
    used = (f.session for f in facts if isinstance(f, SessionOpened) and f.key == _key(server))
    return next(used, None)


session_of = _Sessions().of
