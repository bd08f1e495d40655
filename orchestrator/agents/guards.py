"""What stands between a tool and its being called: approval, and `once`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from orchestrator.agents.functions import call_bound
from orchestrator.core import jsontext
from orchestrator.core.errors import ToolError
from orchestrator.core.requests import Question
from orchestrator.core.step import Once, Outcome
from orchestrator.core.tool import ToolOptions, arguments_by_name

if TYPE_CHECKING:
    from orchestrator.agents.context import StepContext


@dataclass(frozen=True)
class Guard:
    ctx: "StepContext"
    name: str
    options: ToolOptions
    arguments: dict[str, Any]
    """As the tool will get them, with its defaults."""
    defaults: dict[str, Any]
    request: Any
    """As the caller gave them: a model's text, or a function's data."""

    def once(self, as_outcome: Callable[[Any], Outcome]) -> Once | None:
        def reconcile() -> Outcome | None:
            finder = self.options.get("reconcile")
            found = None if finder is None else self._call(finder)
            return None if found is None else as_outcome(found)

        if not self.options.get("once"):
            return None
        given = jsontext.decode(self.request.strip() or "{}") if self._by_model else self.request
        chosen = {
            name: _comparable(value)
            for name, value in self.arguments.items()
            if (name in given or name not in self.defaults)
            and value != self.defaults.get(name, ...)
        }
        return Once(
            effect=jsontext.digest([self.name, chosen]),
            by_model=self._by_model,
            is_approved=self.ctx.journal.aside("approval").has_outcome,
            reconcile=reconcile,
            deadline=self.options.get("doubt_deadline"),
        )

    def refusal(self, once: Once | None) -> ToolError | None:
        """Wait for a person's decision, if the call needs one. The error is their no."""
        journal = self.ctx.journal
        if journal.has_outcome or not (self.options.get("approval") or once):
            return None
        place, deadline = journal.aside("approval"), self.options.get("deadline")
        is_repeat = once is not None and journal.would_repeat(once)
        if not (place.has_outcome or is_repeat or self._needs_approval()):
            return None
        again = " again, though the same call has been made already" if is_repeat else ""
        shown = {name: jsontext.plain_or_text(value) for name, value in self.arguments.items()}
        question = Question(
            kind="approval",
            prompt=f"May {self.ctx.agent} call {self.name}{again}?\n{jsontext.as_text(shown)}",
            agent=self.ctx.agent.name,
            tool=self.name,
            arguments=shown,
        )
        is_lenient = deadline is not None and deadline.default.strip().lower() == "approve"
        answer = place.ask(question, None if is_repeat and is_lenient else deadline, self.request)
        if answer.decision == "approve":
            return None
        why = (
            f"{answer.by} rejected this call" if answer.by else "nobody approved this call in time"
        )
        return ToolError(why + (f": {answer.value}" if answer.value else "."), code="TOOL_REJECTED")

    @property
    def _by_model(self) -> bool:
        return isinstance(self.request, str)

    def _needs_approval(self) -> bool:
        approval = self.options.get("approval", False)
        try:
            return approval if isinstance(approval, bool) else bool(self._call(approval))
        except Exception:  # a check that breaks must not let the call through
            return True

    def _call(self, function: Callable[..., Any]) -> Any:
        inner = self.ctx.beside("guard")
        return call_bound(inner.step, function, arguments_by_name(function, self.arguments, inner))


def _comparable(value: Any) -> Any:
    """The same for the same argument in any process, and without what a default made up."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True, exclude_defaults=True)
    if isinstance(value, dict):
        return {str(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_comparable, value), key=jsontext.digest)
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    return jsontext.plain_or_text(value)
