"""Models that need no provider: `echo` for dry runs, and those that tests script."""

from collections.abc import Callable

from orchestrator.core.definitions.model import ECHO, Usage
from orchestrator.core.errors import StepError
from orchestrator.core.exchange import ModelReply, ModelRequest
from orchestrator.core.text import excerpt
from orchestrator.models.prices import usage_of
from orchestrator.models.reasoning import without_reasoning

scripts: dict[str, Callable[[ModelRequest], tuple[ModelReply, Usage]]] = {}
"""The functions that answer for scripted models, by the model's name."""


async def call(request: ModelRequest) -> tuple[ModelReply, Usage]:
    name = request.model.name
    if name != ECHO and name not in scripts:
        message = f"{name} exists only in the process that made it. Run it with no broker."
        raise StepError(message, code="MODEL_SETTINGS", retry=False)
    reply, used = _echo(request) if name == ECHO else scripts[name](request)
    reply = reply if name == ECHO else without_reasoning(reply)
    if request.on_text and reply.text:
        request.on_text(reply.text)
    return reply, usage_of(request.model, used)


def _echo(request: ModelRequest) -> tuple[ModelReply, Usage]:
    if request.dry_answer:
        return ModelReply(text=request.dry_answer()), Usage()
    asked = request.turns[-1].text.rpartition("[echo] ")[2] if request.turns else ""
    return ModelReply(text=f"[echo] {excerpt(asked, 300)}"), Usage()
