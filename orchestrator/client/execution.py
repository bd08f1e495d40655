"""The execution of one run in this process, for a `Run` that waits with no broker."""

import contextlib
import threading
import warnings

from orchestrator.client.backend import Backend
from orchestrator.code.origin import Origin
from orchestrator.code.program import ProgramCode
from orchestrator.code.resolver import Functions
from orchestrator.core.code import Function
from orchestrator.core.errors import CodeError, OrchestratorError
from orchestrator.engine.run import stored_team
from orchestrator.queries.activity import is_unattended
from orchestrator.store import upkeep
from orchestrator.store.presence import revoke_leases_of_the_dead
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teamfiles import loader


class Execution:
    def __init__(self, backend: Backend, owner: object, run_id: str, functions: Functions) -> None:
        self._backend, self._owner, self._run_id = backend, owner, run_id
        self.code = ProgramCode(run_id, functions, backend.local_functions)
        self._halted: threading.Event | None = None

    def until_halted(self, row: RunRow, seconds: float) -> bool:
        """Execute the run here, and return whether it halted within `seconds`.

        It returns False at once if the run is left to a worker, or to a process that has its code.
        """
        if self._halted is not None and not self._halted.is_set():
            return self._wait(seconds)
        if Origin.decode(row.origin).registered and self._backend.read(self._run_id, _has_workers):
            return False
        try:
            self.gather_code(row)
        except CodeError:
            revoke_leases_of_the_dead(self._backend.database)
            if self._backend.read(self._run_id, is_unattended):
                raise
            return False
        return self._wait(seconds)

    def _wait(self, seconds: float) -> bool:
        try:
            if self._halted is None or self._halted.is_set():
                self._halted = self._backend.execute(self._run_id, self._owner, self._resolve)
            return self._backend.wait_for_halt(self._run_id, self._halted, max(seconds, 0))
        except KeyboardInterrupt as interrupt:
            self._backend.leave(self._owner, self._run_id)
            interrupt.add_note(f"The same call with run_id={self._run_id!r} resumes the run.")
            raise

    def gather_code(self, row: RunRow, *also: str) -> None:
        """Find every function that the run names, or raise CodeError."""
        engine = self._backend.engine
        team = engine.cache.known_team(row.definition) or engine.database.read(
            lambda tx: engine.team(tx, row.definition)
        )
        names = [*stored_team.references(team), *also]
        self.code.gather(names, Origin.decode(row.origin), _functions_at)

    def _resolve(self, name: str) -> Function:
        if name not in self.code.known():  # an amendment has added it
            self.gather_code(self._backend.row(self._run_id), name)
        return self.code.known()[name]


def _functions_at(source: str) -> Functions:
    """A team that fails to load gives none, so that the error names the missing function."""
    with contextlib.suppress(OrchestratorError), warnings.catch_warnings(action="ignore"):
        return stored_team.freeze(loader.load(source).team).functions
    return {}


def _has_workers(tx: Transaction, run: RunRow) -> bool:
    return bool(upkeep.serving(tx, run.queue))
