"""The services that a worker gives its steps. `IsolatedClient` replaces some of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from orchestrator import models as providers
from orchestrator.core.errors import StepError
from orchestrator.core.settings import Settings
from orchestrator.core.step import Models
from orchestrator.engine.step.playback import Playback


def _no_broker(name: str, argument: dict[str, Any]) -> None:
    raise StepError(f"the Celery task {name} needs a worker that has a broker.")


@dataclass
class Services:
    models: Models = providers
    outage: float = Settings.outage
    playback: Playback | None = None
    send_task: Callable[[str, dict[str, Any]], None] = _no_broker
    """This sends one of the user's own Celery tasks, with one argument."""
    fault_point: Callable[[str, str, str], None] = lambda when, kind, name: None
    """This is called `before` and `after` each call and step, so that a test can crash there."""
