"""`ctx.ask`: the answer of an agent or a person, as one journalled call."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from pydantic import ValidationError

from orchestrator.agents.briefs import Brief
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.loop import respond, respond_after_history, with_own_output_type
from orchestrator.agents.structured import ask_to_fit, example_that_fits, reasons
from orchestrator.core import jsontext, values
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import Unreadable, UsageError
from orchestrator.core.events import Failure
from orchestrator.core.files import refusing, with_labels
from orchestrator.core.foreign.adapters import is_foreign_agent, original_of
from orchestrator.core.messages import USER, Message, files_of
from orchestrator.core.requests import Question, RequestAnswered
from orchestrator.core.step import Journal, Outcome, Park, PlannedCall
from orchestrator.core.values import Annotation

_ANYONE = Agent(USER, kind="human")
_REPLY = PlannedCall("request", "", None)


def ask_agent(
    site: CallSite, agent: Agent | str, messages: Sequence[Message], output_type: Any = None
) -> Any:
    """Get an answer: text, or a value of `output_type`. In a coroutine, this gives a future."""
    asked, wanted = _agent_to_ask(site, agent), _annotation(output_type)
    attached = files_of(messages)
    parts = [*(said.content for said in messages), *(ref.model_dump() for ref in attached)]
    name, request = asked.name, jsontext.digest(parts)

    def answer(inner: CallSite, own: Annotation | None) -> Outcome:
        inner.step.keep_files(attached)
        if asked.is_asked:
            return Outcome(_ask_person(inner, messages, wanted))
        brief = _typed_brief(wanted) if wanted else with_own_output_type(Brief(), inner)
        with inner.view.in_use():
            reply_to = respond_after_history if inner.asks_with_history else respond
            return Outcome(reply_to(inner, messages, _own_brief(own) if own else brief).value)

    def ask(inner: CallSite) -> Any:
        side = inner.side_changes([*filter(None, (asked.policy, *asked.tools))])
        own = None if wanted else _own_type(inner)
        make = functools.partial(answer, inner, own)
        data = inner.journal.outcome("ask", name, request, make, state=inner.view, side=side).value
        return _restored(data, kind, name) if (kind := wanted or own) else data

    composed = asked.composed_texts
    plan = PlannedCall.by_user(
        "ask", name, request, jsontext.digest(composed) if composed else None
    )
    return site.journal.call(plan, replace(site, agent=asked).for_a_call(ask))


def _agent_to_ask(site: CallSite, agent: Agent | str) -> Agent:
    if is_foreign_agent(theirs := cast(Any, agent)):
        # Its library's own limit on requests, since nobody has chosen ours.
        return Agent(theirs.name or "agent", policy=theirs, max_iterations=50)
    if agent == USER and all(member.name != USER for member in site.team.members):
        return _ANYONE
    if isinstance(agent, str):
        agent = site.team.agent(agent)
    elif agent is site.agent:  # its placeholders are filled already
        return agent
    if isinstance(agent, Team) or getattr(agent, "team", None) is not None:
        raise UsageError(
            f"{agent.name} is a team, which takes turns of its own. Ask an agent, or make "
            "the team a task's agent or a chat's participant."
        )
    if not isinstance(agent, Agent):
        raise UsageError(f"ctx.ask takes an Agent or a name, not a {type(agent).__name__}.")
    return agent.with_composed_texts_escaped().filled(site.inputs)


def _annotation(output_type: Any) -> Annotation | None:
    if output_type is None:
        return None
    with contextlib.suppress(Exception):
        if (annotation := _annotation_of(output_type)).schema:
            return annotation
    raise UsageError(
        f"ctx.ask: {output_type!r:.80} has no JSON Schema, so nobody could be told what to give. "
        "Use a type such as bool, list[str] or a pydantic model."
    )


def _annotation_of(hint: Any) -> Annotation:
    return (_of_a_class if isinstance(hint, type) else Annotation)(hint)


_of_a_class = functools.lru_cache(maxsize=256)(Annotation)


def _ask_person(site: CallSite, messages: Sequence[Message], wanted: Annotation | None) -> Any:
    agent, prompt = (
        site.agent,
        "\n\n".join(with_labels(said.words, said.files) for said in messages),
    )
    question = Question(
        prompt=prompt if agent is _ANYONE else f"It is the turn of {agent}.\n\n{prompt}",
        agent=agent.name,
        needs_text=True,
        result_schema=wanted.schema if wanted else None,
    )
    deadline = agent.deadline or getattr(site.team, "deadline", None)
    asking = question

    def reply(place: Journal) -> RequestAnswered:
        return place.ask(asking, deadline)

    while True:
        answer: RequestAnswered = site.journal.call(_REPLY, reply)
        data = answer.value if answer.decision == "answer" else answer.decision == "approve"
        # A reply is checked against the schema as it is given. Only here is the type's own code.
        if wanted is None or (misfit := _misfit(data, wanted)) is None:
            return data
        again = f"The last answer could not be used: {misfit}.\n\n{question.prompt}"
        asking, deadline = question.model_copy(update={"prompt": again}), None


def _typed_brief(wanted: Annotation) -> Brief:
    """The answer's value is the JSON data that fitted, from which each replay makes the type."""
    schema = wanted.schema or {}

    def read(answer: Any) -> Any:
        readings = _readings(answer)
        misfits = []
        for data in readings:
            if (misfit := _misfit(data, wanted)) is None:
                return data
            misfits.append(misfit)
        raise Unreadable(f"give only JSON that fits the schema ({misfits[0]}).")

    if wanted.hint is str:
        return Brief()
    return Brief(
        ask_to_fit(schema), read, dry_answer=lambda: example_that_fits(schema), schema=schema
    )


