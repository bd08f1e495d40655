"""Guards that hold across deploys, turns and direct calls; and results for calls in doubt."""

import asyncio
import functools
import threading
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, field_validator

from orchestrator import Agent, Deadline, GroupChat, RunError, UsageError, tool
from orchestrator.core.requests import Question
from orchestrator.core.values import Annotation
from orchestrator.testing import Crashed, ScriptedModel, call
from tests.support.teams import chat_of, crew_of, model_crew
from tests.support.waiting import until


class Bank:
    """Its tool `wire` can be deployed anew while a run is in flight."""

    def __init__(self, client, by_model):
        self.sent, self._client = [], client
        self._model = ScriptedModel(call("wire", amount=1), "Done") if by_model else None

    def in_euros(self, amount: int, currency: str = "EUR") -> str:
        self.sent.append(f"{amount} {currency}")
        return "Done"

    def in_dollars(self, amount: int, currency: str = "USD") -> str:
        return self.in_euros(amount, currency)

    def with_a_fee(self, amount: int, currency: str = "EUR", fee: int = 9) -> str:
        return self.in_euros(amount + fee, currency)

    def in_any(self, amount: int, currency: str) -> str:
        return self.in_euros(amount, currency)

    def deploy(self, function, name="wire", **options):
        wire = tool(function, name=name, **options)
        team = crew_of(lambda ctx: ctx.call("wire", 1), tools=[wire])
        team = model_crew(wire, model=self._model) if self._model else team
        return self._client.submit(team, run_id="r")


@pytest.fixture(params=["by a model", "by a function"])
def bank(client, request):
    return Bank(client, request.param == "by a model")


pytestmark = [
    pytest.mark.isolated_client,
    pytest.mark.filterwarnings("ignore::orchestrator.DefinitionChanged"),
]


def test_an_approved_call_runs_with_the_defaults_that_were_shown(bank):
    [request] = bank.deploy(bank.in_euros, approval=True).wait().requests

    run = bank.deploy(bank.in_dollars, approval=True)
    run.approve(request.id)

    assert (run.wait().output, bank.sent) == ("Done", ["1 EUR"])


def test_an_argument_that_nobody_was_shown_is_asked_about(bank):
    [first] = bank.deploy(bank.in_euros, approval=True).wait().requests

    run = bank.deploy(bank.with_a_fee, approval=True)
    run.approve(first.id)
    [second] = run.wait().requests
    assert (second.arguments["fee"], bank.sent) == (9, [])
    run.approve(second.id)

    assert (run.wait().output, bank.sent) == ("Done", ["10 EUR"])


@pytest.mark.parametrize(("function", "name"), [("in_any", "wire"), ("in_euros", "send")])
def test_an_approved_call_that_no_longer_fits_pauses_the_run(bank, function, name):
    [request] = bank.deploy(bank.in_euros, approval=True).wait().requests

    run = bank.deploy(getattr(bank, function), name, approval=True)
    run.approve(request.id)
    assert (run.wait().status, run.result().error.code) == ("paused", "TOOL_CHANGED")
    run = bank.deploy(bank.in_euros, approval=True)
    run.resume()

    assert (run.wait().output, bank.sent) == ("Done", ["1 EUR"])


def test_a_rejection_holds_once_the_tool_needs_no_approval(bank):
    [request] = bank.deploy(bank.in_euros, approval=True).wait().requests

    run = bank.deploy(bank.in_euros)
    run.reject(request.id)
    run.wait()

    assert bank.sent == []


class Order(BaseModel):
    reference: UUID = Field(default_factory=uuid4)


def test_a_default_that_is_made_anew_each_time_is_the_one_that_was_shown(client):
    placed = []

    @tool(approval=True)
    def place(order: Order):
        placed.append(str(order.reference))

    run = client.submit(model_crew(place, model=ScriptedModel(call("place", order={}), "Done")))
    [request] = run.wait().requests
    run.approve(request.id, note="Checked by phone")
    run.wait()

    assert placed == [request.arguments["order"]["reference"]]
    assert next(run.events(types="request:answered")).data.note == "Checked by phone"


