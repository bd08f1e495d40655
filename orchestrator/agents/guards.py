"""What stands between a tool and its being called: approval, and `once`."""

import inspect
import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from orchestrator.agents import returns
from orchestrator.agents.functions import call_bound
from orchestrator.core import jsontext, values
from orchestrator.core.errors import ToolError
from orchestrator.core.events import Failure
from orchestrator.core.requests import Question
from orchestrator.core.step import Journal, Once, Outcome, Park
from orchestrator.core.tool import ToolOptions, arguments_by_name, hint_of, options_of

if TYPE_CHECKING:
    from orchestrator.agents.context import StepContext


@dataclass(frozen=True)
class Guard:
    ctx: "StepContext"
    name: str
    function: Callable[..., Any]
    bound: inspect.BoundArguments
    """As the tool will get them, with its defaults."""
    request: Any
    """As the caller gave them: a model's text, or a function's data."""

    def once(self, as_outcome: Callable[[Any], Outcome]) -> Once | None:
        def reconcile() -> Outcome | None:
            finder = self._options.get("reconcile")
            found = None if finder is None else self._call(finder)
            return None if found is None else as_outcome(found)

        if not self._options.get("once"):
            return None
        given, declared = _given(self.request), returns.declared(self.function)
        is_optional = self._defaults.keys() - given.keys()
        chosen = {name: value for name, value in self._arguments.items() if name not in is_optional}
        return Once(
            effect=jsontext.digest([self.name, self._gist(chosen)]),
            is_same=lambda other: self._gist(_given(jsontext.decode(other))) == self._gist(given),
            by_model=isinstance(self.request, str),
            is_approved=_first_approval(self.ctx.journal).has_outcome,
            reconcile=reconcile,
            deadline=self._options.get("doubt_deadline"),
            result_schema=returns.result_schema(declared),
            misfit=lambda result: returns.misfit(result, declared),
        )

    def refusal(self, once: Once | None) -> ToolError | None:
        """Wait for a person's decision, if the call needs one. The error is their no.

        After a yes, `bound` holds the arguments that they were shown.
        """
        journal = self.ctx.journal
        if journal.has_outcome:
            return None
        is_repeat = once is not None and journal.would_repeat(self.name, once)
        if not (_first_approval(journal).has_outcome or is_repeat or self._needs_approval()):
            return None
        deadline = self._options.get("deadline")
        if is_repeat and deadline is not None and deadline.default.strip().lower() == "approve":
            deadline = None
        for number in itertools.count(1):
            place = _first_approval(journal) if number == 1 else journal.aside(f"approval{number}")
            answer = place.ask(self._question(is_repeat, number > 1), deadline, self.request)
            if answer.decision != "approve":
                break
            if self._take_up(self.ctx.step.question(answer.request).arguments or {}):
                return None
        why = (
            f"{answer.by} rejected this call" if answer.by else "nobody approved this call in time"
        )
        return ToolError(why + (f": {answer.value}" if answer.value else "."), code="TOOL_REJECTED")

    def _question(self, is_repeat: bool, has_changed: bool) -> Question:
        again = " again, though the same call has been made already" if is_repeat else ""
        changed = " The tool has changed since the last approval." if has_changed else ""
        shown = _shown(self._arguments)
        return Question(
            kind="approval",
            prompt=f"May {self.ctx.agent} call {self.name}{again}?{changed}\n"
            + json.dumps(shown, ensure_ascii=False),
            agent=self.ctx.agent.name,
            tool=self.name,
            arguments=shown,
        )

    def _take_up(self, approved: dict[str, Any]) -> bool:
        """Have the call use these arguments, where a default has changed or is made anew each
        time. False if the tool no longer takes exactly these."""
        now = _shown(self._arguments)
        if now.keys() != approved.keys():
            return False
        restored = {}
        for name in (name for name in now if not values.is_same(now[name], approved[name])):
            try:
                parameter = self.bound.signature.parameters[name]
                hint = hint_of(parameter.annotation, self.function)
                hint = type(self._arguments[name]) if hint is parameter.empty else hint
                restored[name] = values.Annotation(hint).read(approved[name])
            except Exception:  # whatever keeps it from being restored, a person is asked anew
                return False
            if not values.is_same(_shown(restored[name]), approved[name]):
                return False
        self.bound.arguments.update(restored)
        return True

    @property
    def _options(self) -> ToolOptions:
        return options_of(self.function)

    @property
    def _arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for name, value in self.bound.arguments.items():
            if self.bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments |= value
            elif name != "ctx":
                arguments[name] = value
        return arguments

    @property
    def _defaults(self) -> dict[str, Any]:
        parameters = self.bound.signature.parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    def _gist(self, arguments: dict[str, Any]) -> dict[str, Any]:
        defaults = self._defaults
        return {
            name: _comparable(value)
            for name, value in arguments.items()
            if name not in defaults or _comparable(value) != _comparable(defaults[name])
        }

    def _needs_approval(self) -> bool:
        approval = self._options.get("approval", False)
        try:
            return approval if isinstance(approval, bool) else bool(self._call(approval))
        except Exception:  # a check that breaks must not let the call through
            return True

    def _call(self, function: Callable[..., Any]) -> Any:
        inner = self.ctx.beside("guard")
        return call_bound(inner.step, function, arguments_by_name(function, self._arguments, inner))


def pause_if_approved(journal: Journal, name: str, problem: object) -> None:
    """A call that a person has approved must not pass for a caller's mistake, and be dropped."""
    if not journal.has_outcome and _first_approval(journal).has_succeeded:
        message = (
            f"a call of {name} was approved, and no longer fits that tool ({problem}). It has not "
            "been made. Change the tool so that it takes the call, and resume; or cancel the run."
        )
        raise Park(cause=Failure(code="TOOL_CHANGED", message=message))


def _first_approval(journal: Journal) -> Journal:
    return journal.aside("approval")


def _given(request: Any) -> dict[str, Any]:
    """Of a call that was valid. A model's are stored as it wrote them."""
    return dict(jsontext.decode(request.strip() or "{}") if isinstance(request, str) else request)


def _shown(value: Any) -> Any:
    """An object's usual text holds its address, which would differ in each process."""
    return values.shown(value, describe=lambda odd: re.sub(r" at 0x[0-9a-f]+", "", str(odd)))


def _comparable(value: Any) -> Any:
    """The same for the same argument in any process, and without what a default made up. Nor do
    5, 5.0 and "5.00" differ: at worst, a person is asked about a call that was no repeat."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True, exclude_defaults=True)
    if isinstance(value, dict):
        return {str(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_comparable, value), key=jsontext.digest)
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    text = shown if isinstance(shown := _shown(value), str) else json.dumps(shown, sort_keys=True)
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d*", text) else text
