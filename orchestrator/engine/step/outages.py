"""Riding out a provider that is down, without spending a step's attempts."""

import random

from orchestrator.agents.mcp_tools import ServerOutage
from orchestrator.core.definitions.mcp import ServerUnavailable
from orchestrator.core.events import Failure, ModelUnavailable
from orchestrator.core.step import Outage
from orchestrator.engine.run.locked_run import LockedRun, about
from orchestrator.store.tables import StepRow

_SHORTEST_SECONDS, _LONGEST_SECONDS = 2.0, 60.0


def ride_out(outage: Outage, patience: float, run: LockedRun, step: StepRow) -> None:
    is_mcp = isinstance(outage, ServerOutage)
    since = run.tx.now if step.outage_since is None else step.outage_since
    lasted = run.tx.now - since
    if lasted + (outage.delay or 0) >= patience:
        message = f"{outage.message} It was waited for {lasted:.0f} s. Resume once it is back."
        run.pause(
            Failure(code="MCP_UNAVAILABLE" if is_mcp else "MODEL_UNAVAILABLE", message=message)
        )
        run.park(step, outage_since=None, worked=0)
        return
    # Waiting as long as it has lasted doubles the wait, with no counter to store.
    jitter = random.Random(f"{run.row.nonce}/{step.number}/{step.epoch}").uniform(1, 1.2)
    backoff = min(max(lasted, _SHORTEST_SECONDS), _LONGEST_SECONDS) * jitter
    delay = round(outage.delay or min(backoff, patience - lasted), 3)
    kind = ServerUnavailable if is_mcp else ModelUnavailable
    run.append(kind(**about(step), message=outage.message, delay=delay), step.scope)
    run.park(step, delay, outage_since=since, worked=0)
