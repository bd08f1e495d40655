"""What a step needs from the process that runs it. `Worker` is the one implementation."""

import threading
from concurrent.futures import Future
from typing import Any, Protocol

from orchestrator.code.resolver import Resolver
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.step.services import Services
from orchestrator.store.tables import RunRow, StepRow


class Host(Protocol):
    id: str
    engine: Engine
    services: Services
    lease: float
    """The seconds for which a claim stays valid without a heartbeat."""
    draining: bool
    """The process is shutting down, so no new call may start."""
    stopped: threading.Event
    resolver: Resolver

    def may_claim(self, run: RunRow, step: StepRow, token: str) -> bool:
        """Whether the slot with this token may run the step now."""

    def abandon(self, body: Future[Any]) -> None:
        """Take note of a step's thread, in case it goes on after its claim has ended."""
