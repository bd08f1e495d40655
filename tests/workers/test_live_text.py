"""Live text from Celery workers, through a kill and the loss of Redis."""

import asyncio
import threading

import pytest

from orchestrator import Client
from orchestrator.client import hub
from orchestrator.engine.run.news import LiveText
from orchestrator.engine.transport import redis_news
from orchestrator.engine.transport.redis_news import CHANNEL, EXPIRY_SECONDS, stream_key
from orchestrator.store import runs
from tests.support.live_text import Halfway, Screen, chat_on
from tests.support.processes import CODE
from tests.support.provider import Say
from tests.support.teams import traced_crew
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def key_of(client, run):
    return stream_key(client._backend.row(run.id).nonce)


def in_redis(redis, key):
    return b"".join(fields[b"piece"] for _, fields in redis.client.xrange(key)).decode()


def test_readers_end_with_the_stored_text_whatever_is_lost(
    cluster, shell, redis, provider, background
):
    [first] = shell.workers(1, CODE)
    provider.script(killed := Halfway("Old", " words"), last := Halfway("Second time", " lucky"))
    run = cluster.submit(chat_on(provider), "Go")
    reading, key = background((screen := Screen()).read, run.stream()), key_of(cluster, run)
    screen.shows("Old")
    assert 0 < redis.client.ttl(key) <= EXPIRY_SECONDS

    first.kill()
    shell.workers(1, CODE)
    screen.shows("Second time")
    # What the first worker would write if it had only been frozen, and woke now.
    nonce, (step, place) = cluster._backend.row(run.id).nonce, next(iter(screen.replies))
    cluster._backend.hub.redis.write(run.id, nonce, LiveText(step, place, 1, 0, "Old stale"))
    until(lambda: "Old stale" in in_redis(redis, key))
    with Client(broker_url=f"{redis.url}?client_name=late") as other:
        late = background((joined := Screen()).read, other.get(run.id).stream())
        joined.shows("Second time")
        redis.stop()
        for reply in (killed, last):
            reply.go_on()

        assert reading.result(60).texts == late.result(60).texts == ["Second time lucky"]
    assert (screen.taken_back, joined.taken_back) == (["Old"], [])
    assert run.result().output == "Second time lucky"
    redis.start()


def test_redis_keeps_only_what_is_being_written(cluster, shell, redis, provider, background):
    shell.workers(1, CODE)
    first, rest = threading.Event(), threading.Event()
    gates = {1: first, 2: rest}
    provider.script(Say("One two three", pace=lambda sent: sent in gates and gates[sent].wait(120)))
    run = cluster.submit(chat_on(provider), "Go")
    key = key_of(cluster, run)
    until(lambda: "One" in in_redis(redis, key))
    first.set()
    until(lambda: "two" in in_redis(redis, key))
    redis.client.xtrim(key, maxlen=1, approximate=False)  # as the cap does

    reading = background((screen := Screen()).read, run.stream())
    until(lambda: cluster._backend.hub.texts(cluster._backend.row(run.id).nonce))
    assert screen.texts == []
    rest.set()

    assert (reading.result(60).texts, screen.taken_back) == (["One two three"], [])
    until(lambda: redis.client.xlen(key) == 0)


def test_a_stream_is_capped_and_removed_with_its_run(cluster, redis, monkeypatch):
    monkeypatch.setattr(redis_news, "MOST_PIECES", 10)
    removals = {
        "a": lambda run: run.delete(),
        "b": lambda run: cluster.erase("b"),
        "c": lambda run: cluster.prune(0),
    }
    for tenant, remove in removals.items():
        run = cluster.submit(traced_crew, run_id="same", tenant=tenant)
        key, nonce = key_of(cluster, run), cluster._backend.row(run.id).nonce
        for place in range(300):
            cluster._backend.hub.redis.write(run.id, nonce, LiveText(1, str(place), 1, 0, "Hi"))
        until(lambda key=key: '"299"' in in_redis(redis, key))
        assert redis.client.xlen(key) <= 110  # Redis trims a hundred at a time
        run.cancel()

        remove(run)

        assert redis.client.keys("orchestrator:text:*") == []


def test_a_thousand_idle_readers_share_one_subscription_and_one_look(cluster, redis, monkeypatch):
    waiting = [cluster.submit(traced_crew, start_at="1d") for _ in range(10)]
    ids, calls, find_all, find = {run.id for run in waiting}, [], runs.find_all, runs.find

    def look(tx, run_ids):
        calls.extend(["look"] * (ids == set(run_ids)))
        return find_all(tx, run_ids)

    def read_one(tx, run_id):
        calls.extend(["read"] * (run_id in ids))
        return find(tx, run_id)

    monkeypatch.setattr(runs, "find_all", look)
    monkeypatch.setattr(runs, "find", read_one)

    async def read(run, begun):
        async for event in run.stream_async():
            begun.add(asyncio.current_task())
            last = event
        return last.type

    async def main():
        begun, threads = set(), threading.active_count()
        readers = [asyncio.create_task(read(run, begun)) for run in waiting * 100]
        await asyncio.to_thread(until, lambda: len(begun) == 1000)
        await asyncio.to_thread(until, lambda: redis.client.pubsub_numsub(CHANNEL)[0][1])
        await asyncio.to_thread(until, lambda: calls[-3:] == ["look"] * 3)

        assert [each["sub"] for each in redis.client.client_list("pubsub")] == ["1"]
        assert threading.active_count() - threads < 20
        for reader in readers[10:]:
            reader.cancel()
        await asyncio.to_thread(lambda: [run.cancel() for run in waiting])
        return await asyncio.gather(*readers[:10])

    assert asyncio.run(main()) == ["run:cancelled"] * 10
    assert cluster._backend.hub.watches() == []


def test_events_come_through_the_broker_without_a_look(cluster, redis, monkeypatch, background):
    monkeypatch.setattr(hub, "LOOK_SECONDS", 3600)
    run = cluster.submit(traced_crew, start_at="1d")
    reading = background((screen := Screen()).read, run.events(follow=True))
    until(lambda: screen.events and redis.client.pubsub_numsub(CHANNEL)[0][1])

    for number in range(2):
        run.update_state(seen=number)
        until(lambda: screen.last_id == cluster._backend.row(run.id).last_event)
    run.cancel()

    assert reading.result(60).events[-1].type == "run:cancelled"
