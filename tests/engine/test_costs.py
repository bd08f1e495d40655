"""What a turn costs, in counts and not in time: a long run's total less a short one's."""

import threading
from collections import Counter

import psycopg
import pytest

from orchestrator import Agent, Client, GroupChat
from orchestrator.core import transcript
from orchestrator.engine.transport.pool import ThreadDispatcher
from orchestrator.store import runs
from tests.support.teams import chat_of, crew_of

SHORT, LONG = 10, 110
_STEP_THREADS = ("orchestrator-slot", "orchestrator-step")


def say_a_kilobyte(messages):
    return f"{len(messages):<1024}"


def chat(turns):
    return chat_of(say_a_kilobyte, messages=turns + 1, max_rounds=turns)


def crew(tasks):
    return crew_of(say_a_kilobyte, *(f"task{n}" for n in range(tasks)))


def chat_on_a_model(turns):
    return GroupChat("chat", agents=[Agent("ann"), Agent("bob")], model="echo", max_rounds=turns)


@pytest.fixture
def cost_a_turn(postgres_url, monkeypatch):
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
    count(transcript, "_all_in", lambda *_: {"events looked at": 1})

    def measure(team_of):
        totals = []
        with Client() as client:
            for length in (SHORT, LONG):
                counts.clear()
                assert client.run(team_of(length), "Go").metrics["steps"] == length
                totals.append(counts.copy())
        # Rounded, since a draft may be refused now and then, and take a transaction instead.
        return Counter({k: round((totals[1][k] - totals[0][k]) / (LONG - SHORT)) for k in counts})

    return measure


@pytest.mark.parametrize("team_of", [chat, crew])
def test_an_embedded_turn_is_one_statement_that_reads_nothing(cost_a_turn, team_of):
    cost = cost_a_turn(team_of)

    assert (cost["statements"], cost["commits"], cost["events read"]) == (1, 1, 0)
    assert 1024 < cost["bytes sent"] < 5000


def test_a_turn_that_is_sent_for_adds_a_claim(cost_a_turn, monkeypatch):
    monkeypatch.setattr(ThreadDispatcher, "may_skip", lambda dispatcher, wakeup: False)  # as Celery

    cost = cost_a_turn(chat)

    assert (cost["statements"], cost["commits"], cost["events read"]) == (2, 2, 0)


def test_a_model_call_adds_its_intent_its_outcome_and_a_sum_of_tokens(cost_a_turn):
    cost = cost_a_turn(chat_on_a_model)

    assert (cost["statements"], cost["commits"]) == (4, 3)


def test_a_turn_looks_only_at_new_events(cost_a_turn):
    assert 4 <= cost_a_turn(chat)["events looked at"] <= 12


def test_a_turn_stores_its_text_once(postgres_url):
    sizes = " + ".join(
        f"(SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM orchestrator_{table} t)"
        for table in ("runs", "events", "steps", "calls")
    )
    with Client() as client, psycopg.connect(postgres_url) as connection:
        client.run(chat(LONG), "Go")
        [stored] = connection.execute(f"SELECT {sizes}").fetchone()

    assert 1024 < stored / LONG < 2000