def test_once_protects_a_call_that_was_cut_off_without_it(client, bank):
    client.crash("after", "tool")
    with pytest.raises(Crashed):
        bank.deploy(bank.in_euros).wait()

    run = bank.deploy(bank.in_euros, once=True)
    [request] = run.wait().requests
    run.resolve(request.id, result="Done")

    assert (run.wait().output, bank.sent) == ("Done", ["1 EUR"])


def test_and_one_that_raised_or_finished_without_it(client):
    def pay(cents):
        sent.append(cents)
        if cents == 6:
            raise TimeoutError

    def team(cents, **options):
        def policy(ctx):
            ctx.call(tool(pay, **options), cents)
            return ctx.call(tool(lambda: "ok", name="wait", approval=True))

        return chat_of(policy, messages=5, max_retries=0)

    sent = []
    client.submit(team(6), "Go", run_id="raised").wait()
    run = client.submit(team(5), "Go", run_id="finished")
    run.approve(run.wait().requests[0].id)

    [doubt] = client.run(team(6, once=True), "Go", run_id="raised").requests
    [repeat] = client.run(team(5, once=True), "Go", run_id="finished").requests

    assert (doubt.kind, repeat.tool, sent) == ("in_doubt", "pay", [6, 5])


def test_once_holds_across_turns_until_a_person_has_spoken(client):
    paid = []
    pay = tool(lambda amount: paid.append(amount), name="pay", once=True)
    amounts = iter(["5", "5.00", "5.00", "5"])
    clerk = Agent("clerk", policy=lambda ctx: ctx.call(pay, Decimal(next(amounts))) or "Paid")
    human = Agent("kim", kind="human")

    alone = client.run(GroupChat("alone", agents=[clerk], max_rounds=2), "Pay")
    assert ("made already" in alone.requests[0].prompt, len(paid)) == (True, 1)

    run = client.submit(GroupChat("asked", agents=[clerk, human], max_rounds=3), "Pay")
    run.answer(run.wait().requests[0].id, "The same again, please")
    assert (run.wait().status, len(paid)) == ("completed", 3)


def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@pytest.mark.parametrize("options", [{"once": True}, {"approval": lambda: False}])
def test_a_guarded_tool_is_refused_a_direct_call_inside_a_step(client, options):
    paid = []

    @logged
    @tool(**options)
    def pay(cents):
        paid.append(cents)
        return "paid"

    async def from_a_thread():
        return await asyncio.to_thread(pay, 3)

    for policy in (lambda: pay(1), lambda ctx: ctx.call(lambda: pay(2)), from_a_thread):
        with pytest.raises(RunError, match=r"write ctx.call\(pay, "):
            client.run(crew_of(policy))
    client.run(crew_of(lambda ctx: ctx.call(functools.partial(pay, 4))))
    pay(5)

    assert paid == [4, 5]


def test_an_approval_cannot_be_swallowed(client):
    pay = tool(lambda: "paid", name="pay", approval=True)

    async def policy(ctx):
        return [str(got) for got in await asyncio.gather(ctx.call(pay), return_exceptions=True)]

    run = client.submit(crew_of(policy))
    run.approve(run.wait().requests[0].id)

    assert run.wait().output == ["paid"]


class Receipt(BaseModel):
    number: str
    amount: Decimal = Decimal(0)

    @field_validator("number")
    @classmethod
    def _is_the_banks(cls, number):
        assert number.startswith("R-"), "the bank's numbers start with R-"
        return number


def in_doubt(client, **options):
    @tool(once=True, **options)
    def charge() -> Receipt:
        raise TimeoutError

    run = client.submit(crew_of(lambda ctx: repr(ctx.call(charge))))
    return run, run.wait().requests[0]


