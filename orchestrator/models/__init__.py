"""Calling a model. The provider library takes a second to import, so it loads on first use."""

from concurrent.futures import Future
from importlib import import_module

from orchestrator.core.background import BackgroundLoop
from orchestrator.core.definitions.model import Model, Usage
from orchestrator.core.exchange import ModelReply, ModelRequest
from orchestrator.models import stand_ins
from orchestrator.models.prices import has_price, listed_window

__all__ = [
    "admit_foreign",
    "has_price",
    "listed_window",
    "preload",
    "start_call",
    "start_embedding",
]

# One loop for all calls: the SDKs' clients aren't safe across threads, and a task can be cancelled.
_loop = BackgroundLoop("orchestrator-models")


def start_call(request: ModelRequest) -> Future[tuple[ModelReply, Usage]]:
    if request.model.is_stand_in:
        return _loop.submit(stand_ins.call(request))
    from orchestrator.models.calls import call

    return _loop.submit(call(request))


def start_embedding(model: Model, text: str) -> Future[tuple[list[float], Usage]]:
    from orchestrator.models.calls import embed

    return _loop.submit(embed(model, text))


def admit_foreign(model: Model) -> None:
    """Only a test keeps another framework's agent from its provider."""


def preload() -> None:
    for module in ("orchestrator.models.calls", "pydantic_ai.models.openai"):
        import_module(module)
