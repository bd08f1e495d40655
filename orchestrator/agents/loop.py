"""The one agent loop: call the model, run the tools it asks for, and repeat until it answers.

The loop stores nothing of its own. When it runs again, it rebuilds its turns from the journal.
"""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.agents import prompts
from orchestrator.agents.briefs import Answer, Brief
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.functions import call_function
from orchestrator.agents.history import shown
from orchestrator.agents.model_calls import Called, call_model, length_of
from orchestrator.agents.structured import AnswerType
from orchestrator.agents.summaries import Window
from orchestrator.agents.tools import (
    Handoff,
    Returned,
    answer_calls,
    checked_arguments,
    toolbox,
)
from orchestrator.agents.written_calls import is_asked_for, is_written_call
from orchestrator.core import jsontext, values
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.model import ECHO, SCRIPTED, Model, Usage, as_model
from orchestrator.core.definitions.tool import Tool, tool_of
from orchestrator.core.errors import StepError, ToolError, Unreadable
from orchestrator.core.exchange import (
    LONGEST_RESULT_SHOWN,
    ModelReply,
    ModelRequest,
    ToolResult,
    Turn,
    UserTurn,
)
from orchestrator.core.foreign.adapters import original_of
from orchestrator.core.messages import USER, Message, Reply
from orchestrator.core.step import MODEL_CALL, Journal
from orchestrator.core.text import excerpt, safe

MOST_FAILURES_OF_A_CALL = 3
MOST_CUTS_IN_A_ROW = 3
"""A reply that the token limit cut off is asked for again, never continued."""
MOST_NON_ANSWERS_IN_A_ROW = 3
"""Replies that are empty, or that have a tool call as their text."""
_THEIR_OWN = f"{SCRIPTED}:their own"
"""This stands for a pydantic-ai agent's own model, to see whether `with_model` replaces it."""


def respond(site: CallSite, messages: Sequence[Message], brief: Brief) -> Answer:
    """Get the answer of the site's agent to `messages`, from its policy or else its model."""
    if site.agent.policy is None:
        try:
            return narrated(site, messages, lambda: _run_loop(site, messages, brief))
        finally:
            site.journal.commit()
    if site.agent.has_own_loop:
        return narrated(site, messages, lambda: _run_their_loop(site, messages, brief))
    policy = site.agent.policy
    site.step.pay(None)
    return narrated(site, messages, lambda: consult(site, brief, policy, list(messages)))


def respond_after_history(site: CallSite, messages: Sequence[Message], brief: Brief) -> Answer:
    """Like `respond`, but the agent is first shown the messages that came before the run."""
    earlier = shown(site.step, site.agent)
    return respond(site, [*earlier.messages, *messages], replace(brief, shared=earlier.shared))


def try_to_answer(site: CallSite, prompt: str, brief: Brief) -> Any:
    """The value of the answer to one prompt, or None if the model refused or gave none of use."""
    try:
        return respond(site, [Message(USER, prompt)], brief).value
    except StepError as error:
        if error.code not in ("MAX_ITERATIONS_EXCEEDED", "MODEL_REFUSED"):
            raise
        return None


def narrated(site: CallSite, asked: Sequence[Message], answer: Callable[[], Answer]) -> Answer:
    """Get an answer. If the agent is `verbose`, print the question and the answer."""
    if not site.agent.verbose:
        return answer()
    print(safe(f"[{site.agent}] is asked: {asked[-1].words if asked else ''}"), file=sys.stderr)
    given = answer()
    print(safe(f"[{site.agent}] answers: {given.text or given.value}"), file=sys.stderr)
    return given


