"""What a turn costs, in counts and not in time: a long run's total less a short one's."""

import threading
from collections import Counter
from dataclasses import replace

import psycopg
import pytest

from orchestrator import Agent, Client, GroupChat, workflow
from orchestrator.code.resolver import Resolver
from orchestrator.core import transcript
from orchestrator.core.background import in_thread
from orchestrator.core.queues import DEFAULT_RANK
from orchestrator.engine.run.run_cache import RunCache
from orchestrator.engine.step.services import Services
from orchestrator.engine.transport.pool import ThreadDispatcher
from orchestrator.engine.worker.worker import Worker
from orchestrator.store import runs, steps
from orchestrator.testing import ScriptedModel, call
from tests.support.teams import chat_of, crew_of
from tests.support.waiting import until

SHORT, LONG = 10, 110
_STEP_THREADS = ("orchestrator-slot", "orchestrator-step", "orchestrator-call")


def say_a_kilobyte(messages):
    return f"{len(messages):<1024}"


def chat(turns):
    return chat_of(say_a_kilobyte, messages=turns + 1, max_rounds=turns)


def crew(tasks):
    return crew_of(say_a_kilobyte, *(f"task{n}" for n in range(tasks)))


def chat_on_a_model(turns):
    return GroupChat("chat", agents=[Agent("ann"), Agent("bob")], model="echo", max_rounds=turns)


def double(number: int) -> int:
    return number * 2


@workflow
def call_in_order(ctx, calls: int):
    ctx.receive("go")
    return len([ctx.call(double, number) for number in range(calls)])


@workflow
async def call_with_awaits(ctx, calls: int):
    await ctx.receive("go")
    return len([await ctx.call(double, number) for number in range(calls)])


@workflow
def sleeper(ctx):
    ctx.sleep("3d")


@pytest.fixture
def counts(postgres_url, monkeypatch):
    """Of what the threads of steps do."""
    counts = Counter()

    def count(owner, name, measure):
        original = getattr(owner, name)

        def counted(*args, **kwargs):
            result = original(*args, **kwargs)
            if threading.current_thread().name in _STEP_THREADS:
                counts.update(measure(result, *args))
            return result

        monkeypatch.setattr(owner, name, counted)

    def statement(_, cursor, query, values=()):
        is_a_commit = cursor.connection.autocommit and query.startswith("WITH guard")
        return {"statements": 1, "commits": is_a_commit, "bytes sent": len(str(values))}

    count(psycopg.Cursor, "execute", statement)
    count(psycopg.Connection, "commit", lambda *_: {"commits": 1})
    count(runs, "sized_log", lambda found, *_: {"events read": len(found[0])})
    count(transcript, "messages_in", lambda *_: {"events looked at": 1})
    return counts


@pytest.fixture
def cost_of_one_more(counts):
    def measure(play):
        totals = []
        with Client() as client:
            for length in (SHORT, LONG):
                counts.clear()
                play(client, length)
                totals.append(counts.copy())
        # Rounded, since a draft may be refused now and then, and take a transaction instead.
        return Counter({k: round((totals[1][k] - totals[0][k]) / (LONG - SHORT)) for k in counts})

    return measure


@pytest.fixture
def cost_a_turn(cost_of_one_more):
    def measure(team_of):
        def play(client, length):
            assert client.run(team_of(length), "Go").metrics["steps"] == length

        return cost_of_one_more(play)

    return measure


@pytest.mark.parametrize("team_of", [chat, crew])
def test_an_embedded_turn_is_one_statement_that_reads_nothing(cost_a_turn, team_of):
    cost = cost_a_turn(team_of)

    assert (cost["statements"], cost["commits"], cost["events read"]) == (1, 1, 0)
    assert 1024 < cost["bytes sent"] < 5000


@pytest.fixture
def as_on_celery(monkeypatch):
    """Each step is sent for, and a sweep doesn't double a message that is on its way."""
    monkeypatch.setattr(ThreadDispatcher, "may_skip", lambda dispatcher, wakeup: False)
    monkeypatch.setattr(
        ThreadDispatcher, "lost", lambda dispatcher, now: {(None, DEFAULT_RANK): now - 10}
    )


def test_a_turn_that_is_sent_for_adds_a_claim(cost_a_turn, as_on_celery):
    cost = cost_a_turn(chat)

    assert (cost["statements"], cost["commits"], cost["events read"]) == (2, 2, 0)


