"""Runs that paused for missing code go on by themselves, once a worker has that code."""

import contextlib
import importlib.util
import logging
import re
from functools import partial

from orchestrator.code.registry import Registry, code_of
from orchestrator.core import jsontext
from orchestrator.core.definitions.mcp import PERMIT_PREFIX
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import CodeError, RunNotFound, StorageError
from orchestrator.engine.run import controls
from orchestrator.engine.run.cache import Cache
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.worker.worker import Worker
from orchestrator.store import runs, steps, upkeep
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.store.version import TOO_NEW

logger = logging.getLogger(__name__)

# A pause has only its message, in which the registry's reason begins with what it could not find.
_MISSING = re.compile(r": (\S+:\S+|the MCP server .+?) is ")


class Resumer:
    """This resumes a run only if the worker has the missing code, and once for the same cause."""

    def __init__(self, worker: Worker, registry: Registry) -> None:
        self._worker, self._engine, self._registry = worker, worker.engine, registry
        self._since = 0.0
        self._tried: Cache[bool] = Cache(100_000)

    def look(self) -> None:
        """Resume the runs that this worker can.

        The first call checks every paused run. Later calls check those that changed since: they
        paused while this worker was starting or out of touch, or they were amended.
        """
        now, run_ids = self._engine.database.read(
            lambda tx: (tx.now, upkeep.paused_for(tx, CodeError.code, self._since))
        )
        for run_id in run_ids:
            if self._worker.draining:
                return
            try:
                self._consider(run_id)
            except StorageError as error:
                if error.code != TOO_NEW:  # else it is a newer worker's to resume
                    raise
        self._since = now - self._worker.lease  # a pause may have been on its way to its commit

    def _consider(self, run_id: str) -> None:
        found = self._engine.database.read(partial(self._needs, run_id))
        if found is None:
            return
        row, cause, names = found
        if self._tried.get(cause) or not all(self._has(name, row.team) for name in names):
            return
        with contextlib.suppress(RunNotFound):
            if self._engine.change(run_id, partial(_resume_if_unchanged, row)):
                self._tried.put(cause, True, 1)
                logger.info("run %s goes on, since this worker has the code it lacked", run_id)

    def _needs(self, run_id: str, tx: Transaction) -> tuple[RunRow, str, list[str]] | None:
        """The run, a key for the cause of its pause, and the names of the functions that it needs.

        Returns None if the run is no longer paused for code, or its steps are for other queues.
        """
        row = runs.find(tx, run_id)
        if row is None or row.error_code != CodeError.code:
            return None
        stuck = [
            step
            for step in steps.unfinished(tx, run_id)
            if step.status == "parked" and step.epoch and step.queue in self._worker.identity.queues
        ]
        if not stuck:
            return None
        message = jsontext.decode(row.error or "{}")["message"]
        is_amended = all(step.definition != row.definition for step in stuck)
        names = _wanted(self._engine.team(tx, row.definition), message, is_amended=is_amended)
        return row, jsontext.digest([row.nonce, [step.number for step in stuck], names]), names

    def _has(self, name: str, team: str) -> bool:
        try:
            self._registry.resolve(name, team)
        except CodeError:
            return False
        return not name.startswith(PERMIT_PREFIX) or importlib.util.find_spec("mcp") is not None


def _wanted(team: Team, message: str, *, is_amended: bool) -> list[str]:
    """What the message names as missing, or else all of the team's code."""
    code, found = code_of(team), _MISSING.search(message)
    if found and (named := [name for name, shown in code.items() if shown == found[1]]):
        return named
    # The team doesn't list the functions of an agent that a tool handed off to.
    return [found[1]] if found and not is_amended else list(code)


def _resume_if_unchanged(seen: RunRow, run: LockedRun) -> bool:
    """Resume the run, unless an operator has paused, amended or cancelled it meanwhile."""
    row = run.row
    if (row.nonce, row.error, row.definition) != (seen.nonce, seen.error, seen.definition):
        return False
    controls.resume(run)
    return True