def consult(site: CallSite, brief: Brief, function: Callable[..., Any], *offered: Any) -> Answer:
    """Get an answer from a user's function, such as a policy, in place of a model."""
    returned, answer = call_function(site, function, *offered), Answer(None)
    handoff = Handoff.to(returned, site) if isinstance(returned, Agent) else None
    if isinstance(reply := returned, Reply):
        if reply.input_tokens or reply.output_tokens:
            used = Usage(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
            site.journal.report(site.agent.name, used)
        returned, handoff = reply.content, Handoff(reply.handoff) if reply.handoff else None
        answer = Answer(None, metadata=_storable(reply.metadata), content_type=reply.content_type)
    if handoff and not brief.takes_handoffs:
        raise StepError(
            f"{site.agent} handed off. {prompts.NO_HANDOFFS}", code="INVALID_REPLY", retry=False
        )
    try:
        value = handoff or brief.read(returned)
    except Unreadable as error:
        message = f"the answer of {site.agent} can't be used: {error}"
        raise StepError(message, code="UNREADABLE_REPLY") from error
    return replace(answer, value=value, text=returned if isinstance(returned, str) else "")


def with_own_output_type(brief: Brief, site: CallSite) -> Brief:
    """A brief that asks for JSON text which fits the agent's `output_type`, if it has one."""
    if site.agent.output_type is None:
        return brief
    kind = AnswerType.of(site.agent.output_type, site.step)
    return replace(
        brief,
        surroundings=f"{brief.surroundings}\n{kind.request}",
        read=lambda answer: jsontext.as_text(kind.read_as_data(answer)),
        dry_answer=kind.example,
        schema=kind.schema,
        takes_truncated=False,
    )


def _run_loop(site: CallSite, messages: Sequence[Message], brief: Brief) -> Answer:
    agent, tools = site.agent, toolbox(site)
    exits = {tool.spec.name: tool for tool in map(tool_of, brief.exits)}
    specs = [tool.spec for tool in (tools | exits).values()]
    model = _model(site, brief.tool_model if specs else None)
    instructions = prompts.instructions(_instructed(site), brief.surroundings, messages)
    turns = prompts.turns(agent, messages, brief.task or (messages[-1] if messages else None))
    request = ModelRequest(model, instructions, (), specs, dry_answer=brief.dry_answer)
    calls = calls_this_attempt = 0
    failures: Counter[tuple[str, str]] = Counter()
    seen: set[tuple[Any, ...]] = set()
    window, served = Window(site.step, agent.name, messages, brief.shared, len(turns)), model
    cut: tuple[int, ...] = ()
    non_answers: list[str] = []

    def next_reply(place: Journal) -> Called | None:
        if len(cut) >= MOST_CUTS_IN_A_ROW and not place.has_outcome:  # a stored reply is replayed
            raise _truncated(agent.name, served)
        if len(non_answers) >= MOST_NON_ANSWERS_IN_A_ROW and not place.has_outcome:
            raise _no_answer(agent.name, served, non_answers)
        return call_model(site, place, replace(request, turns=tuple(turns), cuts=cut), window)

    while calls_this_attempt < agent.max_iterations:
        if (called := site.journal.call(MODEL_CALL, next_reply)) is None:
            continue
        reply, served = called.reply, called.model
        calls, is_new = calls + 1, called.attempt == site.step.attempt

        if reply.finish == "length" and not (is_new and _may_stay_cut(called, brief)):
            cut += (length_of(reply, called.usage),) if is_new else ()
            remark = UserTurn(prompts.CALL_CUT_OFF, is_remark=True)
            turns += [remark] if reply.tool_calls and turns[-1:] != [remark] else []
            continue
        cut, calls_this_attempt = (), calls_this_attempt + is_new

        reminder = _reminder(reply, [*tools, *exits], brief)
        non_answers = [*non_answers, reply.text] if reminder and is_new else []
        if reply.tool_calls:
            results, given = _answer_calls(site, reply, tools, exits, brief)
            if given:
                made = [r for r in _results((*turns, *results)) if r.call.name not in exits]
                said = reply.text if isinstance(given[0], Handoff) else ""
                return Answer(given[0], said, calls, results=made)
            _count_failures(site, results if is_new else [], failures)
            repeating = (distinct := _distinct_results(results)) <= seen
            seen |= distinct
            turns += [reply, *results]
            turns += [UserTurn(prompts.REPEATING, is_remark=True)] if repeating else []
        elif reminder:
            turns += [reply] if reply.text.strip() else []
            turns.append(UserTurn(reminder, is_remark=True))
        else:
            site.journal.commit()  # reading it may run the user's validators
            try:
                value, is_cut = brief.read(reply.text), reply.finish == "length"
                return Answer(value, reply.text, calls, truncated=is_cut, results=_results(turns))
            except Unreadable as error:
                if model.name == ECHO:  # a dry run need not satisfy a pattern or a validator
                    return Answer(reply.text, reply.text, calls)
                turns += [reply, UserTurn(f"{prompts.UNREADABLE} {error}")]

    raise StepError(
        f"{agent.name} gave no usable answer in {agent.max_iterations} model calls. "
        f"{_why_unusable(reply)}",
        code="MAX_ITERATIONS_EXCEEDED",
    )


def _run_their_loop(site: CallSite, messages: Sequence[Message], brief: Brief) -> Answer:
    """A pydantic-ai agent keeps its own model, unless it has none or is given one of ours."""
    from orchestrator.agents.frameworks.loop import answer_of

    assert site.agent.policy is not None
    theirs = original_of(site.step.resolve(site.agent.policy))
    is_replaced = site.agent.model or (theirs.model is None and site.team.model)
    model = _model(site, None if is_replaced else _THEIR_OWN)
    if model.name != ECHO:
        ours = None if model.name == _THEIR_OWN else model
        return answer_of(theirs, replace(site, agent=_instructed(site)), messages, brief, ours)
    try:  # a dry run leaves out the agent, whose output tool `echo` could never call
        return _run_loop(
            replace(site, agent=site.agent.model_copy(update={"model": model})), messages, brief
        )
    finally:
        site.journal.commit()


def _instructed(site: CallSite) -> Agent:
    """The agent, with the text that its `instructions` give if they are a function."""
    if isinstance(function := site.agent.instructions, str):
        return site.agent
    text = call_function(site.named("instructions"), function)
    if not isinstance(text, str):
        message = f"the instructions of {site.agent} returned {type(text).__name__}. Return text."
        raise StepError(message, code="INVALID_REPLY", retry=False)
    return site.agent.model_copy(update={"instructions": text})


def _reminder(reply: ModelReply, tools: Sequence[str], brief: Brief) -> str | None:
    """What to tell a model whose reply neither calls a tool nor answers, if it doesn't."""
    if reply.tool_calls:
        return None
    if not reply.text.strip():
        return prompts.EMPTY_REPLY
    is_a_call = is_written_call(reply.text, tools) and not is_asked_for(reply.text, brief.schema)
    return prompts.CALL_AS_TEXT if is_a_call else None


def _no_answer(agent: str, model: Model, replies: Sequence[str]) -> StepError:
    what, cure = "empty", "Make its task clearer, or use a stronger model."
    if replies[-1].strip():
        what = f"a tool call written as text, which is never run: {excerpt(replies[-1], 200)!r}"
        cure = (
            "Turn on tool calling in the model's server, or use a model that has it. If that "
            "JSON is the answer that you want, describe it in an output_type."
        )
    message = f"{model.name} gave {agent} no answer {len(replies)} times in a row. The last reply"
    return StepError(f"{message} was {what}. {cure}", code="MAX_ITERATIONS_EXCEEDED", retry=False)


def _may_stay_cut(called: Called, brief: Brief) -> bool:
    is_text = called.reply.text.strip() and not called.reply.tool_calls
    return bool(brief.takes_truncated and called.model.max_tokens and is_text)


def _truncated(agent: str, model: Model) -> StepError:
    limit, cure = "its token limit", "use a model that can write more"
    if model.max_tokens:
        limit, cure = f"max_tokens={model.max_tokens}", "raise max_tokens"
    message = (
        f"{model.name} cut off the reply of {agent} at {limit}, {MOST_CUTS_IN_A_ROW} times in a "
        f"row. Ask for less at a time, or {cure}."
    )
    return StepError(message, code="OUTPUT_TRUNCATED", retry=False)


def _why_unusable(last: ModelReply) -> str:
    cure = "Raise its max_iterations, make its task or tools clearer, or use a stronger model."
    if last.tool_calls:
        return f"The last one called {excerpt(last.tool_calls[-1].name, 100)}. {cure}"
    return f"The last one said {excerpt(last.text, 200)!r}. {cure}"


def _model(site: CallSite, preferred: Model | str | None) -> Model:
    agent = site.agent
    if not (named := preferred or agent.model or site.team.model):
        message = f"{agent.name!r} has no model and no policy. Give it or its team a model."
        raise StepError(message, code="NO_MODEL", retry=False)
    settings = {"temperature": agent.temperature, "max_tokens": agent.max_tokens}
    own = {key: value for key, value in settings.items() if value is not None}
    is_unlisted = all(member.name != agent.name for member in site.team.members)
    model = site.team.model_of_unlisted(as_model(named)) if is_unlisted else as_model(named)
    fallbacks = tuple(fallback.model_copy(update=own) for fallback in model.fallbacks)
    return model.model_copy(update=own | {"fallbacks": fallbacks})


def _answer_calls(
    site: CallSite,
    reply: ModelReply,
    tools: Mapping[str, Tool],
    exits: Mapping[str, Tool],
    brief: Brief,
) -> tuple[list[ToolResult], list[Any]]:
    """Run a reply's tool calls. Return their results, and any answers from exits or handoffs."""
    results, given = [], []
    own = [call for call in reply.tool_calls if call.name not in exits]
    answers = answer_calls(site, tools, own)
    for call in reply.tool_calls:
        try:
            if call.name in exits:
                site.journal.commit()
                bound = checked_arguments(exits[call.name], call.arguments, site)
                result = exits[call.name].function(*bound.args, **bound.kwargs)
                given.append(result if isinstance(result, Handoff) else brief.read(result))
            elif isinstance(result := next(answers), Handoff):
                if not brief.takes_handoffs:
                    raise ToolError(prompts.NO_HANDOFFS)
                given.append(result)
        except (ToolError, Unreadable) as error:
            result = error
        if isinstance(result, Exception):
            text = excerpt(f"Error: {result}", LONGEST_RESULT_SHOWN)
        elif isinstance(result, Handoff):
            text = f"Transferred to {given[0].name}."
        else:
            text = result.text if isinstance(result, Returned) else str(result)
        files = result.files if isinstance(result, Returned) else ()
        failed = isinstance(result, Exception) and call.name not in exits
        results.append(ToolResult(call, text, failed, len(text) > LONGEST_RESULT_SHOWN, files))
    return results, given


def _count_failures(
    site: CallSite, results: Sequence[ToolResult], failures: Counter[tuple[str, str]]
) -> None:
    for result in results:
        try:
            same = result.call.name, jsontext.digest(jsontext.decode(result.call.arguments))
        except (ValueError, RecursionError):
            same = result.call.name, result.call.arguments
        failures[same] += result.failed
        if failures[same] >= MOST_FAILURES_OF_A_CALL:
            message = f"{site.agent} repeated a failing call of {result.call.name} three times."
            raise StepError(f"{message} {excerpt(result.text, 1000)}", code="TOOL_FAILED")


def _results(turns: Sequence[Turn]) -> list[ToolResult]:
    return [turn for turn in turns if isinstance(turn, ToolResult)]


def _distinct_results(results: Sequence[ToolResult]) -> set[tuple[Any, ...]]:
    return {(each.call.name, each.call.arguments, each.text, each.files) for each in results}


def _storable(metadata: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(values.as_data(metadata))
    except ValueError as error:
        message = f"the metadata in a Reply must be JSON data ({error})."
        raise StepError(message, code="INVALID_REPLY", retry=False) from error
