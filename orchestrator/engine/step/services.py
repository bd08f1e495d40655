"""What a worker lends to its steps, and what a test may replace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from orchestrator import models as providers
from orchestrator.core.errors import StepError
from orchestrator.core.events import TextStreamed
from orchestrator.core.settings import Settings
from orchestrator.core.step import Models

Listener = Callable[[int, TextStreamed], None]
"""Gets the last event that the step saw, and a part of its model's reply."""


def _no_broker(name: str, argument: dict[str, Any]) -> None:
    raise StepError(f"the Celery task {name} needs a worker that has a broker.")


@dataclass
class Services:
    models: Models = providers
    outage: float = Settings.outage
    listeners: dict[str, list[Listener]] = field(default_factory=dict)
    """By run."""
    send_task: Callable[[str, dict[str, Any]], None] = _no_broker
    """Sends one of the user's own Celery tasks, with one argument."""
    fault_point: Callable[[str, str, str], None] = lambda when, kind, name: None
    """Passed `before` and `after` each call and step, with its intent stored and no outcome."""
