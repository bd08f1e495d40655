"""A turn, a task and a result cost no more in a larger run, in counts and not in time."""

import threading
from collections import Counter

import pytest

from orchestrator import Agent, Client, Crew, GroupChat, NestedChat, Task
from orchestrator.core import transcript
from orchestrator.engine.run import reports, run_cache
from orchestrator.engine.run.log_cache import LogCache
from orchestrator.engine.step import runner
from orchestrator.engine.transport import pool
from orchestrator.store import abridged_logs, runs
from orchestrator.teams import views
from orchestrator.teams.crew.flow import statuses

MESSAGE = 10_000


def say_yes():
    return "Yes"


def chat(turns, policy=say_yes, **options):
    agents = [Agent("ann"), Agent("bob")]
    return GroupChat("chat", agents=agents, policy=policy, max_rounds=turns, **options)


def chat_in_a_crew(turns):
    return Crew("crew", tasks=[Task("talk", "Talk", agent=chat(turns))])


def chat_with_asides(turns):
    aside = NestedChat("aside", agents=["ann"], after=["ann", "bob"], max_rounds=1)
    return chat(turns, nested=[aside])


def parallel_crew(size, policy=say_yes):
    tasks = [Task(f"task{n}", "Work", agent="ann", async_execution=True) for n in range(size)]
    return Crew("crew", agents=[Agent("ann", policy=policy)], tasks=tasks)


@pytest.fixture
def counts(monkeypatch):
    counts, lock = Counter(), threading.Lock()

    def count(owner, name, what, measure=lambda result: 1):
        original = getattr(owner, name)

        def counted(*args, **kwargs):
            result = original(*args, **kwargs)
            with lock:
                counts[what] += measure(result)
            return result

        monkeypatch.setattr(owner, name, counted)

    count(transcript, "messages_in", "events looked at")
    count(views._NestedTeams, "add", "events filed")
    count(views, "_report", "teams reported")
    count(reports, "work_of", "steps read")
    count(statuses, "_in", "tasks looked at")
    count(runs, "sized_log", "bytes read", lambda found: found[1])
    count(abridged_logs, "read", "bytes read", lambda found: found[1])
    return counts


@pytest.mark.parametrize(
    ("team_of", "size", "counted"),
    [
        (chat_in_a_crew, 10, ["events looked at", "events filed"]),
        (chat_with_asides, 5, ["events looked at", "events filed", "teams reported", "steps read"]),
        (parallel_crew, 10, ["tasks looked at"]),
    ],
    ids=["a nested chat's turns", "nested chats", "parallel tasks"],
)
def test_five_times_the_size_costs_the_same_for_each(client, counts, team_of, size, counted):
    client.run(team_of(size), "Go")
    small = counts.copy()
    counts.clear()
    client.run(team_of(5 * size), "Go")

    growth = {what: counts[what] / small[what] / 5 for what in counted}
    assert max(growth.values()) <= 1.3, growth


def test_a_result_looks_at_each_event_a_fixed_number_of_times(client, counts):
    run = client.get(client.run(chat_with_asides(10), "Go").run_id)
    events = len(list(run.events()))
    counts.clear()

    assert len(run.result().nested) == 9
    assert (counts["events filed"], counts["teams reported"]) == (events, 10)
    assert counts["events looked at"] <= 4 * events


def test_the_stored_state_of_a_parallel_crew_has_little_but_its_tasks_names(client, monkeypatch):
    sizes, update = [], runs.update

    def noted(tx, run_id, **columns):
        sizes.append(len(columns.get("flow_state", "")))
        update(tx, run_id, **columns)

    monkeypatch.setattr(runs, "update", noted)
    client.run(parallel_crew(40), "Go")

    assert 40 * len('"task0",') < max(sizes) < 40 * len('"task00",') + 400


def test_a_crews_tasks_all_run_at_once_though_few_are_claimed_at_a_time(monkeypatch):
    monkeypatch.setattr(pool, "_MOST_CLAIMING", 2)
    together = threading.Barrier(12)

    with Client() as client:
        result = client.run(parallel_crew(12, lambda: str(together.wait(60))), "Go")

    assert sorted(int(task.output) for task in result.tasks.values()) == list(range(12))


def side_by_side(chats, turns, counts):
    """The bytes that the chats have read from their first turns to their last."""
    read = []
    together = threading.Barrier(chats, lambda: read.append(counts["bytes read"]))

    def speak():
        together.wait(60)
        return "x" * MESSAGE

    with Client() as client:
        team = chat(turns, speak)
        threads = [threading.Thread(target=client.run, args=(team, "Go")) for _ in range(chats)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(read) == turns
    return read[-1] - read[0]


def test_chats_at_work_keep_their_logs_when_they_outgrow_the_cache(counts, monkeypatch):
    monkeypatch.setattr(run_cache, "_LOG_BYTES", 5 * MESSAGE)

    # Reading each log for each turn would come to 570 messages.
    assert side_by_side(3, 20, counts) < 60 * MESSAGE


@pytest.fixture
def held(monkeypatch):
    """The characters of the messages in each step's log."""
    found, perform = [], runner._perform

    def noted(claim, step):
        found.append(sum(len(said.content) for said in transcript.transcript(claim.log)))
        return perform(claim, step)

    monkeypatch.setattr(runner, "_perform", noted)
    return found


def test_with_max_history_a_step_holds_a_bounded_part_of_the_log(client, held):
    client.run(chat(60, lambda: "x" * MESSAGE, max_history=2), "Go")

    assert len(held) == 60
    assert max(held) < 15 * MESSAGE


def test_with_max_history_a_process_that_is_new_to_a_chat_reads_only_its_end(counts, monkeypatch):
    read = []
    monkeypatch.setattr(LogCache, "_put", lambda cache, row, prefix: prefix)

    def speak():
        read.append(counts["bytes read"])
        return "x" * MESSAGE

    with Client() as client:
        client.run(chat(30, speak, max_history=2), "Go")

    assert 2 * MESSAGE < read[-1] - read[-2] < 10 * MESSAGE
