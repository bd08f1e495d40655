"""A trial fork, which is made, examined and rolled back in one transaction."""

import secrets
from typing import Any

from orchestrator.engine.run import forks
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import runs


class _Rollback(Exception):
    """Raising this rolls the trial's transaction back, and carries the finding out of it."""


def would_be_idle(engine: Engine, run_id: str, at: int | None) -> bool:
    """Return whether a fork from the event `at` would only copy a completed run."""
    name = secrets.token_hex(16)

    def attempt(source: LockedRun) -> bool:
        if source.row.status != "completed":
            return False
        how: dict[str, Any] = {"amendment": None, "repeat_effects": True, "id_is_generated": True}
        forks.fork(engine, source, name, nonce=name, at=at, **how)
        made = runs.find(source.tx, name)
        raise _Rollback(made is not None and made.status == "completed")

    try:
        return engine.change(run_id, attempt)
    except _Rollback as rollback:
        return bool(rollback.args[0])