def _own_type(site: CallSite) -> Annotation | None:
    """The type of a pydantic-ai agent's output, unless its `Agent` has an `output_type`."""
    if not (site.agent.policy and site.agent.has_own_loop) or site.agent.output_type:
        return None
    from orchestrator.agents.frameworks.outputs import declared_by

    return declared_by(original_of(site.step.resolve(site.agent.policy)))


def _own_brief(own: Annotation) -> Brief:
    """The agent asks its model for that type itself. Only a dry run gives it as JSON text."""
    from orchestrator.agents.frameworks.outputs import as_stored

    typed = _typed_brief(own)

    def read(answer: Any) -> Any:
        is_json = isinstance(answer, str) and _misfit(answer, own)
        return typed.read(answer) if is_json else as_stored(answer, own)

    return replace(typed, surroundings="", read=read, takes_objects=True)


def _readings(answer: Any) -> list[Any]:
    if not isinstance(answer, str):  # a policy's own value
        try:
            values.fingerprint(answer)
            is_data = values.data_problem(answer) is None
            with refusing():
                return [answer if is_data else values.by_its_own_types(answer)]
        except ValueError as error:
            raise Unreadable(f"it can't be stored ({error}).") from error
    is_bare = answer.lstrip().startswith(("{", "["))
    try:
        data = jsontext.plain(
            jsontext.decode(answer if is_bare else jsontext.without_fence(answer))
        )
    except (ValueError, RecursionError):
        return [answer.strip()]
    # As text, an amount keeps all of its digits.
    return [answer.strip(), data] if isinstance(data, float) else [data, answer.strip()]


def _misfit(data: Any, wanted: Annotation) -> str | None:
    try:
        wanted.read(data)
    except ValueError as error:
        return reasons(error, skip=1) if isinstance(error, ValidationError) else str(error)
    return None


def _restored(data: Any, wanted: Annotation, name: str) -> Any:
    if (misfit := _misfit(data, wanted)) is None:
        return wanted.read(data)
    message = (
        f"the stored answer of {name} no longer fits the `output_type` of its ctx.ask ({misfit}). "
        "It is not asked for again. Change the type so that it takes the answer, and resume."
    )
    raise Park(cause=Failure(code="RESULT_NOT_RESTORED", message=message))
