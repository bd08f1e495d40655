"""How soon the console's pages answer, with 100,000 runs stored and one of 10,000 messages.

    python benchmarks/console.py

It uses a new SQLite file, or ORCHESTRATOR_DATABASE_URL, which must name an empty database. The
rows are copies of those of two real runs, since making them all would take hours.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import islice
from typing import Any

import httpx
import sqlalchemy as sa

from orchestrator import Agent, Client, Crew, GroupChat, Message, Reply, Task
from orchestrator.store import tables
from orchestrator.store.connections import parse_url

RUNS, MESSAGES, ROUNDS = 100_000, 10_000, 20
TEXT = "A **finding**, with `code` and a [link](https://example.com).\n\n- one\n- two\n\n" * 6
WHOLE_RESULT = "/api/runs/long"
PAGES = (
    *("/", "/?status=failed", "/?team=brief&after=run-50000", "/?label=shard=7"),
    *("/?label=source=cron", "/runs/long", "/runs/long?upto=20000", "/runs/run-7"),
    *("/inbox", "/workers", "/new", "/api/runs", WHOLE_RESULT),
)


def speak(messages: list[Message]) -> Reply:
    return Reply(TEXT, input_tokens=900, output_tokens=120)


def write() -> Reply:
    return Reply("Done", input_tokens=900, output_tokens=120)


def rows(db: sa.Connection, table: sa.Table, run_id: str) -> list[dict[str, Any]]:
    query = sa.select(table).where(table.c["id" if table is tables.runs else "run_id"] == run_id)
    return [dict(row) for row in db.execute(query.order_by(*table.primary_key)).mappings()]


def insert(db: sa.Connection, table: sa.Table, new: Iterable[dict[str, Any]]) -> None:
    rest = iter(new)
    while some := list(islice(rest, 10_000)):
        db.execute(sa.insert(table), some)


def copy_runs(db: sa.Connection) -> None:
    [run], ids = rows(db, tables.runs, "short"), [f"run-{n}" for n in range(RUNS)]
    made = ({"id": i, "nonce": i, "created_at": run["created_at"] - n} for n, i in enumerate(ids))
    insert(db, tables.runs, (run | changes for changes in made))
    for table in (tables.events, tables.steps, tables.calls):
        columns = [tables.runs.c.id if c.name == "run_id" else c for c in table.c]
        pairs = table.join(tables.runs, tables.runs.c.id.like("run-%"))
        copies = sa.select(*columns).select_from(pairs).where(table.c.run_id == "short")
        db.execute(sa.insert(table).from_select(list(table.c), copies))
    labels = (
        {"run_id": run_id, "key": key, "value": value}
        for n, run_id in enumerate(ids)
        for key, value in (("source", "cron"), ("shard", str(n % 100)))
    )
    insert(db, tables.labels, labels)


def lengthen(db: sa.Connection) -> None:
    """Repeat the chat's first round, with its step and its usage, before its ending."""
    log = rows(db, tables.events, "long")
    types = [event["type"] for event in log]
    first, last = types.index("round:started"), types.index("round:ended") + 1
    size, again = last - first, range(1, MESSAGES)

    def in_round(event: dict[str, Any], n: int) -> dict[str, Any]:
        data = json.loads(event["data"])
        if "round" in data:
            data["round"] = n + 1
        if "message" in data:  # each differs, since rendered texts are cached
            data["message"]["content"] += str(n)
        return event | {"data": json.dumps(data)}

    middle = [in_round(event, n) for n in again for event in log[first:last]]
    whole = [*log[:last], *middle, *log[last:]]
    db.execute(sa.delete(tables.events).where(tables.events.c.run_id == "long"))
    insert(db, tables.events, (event | {"number": n} for n, event in enumerate(whole, 1)))
    [step], [call] = rows(db, tables.steps, "long"), rows(db, tables.calls, "long")
    places = ("position", "made_at", "ended_at")
    moved = ({"number": n + 1} | {key: step[key] + n * size for key in places} for n in again)
    insert(db, tables.steps, (step | changes for changes in moved))
    insert(db, tables.calls, (call | {"step": n + 1} for n in again))
    totals = {"last_event": len(whole), "last_read": len(whole), "last_step": MESSAGES}
    db.execute(sa.update(tables.runs).where(tables.runs.c.id == "long").values(totals))


def fill(url: str) -> None:
    with Client(database_url=url, broker_url="") as client:
        if client.list():
            sys.exit("That database has runs. Give an empty one.")
        crew = Crew("brief", agents=[Agent("ann", policy=write)], tasks=[Task("write", "Write")])
        client.run(crew, run_id="short")
        chat = GroupChat("talk", agents=[Agent("ann", policy=speak)], max_rounds=1)
        client.run(chat, "Go", run_id="long")
        asking = GroupChat("ask", agents=[Agent("kim", kind="human")])
        for _ in range(50):
            client.run(asking, "Well?")
    engine = sa.create_engine(parse_url(url))
    with engine.begin() as db:
        copy_runs(db)
        lengthen(db)
        if engine.name == "postgresql":  # as autovacuum would have, by now
            db.execute(sa.text("ANALYZE"))
    engine.dispose()


def measure(url: str) -> None:
    command = [sys.executable, "-m", "orchestrator", "serve", "--port", "0"]
    env = os.environ | {"ORCHESTRATOR_DATABASE_URL": url, "ORCHESTRATOR_API_TOKEN": "benchmark"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().split()[-1]
            headers = {"Authorization": "Bearer benchmark"}
            http = httpx.Client(base_url=address, headers=headers, timeout=60, trust_env=False)
            http.get("/api/health")
            print(f"{'ms':32}{'first':>8}{'median':>8}{'worst':>8}")
            for page in PAGES:
                rounds = 2 if page == WHOLE_RESULT else ROUNDS
                first, *rest = (timed(http, page) for _ in range(rounds + 1))
                print(f"{page:32}{first:8.0f}{statistics.median(rest):8.0f}{max(rest):8.0f}")
        finally:
            server.terminate()


def timed(http: httpx.Client, page: str) -> float:
    began = time.perf_counter()
    http.get(page).raise_for_status()
    return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        database = os.environ.get("ORCHESTRATOR_DATABASE_URL") or f"sqlite:///{folder}/runs.db"
        fill(database)
        measure(database)
