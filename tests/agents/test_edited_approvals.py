"""Approving a call with other arguments."""

import functools
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel, SecretStr, field_validator

from orchestrator import ConflictError, Deadline, ToolError, UsageError, tool, workflow
from orchestrator.testing import Crashed, ScriptedModel, call
from tests.agents.mcp_teams import crew
from tests.agents.test_mcp import stdio
from tests.support.scripted import results_shown
from tests.support.teams import crew_of, model_crew

pytestmark = pytest.mark.isolated_client

LESS = {"to": "kim", "cents": 3}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(once=True, approval=True)
    def pay(to: str, cents: int, currency: str = "USD") -> str:
        paid.append((to, cents, currency))
        if cents == 13:
            raise ConnectionError("the bank hung up")
        if cents == 0:
            raise ToolError("nothing to pay")
        return f"Paid {cents}"

    return pay


def waiting(client, team):
    run = client.submit(team)
    [request] = run.wait().requests
    return run, request


def paying(pay, **more):
    return crew_of(lambda ctx: ctx.call(pay, "kim", 5, **more))


@pytest.mark.parametrize(("cents", "result"), [(3, "Paid 3"), (0, "nothing to pay")])
def test_a_model_is_told_what_its_call_was_made_with_after_a_crash_too(
    client, pay, paid, cents, result
):
    model = ScriptedModel(call("pay", to="kim", cents=5), "Done")
    client.crash("before", "model", nth=2)
    run, request = waiting(client, model_crew(pay, model=model))

    run.approve(request.id, arguments={"to": "kim", "cents": cents})
    with pytest.raises(Crashed):
        run.wait()

    assert (run.wait().output, paid) == ("Done", [("kim", cents, "USD")])
    [said] = results_shown(model)
    assert "A person changed the arguments" in said
    assert said.endswith(f'{{"to": "kim", "cents": {cents}}}, and gave:\n{result}')
    [answered] = run.events(types="request:answered")
    assert answered.data.arguments == {"to": "kim", "cents": cents, "currency": "USD"}


def test_the_same_reply_changes_nothing_and_another_is_a_conflict(client, pay, paid):
    run, request = waiting(client, paying(pay))

    assert run.approve(request.id, arguments=LESS)
    assert not run.approve(request.id, arguments=LESS | {"currency": "USD"})
    for other in (None, request.arguments, LESS | {"cents": 4}):
        with pytest.raises(ConflictError, match='"cents": 3'):
            run.approve(request.id, arguments=other)

    assert (run.wait().output, paid) == ("Paid 3", [("kim", 3, "USD")])


def test_the_arguments_that_were_shown_make_a_plain_approval(client, pay):
    model = ScriptedModel(call("pay", to="kim", cents=5), "Done")
    run, request = waiting(client, model_crew(pay, model=model))

    assert run.approve(request.id, arguments=request.arguments)
    assert not run.approve(request.id)
    assert (run.wait().output, results_shown(model)) == ("Done", ["Paid 5"])


