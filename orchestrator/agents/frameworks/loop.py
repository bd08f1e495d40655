"""Getting the answer of a pydantic-ai agent.

Its own loop runs as a coroutine of the step, like a user's policy. After a crash or a wait it runs
again from the top, and finds its model and tool calls in the journal.
"""

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_ai import Agent as TheirAgent
from pydantic_ai import DeferredToolRequests, RunUsage, UsageLimits
from pydantic_ai import exceptions as lib
from pydantic_ai.capabilities import AbstractCapability, ReinjectSystemPrompt
from pydantic_ai.messages import ModelMessage

from orchestrator.agents import prompts
from orchestrator.agents.briefs import Answer, Brief, read_text
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.frameworks.delegates import follow_delegates
from orchestrator.agents.frameworks.durability import Answered, Durability
from orchestrator.agents.frameworks.opening import Opening
from orchestrator.agents.frameworks.our_model import OurModel
from orchestrator.agents.frameworks.session import Session, delegating_site
from orchestrator.agents.frameworks.their_model import ModelFailed
from orchestrator.agents.functions import call_function
from orchestrator.agents.tools import toolbox
from orchestrator.agents.written_calls import is_asked_for, is_written_call
from orchestrator.core import jsontext, values
from orchestrator.core.definitions.model import Model
from orchestrator.core.definitions.tool import tool_of
from orchestrator.core.errors import StepError, Unreadable, describe
from orchestrator.core.exchange import ModelReply
from orchestrator.core.messages import Message
from orchestrator.core.task_watch import current_watch
from orchestrator.models.reasoning import without_reasoning

MOST_UNUSABLE_ANSWERS = 3


def answer_of(
    theirs: TheirAgent[Any, Any],
    site: CallSite,
    messages: Sequence[Message],
    brief: Brief,
    model: Model | None,
) -> Answer:
    """Run the agent on these messages. `model` replaces its own."""
    follow_delegates()
    agent = site.agent
    exits = {tool.spec.name: tool for tool in map(tool_of, brief.exits)}
    opening = Opening(site, messages, brief)
    session = Session(site, toolbox(site), exits, brief.read, brief.takes_handoffs, opening)
    if model:
        theirs = copy.copy(theirs)
        theirs.model = OurModel(session, model)
    instructions = prompts.instructions(agent, brief.surroundings, messages)
    settings = {"temperature": agent.temperature, "max_tokens": agent.max_tokens}
    options: dict[str, Any] = {
        "deps": site.context().deps,
        # With nothing else to tell it, our name for it would only contradict its own instructions.
        "instructions": instructions if "\n" in instructions else None,
        "model_settings": {key: value for key, value in settings.items() if value is not None},
        "usage": RunUsage(),
        # A later attempt replays the calls of the earlier ones first.
        "usage_limits": UsageLimits(request_limit=agent.max_iterations * site.step.attempt),
        "infer_name": False,
    }
    history, prompt = opening.history_and_prompt()

    async def run() -> Answer:
        watch = current_watch.get()
        assert watch is not None
        watch.judge = session.activity
        delegating_site.set(site)
        return await _until_usable(theirs, session, brief, history, prompt, options)

    try:
        answer: Answer = call_function(site, run)
    except (lib.AgentRunError, lib.UserError, lib.FallbackExceptionGroup) as error:
        raise _translated(error, site) from error
    return answer


async def _until_usable(
    theirs: TheirAgent[Any, Any],
    session: Session,
    brief: Brief,
    history: list[ModelMessage],
    prompt: Any,
    options: dict[str, Any],
) -> Answer:
    site, usage = session.site, options["usage"]
    for _ in range(MOST_UNUSABLE_ANSWERS * site.step.attempt):
        # The library takes a history to have the agent's system prompt in it already.
        added: list[AbstractCapability[Any]] = [ReinjectSystemPrompt(id=None)] if history else []
        added.append(Durability(session))
        with contextlib.suppress(Answered):
            result = await theirs.run(
                prompt, message_history=history, capabilities=added, **options
            )
        if session.given:
            return Answer(session.given[0], "", usage.requests, results=session.results)
        is_cut = isinstance(result.output, str) and result.response.finish_reason == "length"
        try:
            if is_cut and not (brief.takes_truncated and site.agent.max_tokens):
                raise Unreadable("the token limit cut it off. Give it anew, but shorter.")
            value, text = _read(result.output, brief, site)
            tools = {*session.guarded, *session.tools, *session.exits}
            if is_written_call(text, tools) and not is_asked_for(text, brief.schema):
                raise Unreadable(prompts.CALL_AS_TEXT)
            return Answer(value, text, usage.requests, truncated=is_cut, results=session.results)
        except Unreadable as error:
            history, prompt = result.all_messages(), f"{prompts.UNREADABLE} {error}"
    raise StepError(f"{site.agent} gave no usable answer. {prompt}", code="UNREADABLE_REPLY")


def _read(output: Any, brief: Brief, site: CallSite) -> tuple[Any, str]:
    if isinstance(output, DeferredToolRequests):
        names = ", ".join(call.tool_name for call in (*output.approvals, *output.calls))
        message = (
            f"{site.agent} deferred a call of {names}, which nothing here can answer. Give the "
            "pydantic-ai agent a HandleDeferredToolCalls, or a tool that does the work."
        )
        raise StepError(message, code="INVALID_REPLY", retry=False)
    if isinstance(output, str):
        output = without_reasoning(ModelReply(text=output)).text
    elif brief.read is read_text:
        output = jsontext.as_text(values.shown(output))
    elif not (brief.takes_objects or isinstance(output, BaseModel)):
        output = values.shown(output)
    return brief.read(output), output if isinstance(output, str) else ""


def _translated(error: BaseException, site: CallSite) -> StepError:
    while isinstance(error, lib.FallbackExceptionGroup):
        error = error.exceptions[-1]
    if isinstance(error, ModelFailed) and isinstance(failure := error.__cause__, StepError):
        return StepError(str(failure), code=failure.code, retry=failure.retry, place=failure.place)
    if isinstance(error, lib.UsageLimitExceeded):
        agent = site.agent
        message = (
            f"{agent} gave no answer in {agent.max_iterations} model calls. Raise max_iterations "
            "in the Agent whose policy it is, or make its task or tools clearer."
        )
        return StepError(message, code="MAX_ITERATIONS_EXCEEDED")
    # Another attempt would replay the same replies, and end in the same way.
    message = f"{site.agent} stopped ({describe(error)}). Mend the pydantic-ai agent, and resume."
    return StepError(message, retry=False)