def test_a_turn_that_moves_to_another_worker_adds_two_reads(cost_a_turn, as_on_celery, monkeypatch):
    def keep_stale(cache, run):
        committed(cache, run)
        if any(wakeup.step for wakeup in run.outbox):  # whoever takes it knows an older version
            cache._snapshots.drop(run.row.id)
            if known := cache.logs._prefixes.get(run.row.nonce):
                cache.logs._prefixes.put(run.row.nonce, replace(known[0], version=None), known[1])

    committed = RunCache.committed
    monkeypatch.setattr(RunCache, "committed", keep_stale)

    cost = cost_a_turn(chat)

    assert (cost["statements"], cost["commits"]) == (4, 2)


def test_a_model_call_adds_its_intent_and_its_outcome(cost_a_turn):
    cost = cost_a_turn(chat_on_a_model)

    assert (cost["statements"], cost["commits"]) == (3, 3)


def test_a_round_of_the_agent_loop_is_two_commits(cost_of_one_more):
    def play(client, rounds):
        with ScriptedModel(*(call("double", number=n) for n in range(rounds)), "Done") as model:
            agent = Agent("ann", model=model, tools=[double], max_iterations=rounds + 1)
            assert (
                client.run(GroupChat("chat", agents=[agent], max_rounds=1), "Go").output == "Done"
            )

    cost = cost_of_one_more(play)

    assert (cost["statements"], cost["commits"]) == (2, 2)


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
@pytest.mark.parametrize("team", [call_in_order, call_with_awaits], ids=lambda team: team.name)
@pytest.mark.parametrize("is_woken", [False, True], ids=["first claim", "woken"])
def test_a_calls_intent_and_outcome_are_a_statement_each(cost_of_one_more, team, is_woken):
    def play(client, calls):
        run = client.submit(team, inputs={"calls": calls})
        if is_woken:
            assert run.wait().status == "waiting"
        run.signal("go")
        assert run.wait().output == calls

    cost = cost_of_one_more(play)

    assert (cost["statements"], cost["commits"]) == (2, 2)


def test_sleeping_workflows_add_no_statement_to_an_idle_sweep(cluster, shell, counts):
    def statements_of_a_sweep():
        counts.clear()
        in_thread(idle.sweeper.sweep, "orchestrator-slot").result()
        return counts["statements"]

    def is_asleep(run):
        found = cluster._backend.read(run.id, lambda tx, row: steps.of_run(tx, row.id))
        return [step.status for step in found] == ["sleeping"]

    idle = Worker(cluster._backend.engine, lease=3, resolver=Resolver(None), services=Services())
    shell.workers(1, __name__)
    statements_of_a_sweep()  # which connects
    with_none = statements_of_a_sweep()
    sleepers = [cluster.submit(sleeper) for _ in range(5)]
    until(lambda: all(map(is_asleep, sleepers)))

    assert statements_of_a_sweep() == with_none == 2  # the transaction's start, and one query


def test_a_short_run_is_started_in_one_statement_and_not_read_back(postgres_url, monkeypatch):
    execute, statements = psycopg.Cursor.execute, Counter()

    def counted(*args, **kwargs):
        statements[threading.current_thread().name] += 1
        return execute(*args, **kwargs)

    def cost():
        statements.clear()
        client.run(chat(1), "Go")
        return statements["MainThread"], sum(statements[name] for name in _STEP_THREADS)

    monkeypatch.setattr(psycopg.Cursor, "execute", counted)
    with Client() as client:
        # The least, since the first run stores its team, and a draft may be refused now and then.
        assert min(cost() for _ in range(10)) == (1, 2)


def test_a_resting_worker_sends_nothing(postgres_url, counts):
    with Client() as client:
        client.run(chat(1), "Go")
        resting = client._backend.worker()._worker
        until(lambda: resting.is_resting)
        counts.clear()
        for duty in (resting.heartbeat.beat, resting.sweeper.sweep):
            in_thread(duty, "orchestrator-slot").result()

    assert counts["statements"] == 0


def test_a_turn_looks_only_at_new_events(cost_a_turn):
    assert 1 <= cost_a_turn(chat)["events looked at"] <= 3


def test_a_turn_stores_its_text_once(postgres_url):
    sizes = " + ".join(
        f"(SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM orchestrator_{table} t)"
        for table in ("runs", "events", "steps", "calls")
    )
    with Client() as client, psycopg.connect(postgres_url) as connection:
        client.run(chat(LONG), "Go")
        [stored] = connection.execute(f"SELECT {sizes}").fetchone()

    assert 1024 < stored / LONG < 2000
