"""Approvals, calls in doubt, repeats and deadlines."""

import threading
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field

from orchestrator import (
    Agent,
    ConflictError,
    Crew,
    Deadline,
    DefinitionError,
    GroupChat,
    Review,
    RunError,
    Task,
    ToolError,
    tool,
)
from orchestrator.testing import Crashed, ScriptedModel, call
from tests.support import functions
from tests.support.processes import CODE
from tests.support.scripted import results_shown
from tests.support.teams import crew_of, model_crew
from tests.support.waiting import until

pytestmark = [
    pytest.mark.isolated_client,
    pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers"),
]


class Bank:
    def __init__(self):
        self.paid = {}

    def pay(self, cents: int, ctx, currency: str = "EUR") -> str:
        assert ctx.key not in self.paid
        self.paid[ctx.key] = cents
        return f"paid {cents}"

    def tool(self, **options):
        return tool(self.pay, **options)


@pytest.fixture
def bank():
    return Bank()


def test_an_approval_is_bound_to_its_arguments_and_its_neighbours_run_once(client, bank, trace):
    model = ScriptedModel(
        [call("act", name="a"), call("pay", cents="5"), call("act", name="b")], "Done"
    )
    run = client.submit(
        model_crew(functions.act, bank.tool(approval=True), model=model), inputs=trace.inputs
    )

    [request] = run.wait().requests
    assert (request.kind, request.tool, request.agent, request.task) == (
        "approval",
        "pay",
        "ann",
        "job",
    )
    assert (request.arguments, bank.paid) == ({"cents": 5, "currency": "EUR"}, {})
    assert (run.approve(request.id, by="kim"), run.approve(request.id, by="lee")) == (True, False)
    with pytest.raises(ConflictError, match="approve, by kim"):
        run.reject(request.id)

    assert (run.wait().output, trace.order, list(bank.paid.values())) == ("Done", ["a", "b"], [5])


def test_a_rejection_and_its_reason_go_to_the_model(client, bank):
    model = ScriptedModel(call("pay", cents=5), "Sorry")
    run = client.submit(model_crew(bank.tool(approval=True, once=True), model=model))

    run.reject(run.wait().requests[0].id, "Too much", by="kim")

    assert (run.wait().output, bank.paid) == ("Sorry", {})
    assert results_shown(model) == ["Error: kim rejected this call: Too much"]


def test_a_rejection_fails_a_function_and_resume_asks_again(client, bank):
    run = client.submit(crew_of(lambda ctx: ctx.call(bank.tool(approval=True), 5)))
    run.reject(run.wait().requests[0].id)
    assert run.wait().tasks["job"].cause.code == "TOOL_REJECTED"

    run.resume()
    run.approve(run.wait().requests[0].id)

    assert run.wait().output == "paid 5"


def test_an_approval_does_not_pass_to_other_arguments(client, bank):
    amounts = iter([5, 500])
    run = client.submit(crew_of(lambda ctx: ctx.call(bank.tool(approval=True), next(amounts))))

    run.approve(run.wait().requests[0].id)

    assert (run.wait().error.code, bank.paid) == ("REPLAY_MISMATCH", {})


@pytest.mark.parametrize(
    ("predicate", "asked"),
    [
        (lambda cents: cents > 9, [50]),
        (lambda args: args["cents"] < 9, [5]),
        (lambda ctx, **given: given["currency"] != "EUR", []),
        (lambda: 1 / 0, [5, 50]),
    ],
)
def test_a_predicate_says_which_calls_need_approval(client, bank, predicate, asked):
    model = ScriptedModel([call("pay", cents=5), call("pay", cents=50)], "Done")
    run, seen = client.submit(model_crew(bank.tool(approval=predicate), model=model)), []

    while requests := run.wait().requests:
        seen.append(requests[0].arguments["cents"])
        run.approve(requests[0].id)

    assert (seen, list(bank.paid.values())) == (asked, [5, 50])


def test_ten_simultaneous_approvals_run_the_tool_once(anywhere, trace, background):
    run = anywhere.submit(crew_of(functions.ask_to_publish), inputs=trace.inputs)
    [request] = run.wait().requests

    replies = [background(run.approve, request.id, by=f"p{n}") for n in range(10)]

    assert sorted(reply.result() for reply in replies) == [False] * 9 + [True]
    assert (run.wait().status, trace.order) == ("completed", ["publish"])


def test_runs_that_wait_for_people_leave_a_one_slot_worker_free(cluster, shell, trace):
    shell.workers(1, CODE, "--concurrency", "1")
    for _ in range(200):
        cluster.submit(crew_of(functions.ask_to_publish), inputs=trace.inputs)

    until(lambda: len(cluster.list(status="waiting", limit=200)) == 200)

    assert (cluster.run(crew_of(functions.echo)).status, trace.order) == ("completed", [])


