"""A client that touches nothing outside itself, and whose clock and crashes a test controls."""

import contextlib
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from orchestrator import models
from orchestrator.client.backend import Backend
from orchestrator.client.client import Client
from orchestrator.client.embedded import Attendance, Stay
from orchestrator.client.hub import Hub
from orchestrator.client.run import Run
from orchestrator.core.background import in_thread
from orchestrator.core.definitions.definition import seconds, walk
from orchestrator.core.definitions.model import SCRIPTED, Model, Usage
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import OrchestratorError, StepError, UsageError, unknown
from orchestrator.core.exchange import ModelReply, ModelRequest
from orchestrator.core.settings import Settings
from orchestrator.core.step import ClaimLost
from orchestrator.engine.run.run_cache import RunCache
from orchestrator.queries.waits import asleep_until
from orchestrator.store import removal
from orchestrator.store.database import Database
from orchestrator.testing.scripted import script_of

_KINDS = ("tool", "model", "step")
_POLL_SECONDS = 0.01


class Crashed(OrchestratorError):
    """The crash that the test asked for has happened. Run or wait again to resume."""

    code = "CRASHED"


class IsolatedClient(Client):
    """A client with a database of its own, whatever the environment says. Use it in a `with` block.

    Waiting for a run that is only asleep moves the clock to the end of that sleep.
    Leaving the block fails if a scripted reply is unused or a crash has not happened.
    """

    _backend: "_IsolatedBackend"

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(
            prefix="orchestrator-", ignore_cleanup_errors=True
        )
        self._join(_IsolatedBackend(f"sqlite:///{self._folder.name}/runs.db"))

    def advance(self, duration: float | timedelta | str) -> None:
        """Move the clock on: past a back-off, a rate limit, a timeout or a deadline."""
        try:
            self._backend.offset += seconds(duration)
        except ValueError as error:
            raise UsageError(f"advance: {error}") from None

    def crash(self, when: Literal["before", "after"], at: str, *, nth: int = 1) -> None:
        """Die once, at `tool`, `model` or `step`; or at one by name, as in `tool:pay`.

        `after` is once it has run and before its outcome is stored. A step goes by its task, or
        else its agent. The `run` or `wait` that is executing then raises `Crashed`.
        """
        kind, _, name = at.partition(":")
        if when not in ("before", "after"):
            raise UsageError(f"crash: {unknown('moment', when, ('before', 'after'))}")
        if kind not in _KINDS:
            raise UsageError(f"crash: {unknown('point', kind, _KINDS)}")
        if self._backend.planned:
            raise UsageError(
                f"the crash {self._backend.planned} is still to come. Run to it first."
            )
        self._backend.planned = _Crash(when, kind, name, nth)

    def close(self) -> None:
        super().close()
        self._folder.cleanup()

    def __exit__(self, *exc_info: object) -> None:
        self.close()
        if exc_info[1] is None:
            for model in self._backend.scripted.values():
                script_of(model).verify()
            if planned := self._backend.planned:
                raise AssertionError(f"the crash {planned} never happened")

    def _start(self, team: Team | str, *args: Any, **kwargs: Any) -> Run:
        used = (part for _, part in walk(team) if isinstance(part, Model))
        self._backend.scripted |= {
            model.name: model for model in used if model.provider == SCRIPTED
        }
        return super()._start(team, *args, **kwargs)


@dataclass
class _Crash:
    when: str
    kind: str
    name: str
    countdown: int

    def __str__(self) -> str:
        return f"{self.when} {self.kind} {self.name}".strip()


class _HurriedHub(Hub):
    """A hub that moves the clock for the runs that are waited for, between its looks."""

    def __init__(self, database: Database, skip_sleep: Callable[[str], None]) -> None:
        super().__init__(database)
        self._skip_sleep = skip_sleep

    def rest(self) -> None:
        time.sleep(_POLL_SECONDS)
        for run_id in {watch.run_id for watch in self.watches() if watch.executes}:
            with contextlib.suppress(OrchestratorError):  # its reader is told by the look
                self._skip_sleep(run_id)


class _IsolatedBackend(Backend):
    expects_workers = False
    skips_sleeps = True

    def __init__(self, url: str) -> None:
        self.offset = 0.0
        super().__init__(Settings(url), Database(url, clock=lambda: time.time() + self.offset))
        self._hub = _HurriedHub(self.database, self._skip_sleep)
        self.planned: _Crash | None = None
        self.scripted: dict[str, Model] = {}
        self.services.models = _NoProviders(self.scripted)
        self.services.fault_point = self._maybe_crash
        self._dying: tuple[_Crash, Future[None]] | None = None
        self._planning = threading.Lock()

    def execute(self, run_id: str, wanted: Attendance) -> Stay:
        if self._dying is not None:
            (crash, death), self._dying = self._dying, None
            death.result()
            raise Crashed(f"crashed {crash}, as asked.", run_id=run_id)
        return super().execute(run_id, wanted)

    def _skip_sleep(self, run_id: str) -> None:
        if self.skips_sleeps and (due := self.read(run_id, asleep_until)):
            self.offset = max(self.offset, due - time.time())
            self.sweep_soon()

    def start_afresh(self, *, at: float) -> None:
        """Forget all runs and any planned crash, and set the clock."""
        if self._dying is not None:
            self._dying[1].result()
        if worker := self._embedded:
            worker.close()
        self.planned = self._dying = None
        self.engine.database.write(removal.delete_everything)
        self.engine.cache, self.offset = RunCache(), at - time.time()

    def sweep_soon(self) -> None:
        if worker := self._embedded:
            worker.sweep_soon()

    def _maybe_crash(self, when: str, kind: str, name: str) -> None:
        with self._planning:
            crash = self.planned
            if not crash or (crash.when, crash.kind, crash.name or name) != (when, kind, name):
                return
            crash.countdown -= 1
            if crash.countdown > 0 or (worker := self._embedded) is None:
                return
            death: Future[None] = Future()
            self.planned, self._dying = None, (crash, death)
            in_thread(worker.die, "orchestrator-crash").add_done_callback(
                lambda _: death.set_result(None)
            )
        raise ClaimLost


class _NoProviders:
    has_price = staticmethod(models.has_price)
    listed_window = staticmethod(models.listed_window)

    def __init__(self, scripted: dict[str, Model]) -> None:
        self._scripted = scripted

    def start_call(self, request: ModelRequest) -> Future[tuple[ModelReply, Usage]]:
        if not request.model.is_stand_in:
            raise self._refusal(request.model)
        if request.model.provider == SCRIPTED:  # no definition lists an agent given to `ctx.ask`
            self._scripted[request.model.name] = request.model
        return models.start_call(request)

    def admit_foreign(self, model: Model) -> None:
        raise self._refusal(model)

    def start_embedding(self, model: Model, text: str) -> Future[tuple[list[float], Usage]]:
        raise self._refusal(model)

    def _refusal(self, model: Model) -> StepError:
        cure = "Use team.with_model(ScriptedModel(...)), and a function as the embedder."
        return StepError(
            f"a test tried to reach {model.name}. {cure}", code="REAL_MODEL", retry=False
        )
