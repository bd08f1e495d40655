"""What stands between a tool and its being called: approval, and `once`."""

import functools
import inspect
import itertools
import json
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from datetime import date
from enum import Enum
from numbers import Number
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from orchestrator.agents import returns
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.functions import call_bound
from orchestrator.core import jsontext, values
from orchestrator.core.definitions.tool import ToolOptions, arguments_by_name, hint_of, options_of
from orchestrator.core.errors import ToolError
from orchestrator.core.events import Failure
from orchestrator.core.requests import Question
from orchestrator.core.secrets import redacted
from orchestrator.core.step import Journal, Once, Outcome, Park

_MADE_ALREADY = "has been made already"
_VALUES = (str, Number, date, Enum, UUID)


@dataclass(frozen=True)
class Guard:
    site: CallSite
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
        by_model = isinstance(self.request, str)
        is_optional = self._defaults.keys() - given.keys()
        chosen = {name: value for name, value in self._arguments.items() if name not in is_optional}
        gist = self._gist(chosen) | ({} if by_model else _comparable(self._fixed_values))
        return Once(
            effect=jsontext.digest([self.name, None if self.site.is_shared_task else gist]),
            is_same=lambda other: self._gist(_given(jsontext.decode(other))) == self._gist(given),
            by_model=by_model,
            was_asked_about=_approval(self.site.journal).has_outcome,
            reconcile=reconcile,
            deadline=self._options.get("doubt_deadline"),
            result_schema=returns.result_schema(declared),
            misfit=lambda result: returns.misfit(result, declared),
        )

    def cleared(self, once: Once | None) -> Once | None:
        """Wait for a person's decision, if the call needs one. Their no is a ToolError.

        After a yes, `bound` holds the arguments that they were shown.
        """
        journal = self.site.journal
        if journal.has_outcome:
            return once
        is_repeat = once is not None and journal.would_repeat(self.name, once)
        if not (_approval(journal).has_outcome or is_repeat or self._needs_approval()):
            return once
        deadline = self._options.get("deadline")
        if is_repeat and deadline is not None and deadline.default.strip().lower() == "approve":
            deadline = None
        has_changed = False
        for number in itertools.count(1):
            question = self._question(is_repeat, has_changed)
            answer = _approval(journal, number).ask(question, deadline, self.request)
            if answer.decision != "approve":
                break
            asked = self.site.step.question(answer.request)
            may_repeat = _MADE_ALREADY in asked.prompt.partition("\n")[0]
            if _approval(journal, number + 1).has_outcome:  # the last word counts
                continue
            has_changed = not self._take_up(asked.arguments or {})
            if not has_changed and (may_repeat or not is_repeat):
                return once and replace(once, may_repeat=may_repeat)
        why = (
            f"{answer.by} rejected this call" if answer.by else "nobody approved this call in time"
        )
        raise ToolError(why + (f": {answer.value}" if answer.value else "."), code="TOOL_REJECTED")

    def _question(self, is_repeat: bool, has_changed: bool) -> Question:
        which = "a call of it for this task" if self.site.is_shared_task else "the same call"
        again = f" again, though {which} {_MADE_ALREADY}" if is_repeat else ""
        changed = " The tool has changed since the last approval." if has_changed else ""
        shown = self._for_a_person()
        return Question(
            kind="approval",
            prompt=f"May {self.site.agent} call {self.name}{again}?{changed}\n"
            + json.dumps(shown, ensure_ascii=False),
            agent=self.site.agent.name,
            tool=self.name,
            arguments=shown,
        )

    def _for_a_person(self) -> dict[str, Any]:
        own = {} if isinstance(self.request, str) else self._fixed
        return dict(_shown(self._arguments) | _masked(own) | self._fixed_values)

    def _take_up(self, approved: dict[str, Any]) -> bool:
        """Have the call use these arguments, where a default has changed or is made anew each
        time. False if the tool no longer takes exactly these."""
        now = self._for_a_person()
        if now.keys() != approved.keys():
            return False
        restored = {}
        for name in (name for name in now if not values.is_same(now[name], approved[name])):
            current = self._arguments.get(name)
            is_shared = current is self._defaults.get(name) and not isinstance(current, Hashable)
            if is_shared or name in self._fixed:  # the tool must have that very object
                return False
            try:
                parameter = self.bound.signature.parameters[name]
                hint = hint_of(parameter.annotation, self.function)
                hint = type(current) if hint is parameter.empty else hint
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
    def _fixed(self) -> dict[str, Any]:
        """The tool's arguments that a partial around it gives."""
        function, fixed = self.function, dict[str, Any]()
        while isinstance(function, functools.partial):
            signature = inspect.signature(function.func)
            fixed = signature.bind_partial(*function.args).arguments | function.keywords | fixed
            function = function.func
        given = _given(self.request)
        return {name: value for name, value in fixed.items() if name not in (*given, "ctx")}

    @property
    def _fixed_values(self) -> dict[str, Any]:
        """Those that say what the call does, as opposed to a connection, a store or such."""
        return _masked({k: v for k, v in self._fixed.items() if isinstance(v, _VALUES)})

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
        inner = self.site.at(self.site.journal.named_with_same_key("guard"))
        bound = arguments_by_name(function, self._fixed | self._arguments, inner.context())
        return call_bound(inner.step, function, bound)


def pause_if_approved(journal: Journal, name: str, problem: object) -> None:
    """A call that a person has approved must not pass for a caller's mistake, and be dropped."""
    if not journal.has_outcome and _approval(journal).has_succeeded:
        message = (
            f"a call of {name} was approved, and no longer fits that tool ({problem}). It has not "
            "been made. Change the tool so that it takes the call, and resume; or cancel the run."
        )
        raise Park(cause=Failure(code="TOOL_CHANGED", message=message))


def _approval(journal: Journal, number: int = 1) -> Journal:
    return journal.named(f"approval{number if number > 1 else ''}")


def _masked(fixed: dict[str, Any]) -> dict[str, Any]:
    """A partial is also how a tool is given a key."""
    shown = dict(_shown(fixed))
    texts = {name: jsontext.as_text(value) for name, value in shown.items()}
    return shown | {name: safe for name, text in texts.items() if (safe := redacted(text)) != text}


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
        return values.in_order(map(_comparable, value))
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    text = shown if isinstance(shown := _shown(value), str) else json.dumps(shown, sort_keys=True)
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d*", text) else text