@pytest.mark.parametrize(("default", "payments"), [("approve", 1), ("reject", 0)])
def test_an_approval_has_a_deadline_and_a_default(client, bank, default, payments):
    guarded = bank.tool(approval=True, deadline=Deadline("1h", default))
    run = client.submit(model_crew(guarded, model=ScriptedModel(call("pay", cents=5), "Done")))
    [request] = run.wait().requests

    client.advance("59m")
    assert run.wait().requests == [request]
    client.advance("1m")

    with pytest.raises(ConflictError, match="by default"):
        run.reject(request.id, "Too late")
    assert (run.wait().status, len(bank.paid)) == ("completed", payments)


def test_every_other_request_can_have_one_too(client):
    human = Agent("h", kind="human", deadline=Deadline(60, "no comment"))
    chat = GroupChat(
        "c", agents=[human], max_rounds=1, selection={"manual": {"deadline": Deadline(60, "?")}}
    )
    task = Task("t", "Talk", agent=chat, human_input=True, deadline=Deadline(60, "approve"))
    run, waits = client.submit(Crew("crew", tasks=[task])), 0

    while run.wait().status == "waiting":
        waits += 1
        client.advance(60)

    assert (waits, run.result().output) == (3, "no comment")
    assert run.result().tasks["t"].messages[-1].status == "defaulted"


def test_workers_apply_a_deadline_unaided(cluster, shell):
    shell.workers(1, CODE)
    human = Agent("h", kind="human", deadline=Deadline(0.2, "nothing"))

    run = cluster.submit(GroupChat("c", agents=[human], max_rounds=1), "Go")

    until(lambda: run.status == "completed")
    assert run.result().output == "nothing"


def crashed(client, team, when="after"):
    client.crash(when, "tool:pay")
    run = client.submit(team)
    with pytest.raises(Crashed):
        run.wait()
    return run


def test_a_plain_call_that_was_cut_off_is_made_again_under_its_key(client):
    keys = []
    run = crashed(
        client,
        crew_of(lambda ctx: ctx.call(tool(lambda ctx: keys.append(ctx.key) or 1, name="pay"))),
    )

    assert (run.wait().output, len(keys), len(set(keys))) == (1, 2, 1)
    assert [event.data.name for event in run.events(types="call:repeated")] == ["pay"]


@pytest.mark.parametrize(
    ("when", "status", "output"), [("after", "completed", "found 5"), ("before", "waiting", None)]
)
def test_reconcile_supplies_the_result_if_it_finds_one(client, bank, when, status, output):
    def find(cents, ctx):
        return f"found {cents}" if ctx.key in bank.paid else None

    run = crashed(
        client, crew_of(lambda ctx: ctx.call(bank.tool(once=True, reconcile=find), 5)), when
    )

    assert (run.wait().status, run.result().output) == (status, output)


@pytest.mark.parametrize(
    ("raised", "status"), [(ToolError("never sent"), "completed"), (OSError("down"), "waiting")]
)
def test_reconcile_may_declare_that_nothing_happened(client, raised, status):
    def find():
        raise raised

    model = ScriptedModel(call("pay"), *["Done"] * (status == "completed"))
    broken = tool(lambda: 1 / 0, name="pay", once=True, reconcile=find)

    result = client.run(model_crew(broken, model=model))

    assert (result.status, str(raised) in str(result.requests or results_shown(model))) == (
        status,
        True,
    )


def test_a_call_that_nobody_settles_is_listed(client, bank):
    def paying(**options):
        return crew_of(lambda ctx: ctx.call(bank.tool(once=True, **options), 5))

    cancelled = crashed(client, paying())
    lapsed = crashed(client, paying(doubt_deadline=Deadline(60, "fail")))
    assert (cancelled.wait().unsettled, lapsed.wait().status) == ([], "waiting")

    cancelled.cancel()
    client.advance(60)

    listed = [*cancelled.result().unsettled, *lapsed.wait().unsettled]
    assert [(call.tool, call.key) for call in listed] == [("pay", key) for key in bank.paid]


def test_a_models_second_call_with_the_same_arguments_needs_approval(client, bank):
    calls = [call("pay", cents=5), call("pay", cents=6), call("pay", currency="EUR", cents=5)]
    team = model_crew(bank.tool(once=True), model=ScriptedModel(*calls, "Done", calls[0], "Done"))
    run = client.submit(team, tasks=[Task("one", "Pay"), Task("two", "Pay")])

    [request] = run.wait().requests
    run.reject(request.id)

    assert "made already" in request.prompt
    assert (run.wait().status, list(bank.paid.values())) == ("completed", [5, 6, 5])


