"""Messages that come while a conversation's run has not ended."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from orchestrator import (
    Agent,
    Client,
    ConflictError,
    Crew,
    GroupChat,
    Model,
    Swarm,
    UsageError,
    tool,
    workflow,
)
from orchestrator.testing import Crashed
from tests.conversations import teams
from tests.conversations.teams import said
from tests.support.provider import Hang, call
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

MODEL = Model("openai:gpt-4.1-mini")


def send(client, team, text, **options):
    return client.submit(team, text, conversation="c", **options)


def test_waiting_for_a_queued_run_executes_those_before_it(database_url):
    with Client() as client:
        runs = [send(client, teams.counter, text) for text in "abc"]
        assert said(client.conversation("c").messages()) == [("user", text) for text in "abc"]

        assert runs[-1].wait().output == "5 messages, turn 3, on c"
        assert runs[0].result().output == "1 messages, turn 1, on a"


def test_a_run_that_waits_for_a_signal_or_is_paused_is_busy(client):
    first = send(client, teams.held, "hold", run_id="first")
    assert first.wait().status == "waiting"
    with pytest.raises(ConflictError, match="'first' is waiting") as refused:
        send(client, teams.held, "b", if_busy="reject")
    assert refused.value.code == "CONVERSATION_BUSY"
    assert send(client, teams.held, "hold", run_id="first", if_busy="reject").id == "first"
    assert send(client, teams.held, "hold", run_id="first", if_busy="interrupt").id == "first"

    second, third = send(client, teams.held, "b"), send(client, teams.held, "c")
    second.update_state(note=1)
    second.cancel()
    assert third.status == "pending"
    with pytest.raises(UsageError, match="has not had its turn"):
        third.fork()
    first.signal("go")

    assert third.wait().output == ["hold", "[]", "b"]


def test_a_model_is_told_that_a_message_was_cancelled(client, provider):
    swarm = Swarm("help", model=MODEL, agents=[Agent("ann")])
    send(client, swarm, "Refund it").cancel()
    provider.script("Hello")

    send(client, swarm, "Hi").wait()

    assert "was cancelled" in provider.requests[0].last
    assert [m.content for m in client.conversation("c").messages()] == ["Refund it", "Hi", "Hello"]


@pytest.mark.parametrize("if_busy", ["queue", "reject", "interrupt"])
def test_a_message_answers_the_question_that_is_open(client, if_busy):
    client.run(teams.desk, "my bill", conversation="c")
    asking = send(client, teams.desk, "refund")
    assert asking.wait().status == "waiting"

    answered = send(client, teams.desk, "order 7", if_busy=if_busy)

    assert (answered.id, answered.wait().output) == (asking.id, "billing has order 7")
    last = [message.content for message in client.conversation("c").messages()][-4:]
    assert last == ["refund", "Which order?", "order 7", "billing has order 7"]


@pytest.mark.parametrize("is_child", [False, True])
def test_a_repeated_answer_is_not_taken_for_the_next(database_url, is_child):
    team = teams.asking
    if is_child:
        team = workflow(name="asking")(lambda ctx, task: ctx.run(teams.asking, task).output)
    with Client() as client:
        run = send(client, team, "Socks")
        run.wait()
        with pytest.raises(UsageError, match="a whole number"):
            send(client, team, "a few")
        for _ in range(2):
            assert send(client, team, "3", run_id="m2").wait().status == "waiting"
        with pytest.raises(ConflictError, match="another message"):
            send(client, team, "4", run_id="m2")

        assert send(client, team, "red").wait().output == [3, "red"]
        assert send(client, team, "3", run_id="m2").id == run.id
        expected = ["Socks", "How many?", "3", "Which colour?", "red", '[3, "red"]']
        assert [message.content for message in client.conversation("c").messages()] == expected
        assert client.run(teams.held, "x", conversation="c").output == expected


def test_a_message_answers_neither_an_approval_nor_another_persons_question(client):
    pay = tool(lambda: "paid", name="pay", approval=True)
    paying = Swarm("s", agents=[Agent("ann", policy=lambda ctx: ctx.call(pay))])
    staffed = GroupChat("g", agents=[Agent("manager", kind="human"), Agent("b", policy=lambda: "")])
    for name, team in {"a": paying, "b": staffed}.items():
        first = client.submit(team, "Refund me", conversation=name)
        [request] = first.wait().requests

        second = client.submit(team, "yes", conversation=name)

        assert (second.status, first.result().requests) == ("pending", [request])
    assert client.submit(staffed, "No", conversation="b", sender="manager").id == first.id


def test_messages_sent_in_a_callers_transaction_count_once_it_commits(postgres_url):
    engine = sa.create_engine(postgres_url.replace("postgresql:", "postgresql+psycopg:"))
    with Client() as client, engine.connect() as connection:
        run = send(client, teams.asking, "Socks")
        run.wait()
        for text, end in [("2", connection.rollback), ("3", connection.commit)]:
            assert send(client, teams.asking, text, connection=connection).id == run.id
            end()
        run.wait()

        assert send(client, teams.asking, "red").wait().output == [3, "red"]
    engine.dispose()


def test_an_interrupt_aborts_a_model_call_and_keeps_the_queued_messages(
    client, provider, background
):
    swarm, hang = Swarm("help", model=MODEL, agents=[Agent("ann")]), Hang()
    provider.script(hang, "Three it is")
    first = send(client, swarm, "one")
    waiting = background(first.wait)
    assert hang.reached.wait(60)
    second = send(client, swarm, "two")

    third = send(client, swarm, "three", if_busy="interrupt")

    assert third.wait().output == "Three it is"
    assert (waiting.result(60).status, second.status) == ("cancelled", "cancelled")
    assert hang.abandoned.wait(60)
    assert provider.requests[1].last.split() == ["one", "two", "three"]


@pytest.mark.parametrize("is_child", [False, True])
def test_an_interrupt_lets_a_tool_finish_and_the_next_run_knows_of_it(
    client, provider, background, is_child
):
    began, may_end, paid = threading.Event(), threading.Event(), []

    @tool(once=True)
    def pay(ctx, order: int) -> str:
        began.set()
        assert may_end.wait(60)
        paid.append((order, ctx.cancelled))
        ctx.state["paid"] = order
        return f"receipt {order}"

    team = swarm = Swarm("help", model=MODEL, agents=[Agent("ann", tools=[pay])])
    if is_child:
        team = workflow(name="outer")(
            lambda ctx, task: [len(ctx.history), ctx.run(swarm, task).output]
        )
    provider.script(call("pay", order=7), call("pay", order=7))
    first = send(client, team, "Pay 7")
    background(first.wait)
    assert began.wait(60)

    second = send(client, team, "Did you?", if_busy="interrupt")
    waiting = background(second.wait)
    until(lambda: all(client._backend.row(r.id).is_interrupted for r in (first, *first.children())))
    assert (first.status, second.status) == ("running", "pending")
    may_end.set()

    result = waiting.result(60)
    assert (first.status, paid) == ("cancelled", [(7, False)])
    assert [request.kind for request in result.requests] == ["approval"]
    if not is_child:
        assert "receipt 7" in provider.requests[1].last
        assert result.state == {"paid": 7}


@pytest.mark.isolated_client
def test_an_interrupt_waits_for_a_call_in_doubt_to_be_settled(client):
    def act(messages, ctx):
        if messages[-1].content == "Refund":
            return ctx.call(teams.refund, 7)
        # It is the call's result, or the reply if that turn got to finish before the cancel.
        return messages[-2].content

    swarm = Swarm("help", agents=[Agent("ann", policy=act)])
    client.crash("after", "tool")
    first = send(client, swarm, "Refund")
    with pytest.raises(Crashed):
        first.wait()
    second = send(client, swarm, "Stop", if_busy="interrupt")

    [request] = first.wait().requests
    assert (request.kind, second.status) == ("in_doubt", "pending")
    first.resolve(request.id, result="found in the books")

    assert second.wait().output == "found in the books"


@pytest.mark.parametrize("submitter_dies", [False, True])
def test_an_interrupt_withdraws_an_approval(client, monkeypatch, submitter_dies):
    pay = tool(lambda: "paid", name="pay", approval=True)
    team = workflow(name="w")(lambda ctx, task: ctx.call(pay) if task == "pay" else "stopped")
    first = send(client, team, "pay")
    first.wait()

    with monkeypatch.context() as patch:
        if submitter_dies:
            patch.setattr(client._backend.engine, "change", lambda *args, **kwargs: None)
        second = send(client, team, "no", if_busy="interrupt")

    assert first.status == ("waiting" if submitter_dies else "cancelled")
    assert second.wait().output == "stopped"
    assert (first.status, client.requests()) == ("cancelled", [])


def test_state_that_came_with_a_message_outlives_an_interrupt_of_its_pending_run(client):
    team = workflow(name="w")(lambda ctx, task: dict(ctx.state))
    send(client, team, "a", state={"plan": "gold", "page": 1})

    last = send(client, team, "b", state={"page": 2}, if_busy="interrupt")

    assert last.wait().output == {"plan": "gold", "page": 2}


@pytest.mark.parametrize("is_asked_first", [False, True])
def test_a_chat_that_hands_to_the_user_makes_way_for_a_message_in_line(client, is_asked_first):
    client.run(teams.desk, "my bill", conversation="c")
    asking = send(client, teams.desk, "refund")
    if is_asked_first:
        assert asking.wait().status == "waiting"
    # A message with a start is never an answer, like one that only just missed the question.
    start = {"start_at": datetime(2020, 1, 1, tzinfo=UTC)} if is_asked_first else {}
    queued = send(client, teams.desk, "order 7", **start)

    assert queued.wait(60).output == "billing has order 7"
    assert (asking.status, asking.result().output) == ("completed", "Which order?")
    assert client.requests() == []


@pytest.mark.parametrize("first_kind", ["swarm", "crew", "child"])
def test_a_failed_runs_once_call_is_not_repeated_by_another_team(client, first_kind):
    def refund_and_fail(ctx):
        ctx.call(teams.refund, 7)
        raise ValueError("no")

    agents = [Agent("ann", policy=refund_and_fail)]
    swarm = Swarm("s", agents=agents)
    parent = workflow(name="p")(lambda ctx, task: ctx.run(swarm, task).output)
    first = {"swarm": swarm, "crew": Crew("c", agents=agents), "child": parent}[first_kind]
    assert send(client, first, "Refund").wait().status == "failed"
    other = workflow(name="w")(lambda ctx, task: ctx.call(teams.refund, int(task)))

    repeat = send(client, other, "7")

    assert [request.kind for request in repeat.wait().requests] == ["approval"]
    repeat.cancel()
    assert send(client, other, "8").wait().output == "refunded 8"
    assert send(client, other, "7").wait().output == "refunded 7"


def test_a_turn_that_is_stopped_counts_as_cut_short(client, provider):
    mail = tool(lambda: "sent", name="mail", approval=True)
    swarm = Swarm("help", model=MODEL, agents=[Agent("ann", tools=[teams.refund, mail])])
    provider.script(call("refund", order=7), call("mail"), call("refund", order=7))
    first = send(client, swarm, "Refund 7")
    first.wait()
    send(client, swarm, "Hello?").stop()
    first.stop()
    assert first.wait().status == "completed"

    result = send(client, swarm, "Did that work?").wait()

    assert [request.tool for request in result.requests] == ["refund"]
    assert "refunded 7" in provider.requests[2].last


def test_simultaneous_submits_to_workers_keep_one_run_at_a_time(cluster, shell):
    shell.workers(2, "tests.conversations.teams")

    def submit_all(name, **options):
        def submit(number):
            try:
                return cluster.submit(teams.counter, str(number), conversation=name, **options)
            except ConflictError:
                return None

        with ThreadPoolExecutor(8) as pool:
            runs = list(filter(None, pool.map(submit, range(8))))
        return [run.wait(60) for run in runs]

    queued = submit_all("queued", tenant="acme")
    assert sorted(int(result.output.split()[0]) for result in queued) == list(range(1, 16, 2))

    interrupting = submit_all("interrupted", if_busy="interrupt")
    messages = cluster.conversation("interrupted").messages()
    assert sorted(m.content for m in messages if m.role == "user") == list("01234567")
    assert cluster.conversation("interrupted").runs()[-1].status == "completed"
    assert {result.status for result in interrupting} <= {"completed", "cancelled"}

    assert len(submit_all("rejected", if_busy="reject")) >= 1
    runs = [run.result() for run in cluster.conversation("rejected").runs()]
    assert [result.state["turns"] for result in runs] == list(range(1, len(runs) + 1))


def test_of_simultaneous_submits_that_reject_only_one_is_taken(database_url):
    def submit(number):
        try:
            return send(client, teams.counter, str(number), if_busy="reject")
        except ConflictError:
            return None

    with Client() as client, ThreadPoolExecutor(8) as pool:
        client.list()
        assert len(list(filter(None, pool.map(submit, range(8))))) == 1
