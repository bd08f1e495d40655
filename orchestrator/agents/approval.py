"""Asking a person to approve a tool's call before it is made."""

import itertools
import json
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from orchestrator.agents.bound_call import BoundCall, stable_form
from orchestrator.core import values
from orchestrator.core.definitions.tool import hint_of
from orchestrator.core.errors import ToolError
from orchestrator.core.events import Failure
from orchestrator.core.requests import Question
from orchestrator.core.step import Journal, Once, Park

_MADE_ALREADY = "has been made already"


def ask_for_approval(call: BoundCall, once: Once | None) -> Once | None:
    """Wait for a person's decision if the call needs one, and raise ToolError if they refuse.

    A call needs one if its tool has `approval`, or if it would repeat a call of a `once` tool.
    After a yes, `call.bound` holds the arguments that the person saw, and the `once` that is
    returned says whether they allowed a repeat.
    """
    journal = call.site.journal
    if journal.has_outcome:
        return once
    is_repeat = once is not None and journal.would_repeat(call.name, once)
    if not (was_answered(journal) or _place(journal).is_open or is_repeat or _needs_approval(call)):
        return once
    deadline = call.options.get("deadline")
    if is_repeat and deadline is not None and deadline.default.strip().lower() == "approve":
        deadline = None  # only a person may allow a repeat
    has_changed = False
    for number in itertools.count(1):
        question = _question(call, is_repeat, has_changed)
        answer = _place(journal, number).ask(question, deadline, call.request)
        if answer.decision != "approve":
            break
        asked = call.site.step.question(answer.request)
        may_repeat = _MADE_ALREADY in asked.prompt.partition("\n")[0]
        later = _place(journal, number + 1)
        if later.has_outcome or later.is_open:  # the newest answer counts
            continue
        has_changed = not _use_approved_arguments(call, asked.arguments or {})
        if not has_changed and (may_repeat or not is_repeat):
            return once and replace(once, may_repeat=may_repeat)
    why = f"{answer.by} rejected this call" if answer.by else "nobody approved this call in time"
    raise ToolError(why + (f": {answer.value}" if answer.value else "."), code="TOOL_REJECTED")


def was_answered(journal: Journal) -> bool:
    """Whether the journal holds an answer to a request to approve the call at this place."""
    return _place(journal).has_outcome


def pause_if_approved(journal: Journal, name: str, problem: object) -> None:
    """Pause the run if an approved call no longer fits its tool, so that it is not dropped."""
    if not journal.has_outcome and _place(journal).has_succeeded:
        message = (
            f"a call of {name} was approved, and no longer fits that tool ({problem}). It has not "
            "been made. Change the tool so that it takes the call, and resume; or cancel the run."
        )
        raise Park(cause=Failure(code="TOOL_CHANGED", message=message))


def _place(journal: Journal, number: int = 1) -> Journal:
    return journal.named(f"approval{number if number > 1 else ''}")


def _needs_approval(call: BoundCall) -> bool:
    approval = call.options.get("approval", False)
    try:
        return approval if isinstance(approval, bool) else bool(call.run_hook(approval))
    except Exception:  # a check that breaks must not let the call through
        return True


def _question(call: BoundCall, is_repeat: bool, has_changed: bool) -> Question:
    which = "a call of it for this task" if call.site.is_shared_task else "the same call"
    again = f" again, though {which} {_MADE_ALREADY}" if is_repeat else ""
    changed = " The tool has changed since the last approval." if has_changed else ""
    shown = call.for_a_person()
    return Question(
        kind="approval",
        prompt=f"May {call.site.agent} call {call.name}{again}?{changed}\n"
        + json.dumps(shown, ensure_ascii=False),
        agent=call.site.agent.name,
        tool=call.name,
        arguments=shown,
    )


def _use_approved_arguments(call: BoundCall, approved: dict[str, Any]) -> bool:
    """Give the call the approved arguments, or return False if the tool no longer takes them.

    They differ from the present ones where a default has changed, or is made anew each time.
    """
    now = call.for_a_person()
    if now.keys() != approved.keys():
        return False
    restored = {}
    for name in (name for name in now if not values.is_same(now[name], approved[name])):
        current = call.arguments.get(name)
        is_shared = current is call.defaults.get(name) and not isinstance(current, Hashable)
        if is_shared or name in call.fixed:  # the tool must have that very object
            return False
        try:
            parameter = call.bound.signature.parameters[name]
            hint = hint_of(parameter.annotation, call.function)
            hint = type(current) if hint is parameter.empty else hint
            restored[name] = values.Annotation(hint).read(approved[name])
        except Exception:  # whatever keeps it from being restored, a person is asked again
            return False
        if not values.is_same(stable_form(restored[name]), approved[name]):
            return False
    call.bound.arguments.update(restored)
    return True