def test_so_does_a_revisions_but_not_a_functions_deliberate_second_call(client, bank):
    def policy(ctx):
        return [ctx.call(bank.tool(once=True), 5) for _ in range(2)]

    result = client.run(crew_of(policy, review=Review(strategy=lambda: "needs_revision")))

    assert (len(bank.paid), result.requests[0].kind) == (2, "approval")


def test_a_once_tool_inside_another_tool_is_not_repeated_either(client, bank):
    def refund(ctx):
        ctx.call(bank.tool(once=True), 5)
        raise OSError("the mail is down")

    result = client.run(model_crew(refund, model=ScriptedModel(call("refund"), call("refund"))))

    assert (len(bank.paid), result.requests[0].kind) == (1, "approval")


def test_steps_that_race_to_the_same_call_make_it_once(client, bank):
    together = threading.Barrier(3)

    def all_have_looked(ctx):
        return ctx._site.step.row.epoch == 1 and together.wait(60) is None

    agents = [
        Agent(n, policy=lambda ctx: ctx.call(bank.tool(once=True, approval=all_have_looked), 5))
        for n in "abc"
    ]

    result = client.run(Crew("c", agents=agents, process="consensus"), "Pay")

    assert (len(bank.paid), len(result.requests)) == (1, 2)


class Order(BaseModel):
    items: set[str]
    reference: UUID = Field(default_factory=uuid4)


def test_arguments_that_validate_differently_each_time_are_still_the_same_call(client):
    placed = []

    @tool(once=True, approval=True)
    def place(order: Order):
        placed.append(order)

    model = ScriptedModel(*(call("place", order={"items": list(items)}) for items in ("ab", "ba")))
    run = client.submit(model_crew(place, model=model))
    run.approve(run.wait().requests[0].id)

    assert ("made already" in run.wait().requests[0].prompt, len(placed)) == (True, 1)


def test_reconcile_cannot_rule_out_a_call_that_was_cut_off(client, bank):
    def find():
        raise ToolError("not found")

    run = crashed(
        client, crew_of(lambda ctx: ctx.call(bank.tool(once=True, reconcile=find), 5)), "before"
    )

    assert "not found" in run.wait().requests[0].prompt


def test_a_validators_exception_nan_and_keys_in_errors_all_go_back_safely(client, monkeypatch):
    monkeypatch.setenv("BANK_API_KEY", "very-secret-key")

    def send(
        amount: float, currency: Annotated[str, AfterValidator(lambda v: {"eur": "EUR"}[v])] = "eur"
    ):
        raise OSError("very-secret-key was refused")

    model = ScriptedModel(
        [call("send", amount=1, currency="x"), call("send", amount="NaN"), call("send", amount=1)],
        "Done",
    )
    client.run(model_crew(send, model=model))

    assert [
        part in text
        for part, text in zip(
            ("KeyError", "finite", ": *** was"), results_shown(model), strict=True
        )
    ] == [True] * 3


def test_the_same_failing_call_three_times_ends_the_attempt(client):
    def divide(n: int):
        return 1 / n

    model = ScriptedModel(call("divide", n=0), call("divide", n="x"), *[call("divide", n=0)] * 2)

    with pytest.raises(RunError, match=r"three times.*ZeroDivisionError"):
        client.run(model_crew(divide, model=model, max_retries=0))


def test_a_huge_result_is_stored_whole_and_shown_in_part(client):
    def dump():
        return "x" * 100_000

    model = ScriptedModel(call("dump"), "Done")
    client.run(model_crew(dump, model=model))

    assert results_shown(model) == ["x" * 20_000 + " [... 80,000 more characters]"]
    assert client.run(crew_of(lambda ctx: len(ctx.call(dump)))).output == 100_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reconcile": print}, "once=True"),
        ({"approval": "yes"}, "True, False"),
        ({"approval": lambda amount: True}, "may take: cents, ctx, currency"),
        ({"deadline": Deadline(1, "reject")}, "approval=True"),
        ({"approval": True, "deadline": 60}, "Deadline"),
        ({"approval": True, "deadline": Deadline(1, "maybe")}, "'approve' or 'reject'"),
        ({"once": True, "doubt_deadline": Deadline(1, "retry")}, "only a person"),
    ],
)
def test_options_that_make_no_sense_are_refused(bank, options, message):
    with pytest.raises(DefinitionError, match=message):
        bank.tool(**options)
