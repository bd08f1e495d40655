"""Answers to a request that declares a type."""

import asyncio
from datetime import date
from decimal import Decimal

import pytest

from orchestrator import Agent, ConflictError, Deadline, GroupChat, UsageError, workflow
from orchestrator.arena import Arena
from tests.support.waiters import TYPES, question, two_questions
from tests.support.workflows import Order

pytestmark = pytest.mark.isolated_client


def asked(client, kind):
    run = client.submit(question, inputs={"kind": kind})
    return run, run.wait(60).requests[0]


@pytest.mark.parametrize(
    ("kind", "answer", "logged"),
    [
        ("bool", False, "false"),
        ("int", 0, "0"),
        ("str", "", ""),
        ("maybe", None, "null"),
        ("list", [], "[]"),
        ("date", date(2030, 1, 31), "2030-01-31"),
        ("decimal", Decimal("1.10"), "1.10"),
        ("order", Order(item="a", price=2), '{"item": "a", "price": "2", "due": null}'),
    ],
)
def test_an_answer_arrives_as_it_was_given_and_is_logged(client, kind, answer, logged):
    run, request = asked(client, kind)

    assert run.answer(request.id, answer, by="kim") is True
    assert run.answer(request.id, answer) is False

    assert run.wait(60).output == repr(answer)
    [event] = run.events(types="request:answered")
    assert event.data.describe() == f"{request.id}: answer ({logged}), by kim"


@pytest.mark.parametrize(
    ("kind", "answer", "words"),
    [
        ("bool", 1, "Give yes or no"),
        ("int", True, "Give a whole number"),
        ("int", "5", "'5' is not of type 'integer'"),
        ("str", None, "Give text"),
        ("date", "2030-02-31", "Give a date"),
        ("way", "rail", "one of: air, sea"),
        ("list", [1, "x"], "1: 'x' is not of type"),
        ("order", {"item": "tea"}, "'price' is a required property"),
        ("list", object(), "the answer can't be stored"),
        ("untyped", 5, "needs some text"),
        ("untyped", " ", "needs some text"),
        ("untyped", date(2030, 1, 1), "needs some text"),
    ],
)
def test_what_does_not_fit_is_refused_and_the_request_stays_open(client, kind, answer, words):
    run, request = asked(client, kind)

    with pytest.raises(UsageError, match=words):
        run.answer(request.id, answer)

    assert run.wait(60).requests == [request]


@pytest.mark.parametrize(("verb", "meant"), [("approve", True), ("reject", False)])
def test_only_a_yes_or_no_request_takes_approve_and_reject(client, verb, meant):
    run, request = asked(client, "bool")
    getattr(run, verb)(request.id)
    assert run.answer(request.id, meant) is False
    with pytest.raises(ConflictError):
        run.answer(request.id, not meant)
    assert run.wait(60).output == repr(meant)

    run, request = asked(client, "int")
    with pytest.raises(UsageError, match=r"needs a whole number\. Use answer"):
        getattr(run, verb)(request.id)


def test_true_is_not_the_same_answer_as_one(client):
    @workflow
    def either(ctx):
        return ctx.ask("user", "Well?", output_type=list[bool | int])

    run = client.submit(either)
    [request] = run.wait(60).requests
    run.answer(request.id, [1])

    with pytest.raises(ConflictError, match="already answered"):
        run.answer(request.id, [True])


def test_two_requests_of_one_step_are_answered_in_any_order(client):
    run = client.submit(two_questions)
    requests = {request.prompt: request.id for request in run.wait(60).requests}

    run.answer(requests["A int?"], 0)
    assert [request.prompt for request in run.wait(60).requests] == ["A bool?"]
    run.reject(requests["A bool?"], "too dear")

    assert run.wait(60).output == [False, 0]


@pytest.mark.parametrize(
    ("kind", "default", "output"),
    [
        ("bool", "No", "False"),
        ("bool", "approve", "True"),
        ("int", "0", "0"),
        ("str", "007", "'007'"),
        ("maybe", "null", "None"),
        ("maybe", "no", "'no'"),
        ("decimal", "1.10", "Decimal('1.10')"),
        ("int", "many", None),
    ],
)
def test_a_deadlines_default_is_read_by_the_type_or_else_a_person_is_asked(
    client, kind, default, output
):
    @workflow
    def hurried(ctx):
        boss = Agent("boss", kind="human", deadline=Deadline("1h", default))
        return repr(ctx.ask(boss, "Well?", output_type=TYPES[kind]))

    run = client.submit(hurried)
    assert run.wait(60).status == "waiting"
    client.advance("1h")

    result = run.wait(60)
    assert (result.output, len(result.requests)) == (output, output is None)


async def ask_twice(ctx):
    return str(await asyncio.gather(ctx.ask("user", "One?"), ctx.ask("user", "Two?")))


def test_a_chat_stops_at_once_while_one_of_two_requests_is_still_open(client):
    run = client.submit(GroupChat("c", agents=[Agent("ann", policy=ask_twice)]), "Go")
    run.answer(run.wait(60).requests[0].id, "One")
    assert len(run.wait(60).requests) == 1

    run.stop()

    assert run.wait(60).status == "completed"


def test_an_arena_drops_the_step_of_an_agent_that_leaves_with_a_request_still_open(client):
    bob = Agent("bob", policy=lambda: "pass")
    run = client.submit(Arena("a", [Agent("ann", policy=ask_twice), bob], max_steps=1), "Go")
    run.answer(run.wait(60).requests[0].id, "One")
    assert len(run.wait(60).requests) == 1

    run.amend(Arena("a", [bob], max_steps=1))

    assert run.wait(60).status == "completed"