@pytest.mark.parametrize("by_model", [True, False])
def test_arguments_that_do_not_fit_leave_the_request_open(client, pay, paid, by_model):
    model = ScriptedModel(call("pay", to="kim", cents=5, currency="EUR"), "Done")
    team = model_crew(pay, model=model) if by_model else paying(pay, currency="EUR")
    run, request = waiting(client, team)
    shown = request.arguments

    for arguments, complaint in [
        (shown | {"cents": "many"}, "cents: 'many' is not of type 'integer'"),
        (shown | {"cents": True}, "not of type 'integer'"),
        (shown | {"cents": float("inf")}, "not finite"),
        (shown | {"cent": 3}, "'cent' was unexpected"),
        (shown | {"ctx": 3}, "'ctx' was unexpected"),
        (LESS, "leave out currency"),
        ({}, "leave out to"),
        (["kim", 3], "as a JSON object"),
        (shown | {"to": object()}, "can't be stored"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            run.approve(request.id, arguments=arguments)

    assert (run.wait().requests, paid) == ([request], [])
    run.approve(request.id, arguments=shown | LESS)
    assert (run.wait().status, paid) == ("completed", [("kim", 3, "EUR")])


def test_a_question_takes_no_arguments(client):
    run, request = waiting(client, crew_of(lambda ctx: ctx.ask("user", "Go?", output_type=bool)))

    with pytest.raises(UsageError, match="only the approval of a tool's call"):
        run.approve(request.id, arguments={})


class Invoice(BaseModel):
    amount: Decimal
    due: date

    @field_validator("amount")
    @classmethod
    def is_positive(cls, amount):
        assert amount > 0, "an amount is positive"
        return amount


def test_changed_arguments_get_their_types_and_the_others_stay_the_callers_own(client):
    got, bank, mine = [], object(), Invoice(amount=Decimal("9.99"), due=date(2030, 1, 31))

    @tool(approval=True)
    def book(bank, invoice: Invoice, key: SecretStr, log: list[str]):
        got.append((bank, invoice.model_copy(), key.get_secret_value()))
        invoice.amount = Decimal(0)
        log.append("booked")

    def policy(ctx):
        log = []
        ctx.call(functools.partial(book, bank), mine, SecretStr("s3"), log)
        return f"{mine.amount} {log}"

    run, request = waiting(client, crew_of(policy))
    other = {"amount": Decimal("1.10"), "due": date(2030, 2, 1)}
    for change, complaint in [
        ({"bank": "another"}, "bank can't be changed"),
        ({"key": "another"}, "key can't be changed"),
        ({"invoice": other | {"amount": "much"}}, "invoice.amount"),
        ({"invoice": other | {"iban": "DE1"}}, "'iban' was unexpected"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            run.approve(request.id, arguments=request.arguments | change)
    run.approve(request.id, arguments=request.arguments | {"invoice": other})

    assert (run.wait().output, got) == ("9.99 ['booked']", [(bank, Invoice(**other), "s3")])


def test_what_only_a_validator_refuses_is_asked_again_and_no_deadline_approves_it(client):
    booked = []

    @tool(approval=True, deadline=Deadline(60, "approve"))
    def book(invoice: Invoice):
        booked.append(invoice.amount)

    def of(amount):
        return {"invoice": {"amount": amount, "due": "2030-01-31"}}

    run, first = waiting(client, model_crew(book, model=ScriptedModel(call("book", **of(5)), "Ok")))
    run.approve(first.id, arguments=of("-1"))
    [second] = run.wait().requests

    assert "an amount is positive" in second.prompt
    assert (second.arguments, second.deadline, booked) == (first.arguments, None, [])
    run.approve(second.id, arguments=of("2"))
    assert (run.wait().output, booked) == ("Ok", [Decimal(2)])


def test_repeats_are_judged_by_the_arguments_that_the_tool_gets(client, pay, paid):
    asks = (call("pay", to="kim", cents=cents) for cents in (5, 3, 5))
    run, first = waiting(client, model_crew(pay, model=ScriptedModel(*asks, "Done")))

    def after(request, **arguments):
        run.approve(request.id, arguments=request.arguments | arguments)
        return next(iter(run.wait().requests), None)

    second = after(first, cents=3)
    third = after(second, cents=4)
    fourth = after(third, cents=4)

    repeats = ["made already" in each.prompt for each in (first, second, third, fourth)]
    assert repeats == [False, True, False, True]
    assert (fourth.arguments["cents"], len(paid)) == (4, 2)
    fifth = after(fourth, cents=3)  # a yes to one repeat is no yes to another
    assert ("made already" in fifth.prompt, after(fifth)) == (True, None)
    assert [cents for _, cents, _ in paid] == [3, 4, 3]


def test_a_call_in_doubt_is_reconciled_shown_and_listed_with_them(client, pay, paid):
    looked_for = []
    pay = tool(pay, reconcile=lambda cents: looked_for.append(cents))
    run, request = waiting(client, paying(pay))

    run.approve(request.id, arguments=LESS | {"cents": 13})
    run.resolve(run.wait().requests[0].id, retry=True)
    [doubt] = run.wait().requests
    run.cancel()

    assert (doubt.kind, doubt.arguments) == ("in_doubt", {"to": "kim", "cents": 13})
    assert (set(looked_for), paid) == ({13}, [("kim", 13, "USD")] * 2)
    assert {each.arguments for each in run.result().unsettled} == {'{"to": "kim", "cents": 13}'}


def test_forks_replay_the_changed_call_and_know_its_effect(client, pay, paid):
    team = crew_of(lambda ctx: f"{ctx.call(pay, 'kim', 5)}, {ctx.ask('user', 'And now?')}")
    run, request = waiting(client, team)
    run.approve(request.id, arguments=LESS)
    run.wait()
    [answered] = run.events(types="request:answered")

    later = run.fork().fork()
    later.answer(later.wait().requests[0].id, "bye")
    with pytest.raises(ConflictError, match='"cents": 3'):
        run.fork(at=answered.id)

    assert (later.wait().output, len(paid)) == ("Paid 3, bye", 1)
    [again] = run.fork(at=answered.id, repeat_effects=True).wait().requests
    assert (again.arguments["cents"], len(paid)) == (5, 1)


def test_a_childs_call_is_changed_through_its_root(client, pay, paid):
    @workflow
    async def parent(ctx):
        return (await ctx.run(paying(pay))).output

    run, request = waiting(client, parent)
    run.approve(request.id, arguments=LESS)

    assert request.run_id != run.id
    assert (run.wait().output, paid) == ("Paid 3", [("kim", 3, "USD")])


def test_an_mcp_tool_is_changed_for_a_model_and_for_a_function(client):
    server, model = stdio(approval=True, once=True), ScriptedModel(call("add", a=1, b=1), "Ok")
    outputs = []
    for how in ({"model": model}, {"policy": lambda ctx: ctx.call("add", a=1, b=1)}):
        run = client.submit(crew(server, **how), "Add")
        [request] = run.wait().requests
        for wrong in ({"a": 1, "b": "two"}, {"a": 2}, {"a": 1, "b": 1, "c": 1}):
            with pytest.raises(UsageError):
                run.approve(request.id, arguments=wrong)
        run.approve(request.id, arguments={"a": 1, "b": 6})
        outputs.append(run.wait().output)

    assert (outputs, results_shown(model)[0][-2:]) == (["Ok", "7"], "\n7")
    assert Path("calls").read_text() == "add\nadd\n"
