"""The async forms of the client."""

import asyncio
import threading

import pytest

from orchestrator import Agent, Client, GroupChat, RunError
from orchestrator.store.database import Database

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ECHO = GroupChat(name="chat", agents=[Agent("a")], model="echo", max_rounds=1)


def test_a_coroutine_submits_streams_and_runs(client):
    async def main():
        run = await client.submit_async(ECHO, "Hi")
        events = [event async for event in run.stream_async()]
        later = [event.id async for event in run.stream_async(after=2) if event.id]
        return events, later, await client.run_async(ECHO, "Hi"), await ECHO.run_async("Hi")

    events, later, *results = asyncio.run(main())
    text = "".join(event.data.delta for event in events if event.type == "message:delta")
    assert [result.output for result in results] == [text, text]
    assert later == list(range(3, events[-1].id + 1))


def test_run_async_raises_for_a_failure(client):
    team = GroupChat(name="chat", agents=[Agent("a", policy=lambda: 1 / 0)], max_retries=0)
    with pytest.raises(RunError, match="ZeroDivisionError"):
        asyncio.run(client.run_async(team, "Hi"))


def test_the_event_loop_never_waits_for_the_database(monkeypatch):
    transact, threads = Database._transact, set()

    def noted(*args, **kwargs):
        threads.add(threading.current_thread())
        return transact(*args, **kwargs)

    async def main():
        for _ in range(2):  # the second finds the worker of the first
            await Client().run_async(ECHO, "Hi")

    monkeypatch.setattr(Database, "_transact", noted)
    asyncio.run(main())

    assert threads and threading.current_thread() not in threads