def test_a_result_for_a_call_in_doubt_is_read_by_the_tools_return_type(client):
    run, request = in_doubt(client)

    with pytest.raises(UsageError, match="does not fit what charge returns"):
        run.resolve(request.id, result="R-7")
    for slip, why in [({"number": "7"}, "start with R-"), ({"number": "R-7", "amont": 1}, "amont")]:
        run.resolve(request.id, result=slip)
        [request] = run.wait().requests
        assert why in request.prompt
    run.resolve(request.id, result=Receipt(number="R-7", amount="4.50"))

    assert run.wait().output == "Receipt(number='R-7', amount=Decimal('4.50'))"


@pytest.mark.parametrize(
    ("default", "status"), [('{"number": "R-0"}', "completed"), ("?", "waiting")]
)
def test_so_is_a_deadlines_default(client, default, status):
    run, _ = in_doubt(client, doubt_deadline=Deadline(60, default))

    client.advance(60)

    assert run.wait().status == status


@pytest.mark.parametrize(
    ("hint", "typed", "meant"),
    [
        (str, "1042", "1042"),
        (str, '"quoted"', '"quoted"'),
        (str | None, "null", None),
        (str | None, "1042", "1042"),
        (int, "1042", 1042),
        (float, "4.5", 4.5),
        (Decimal, "4.50", "4.50"),
        (dict, '{"a": 1}', {"a": 1}),
        (None, '{"a": 1}', {"a": 1}),
        (None, "007", "007"),
        (dict, "paid", UsageError),
        (list, "[" * 5000, UsageError),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_a_person_types_is_read_by_that_type(hint, typed, meant):
    question = Question(kind="in_doubt", prompt="?", result_schema=hint and Annotation(hint).schema)

    if meant is UsageError:
        with pytest.raises(UsageError, match="Give JSON that fits"):
            question.read_result(typed)
    else:
        assert question.read_result(typed) == meant


def test_a_call_that_reports_back_ends_its_doubt(client):
    paid, go_on = [], threading.Event()

    @tool(once=True)
    def pay() -> str:
        go_on.wait(60)
        paid.append(1)
        return "R-7"

    run = client.submit(crew_of(lambda ctx: ctx.call(pay), step_timeout=0.3, max_retries=5))
    assert run.wait().requests[0].kind == "in_doubt"
    go_on.set()
    until(lambda: list(run.events(types="request:withdrawn")))
    result = run.wait()

    assert (result.output, result.requests, result.unsettled, paid) == ("R-7", [], [], [1])


def test_a_call_that_returns_after_it_was_declared_failed_is_not_made_again(client):
    paid, go_on = [], threading.Event()

    @tool(once=True)
    def pay() -> str:
        go_on.wait(60)
        paid.append(1)
        return "R-7"

    run = client.submit(crew_of(lambda ctx: ctx.call(pay), step_timeout=0.3, max_retries=1))
    run.resolve(run.wait().requests[0].id, fail=True)
    go_on.set()
    [late] = until(lambda: list(run.events(types="call:reported_late")))
    assert (late.data.result, len(run.wait().unsettled)) == ("R-7", 1)
    run.resume()

    assert (run.wait().requests[0].kind, paid) == ("in_doubt", [1])


def test_a_reused_id_never_gets_a_deleted_runs_result(client):
    began, go_on = ({name: threading.Event() for name in ("ann", "bob")} for _ in range(2))

    def statement(customer):
        began[customer].set()
        go_on[customer].wait(60)
        return f"statement of {customer}"

    def start(customer):
        team = crew_of(lambda ctx: ctx.call(statement, ctx.inputs["of"]))
        run = client.submit(team, inputs={"of": customer}, run_id="r")
        waiting = threading.Thread(target=run.wait)
        waiting.start()
        began[customer].wait(60)
        return run, waiting

    def calls_at_work():
        return sum(thread.name == "orchestrator-step" for thread in threading.enumerate())

    first, waiting = start("ann")
    first.cancel()
    waiting.join()
    first.delete()
    second, _ = start("bob")
    both = calls_at_work()
    go_on["ann"].set()
    until(lambda: calls_at_work() < both)
    go_on["bob"].set()

    assert second.wait().output == "statement of bob"
