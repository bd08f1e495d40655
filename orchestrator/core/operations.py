"""What an operator is told: of runs in a list, workers, queues and steps."""

from datetime import datetime

from pydantic import BaseModel

from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import Failure
from orchestrator.core.queues import Priority
from orchestrator.core.requests import Request
from orchestrator.core.result import Status


class RunSummary(BaseModel, frozen=True):
    run_id: str
    team: str
    status: Status
    waiting_on: str | None = None
    parent_run_id: str | None = None
    tenant: str | None = None
    labels: dict[str, str]
    queue: str
    priority: Priority
    error: Failure | None
    steps: int
    """How many steps it has made so far."""
    usage: Usage
    created_at: datetime
    updated_at: datetime


class OpenRequest(Request, frozen=True):
    team: str
    tenant: str | None = None


class WorkerInfo(BaseModel, frozen=True):
    id: str
    queues: list[str]
    slots: int
    running: int
    started_at: datetime


class QueueInfo(BaseModel, frozen=True):
    name: str
    workers: int = 0
    ready: int = 0
    running: int = 0
    oldest_ready_seconds: float = 0


class StepInfo(BaseModel, frozen=True):
    """A step as it stands. Its earlier claims are the events `step:retrying` and `step:lost`."""

    number: int
    type: str
    scope: int
    agent: str
    task: str | None
    status: str
    attempt: int
    queue: str
    worker: str | None
    claimed_at: datetime | None
    since: datetime
    """When it took this status."""


class Notification(BaseModel, frozen=True):
    """A run has ended, waits for a person, or is paused."""

    run_id: str
    event_id: int
    """Together with `run_id`, this stays the same each time that it is delivered."""
    team: str
    status: Status
    error: Failure | None
    labels: dict[str, str]
    tenant: str | None = None
