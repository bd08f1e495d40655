"""Asking a person to approve a tool's call before it is made."""

import itertools
import json
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from orchestrator.agents.bound_call import BoundCall, stable_form
from orchestrator.agents.edited_calls import arguments_schema, edited
from orchestrator.core import values
from orchestrator.core.definitions.tool import hint_of
from orchestrator.core.errors import ToolError
from orchestrator.core.events import Failure
from orchestrator.core.requests import Question, differing
from orchestrator.core.step import Journal, Once, Park
from orchestrator.core.text import excerpt

_MADE_ALREADY = "has been made already"
_MISFIT = " The arguments that were last given don't fit it: "


def ask_for_approval(
    call: BoundCall, once_for: Callable[[BoundCall], Once | None]
) -> tuple[BoundCall, Once | None]:
    """Wait for a person's decision if the call needs one, and raise ToolError if they refuse.

    A call needs one if its tool has `approval`, or if it would repeat a call of a `once` tool.
    After a yes, the call that is returned has the arguments that the person saw or gave, and its
    `once` says whether they allowed a repeat.
    """
    journal, once = call.site.journal, once_for(call)
    if journal.has_outcome:
        return call, once
    is_repeat = once is not None and journal.would_repeat(call.name, once)
    if not (was_answered(journal) or _place(journal).is_open or is_repeat or _needs_approval(call)):
        return call, once
    original, deadline, remark = call, call.options.get("deadline"), ""
    touched: set[str] = set()
    for number in itertools.count(1):
        if (is_repeat or touched) and deadline and deadline.default.strip().lower() == "approve":
            deadline = None  # only a person may allow a repeat, or what another wanted changed
        question = _question(call, is_repeat, remark)
        answer = _place(journal, number).ask(question, deadline, original.request)
        if answer.decision != "approve":
            break
        asked = call.site.step.question(answer.request)
        shown = asked.arguments or {}
        approved = shown if answer.arguments is None else answer.arguments
        touched |= differing(shown, approved)
        later = _place(journal, number + 1)
        if later.has_outcome or later.is_open:  # the newest answer counts
            continue
        names = touched & differing(original.for_a_person(), approved)
        try:
            call = edited(original, approved, sorted(names)) if names else original
        except ToolError as misfit:
            remark = _MISFIT + " ".join(excerpt(str(misfit), 300).split())
            continue
        now = call.for_a_person()  # in which the tool's types have converted the person's values
        fits = _use_approved_arguments(call, approved | {k: now[k] for k in names & now.keys()})
        remark = "" if fits else " The tool has changed since the last approval."
        if touched and (once := once_for(call)):
            is_repeat = journal.would_repeat(call.name, once)
        # A yes to a repeat is for the call that was shown, unless any second call is a repeat.
        may_repeat = _MADE_ALREADY in asked.prompt.partition("\n")[0].partition(_MISFIT)[0]
        may_repeat &= answer.arguments is None or call.site.is_shared_task
        if fits and (may_repeat or not is_repeat):
            return call, once and replace(once, may_repeat=may_repeat)
    why = f"{answer.by} rejected this call" if answer.by else "nobody approved this call in time"
    raise ToolError(why + (f": {answer.value}" if answer.value else "."), code="TOOL_REJECTED")


def note_of_changes(journal: Journal, asked: str) -> str:
    """What a model reads before the result of its call, if a person has changed the arguments."""
    if journal.made_with in (None, asked):
        return ""
    return (
        "A person changed the arguments of this call before approving it. It was made with "
        f"{excerpt(journal.made_with, 5000)}, and gave:\n"
    )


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


def _question(call: BoundCall, is_repeat: bool, remark: str) -> Question:
    which = "a call of it for this task" if call.site.is_shared_task else "the same call"
    again = f" again, though {which} {_MADE_ALREADY}" if is_repeat else ""
    shown = call.for_a_person()
    return Question(
        kind="approval",
        prompt=f"May {call.site.agent} call {call.name}{again}?{remark}\n"
        + json.dumps(shown, ensure_ascii=False),
        agent=call.site.agent.name,
        tool=call.name,
        arguments=shown,
        arguments_schema=arguments_schema(call),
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
