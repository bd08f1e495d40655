"""The floor for a turn on workers: a Celery hop with our settings, two commits, and no engine.

client        starts runs
worker SLOTS  executes them
"""

import os
import sys
import threading
import uuid
from typing import Any

import psycopg
import redis
from celery import signals

from benchmarks.contestants import protocol, turns
from orchestrator.engine.transport.broker import QUEUE, celery_app

_TABLES = """
CREATE TABLE runs (id text PRIMARY KEY, claimed integer NOT NULL);
CREATE TABLE turns (run text, number integer, reply text, PRIMARY KEY (run, number))
"""
_CLAIM = (
    "INSERT INTO runs VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET claimed = excluded.claimed"
)
_FINISHED = "finished"

app = celery_app(os.environ[protocol.BROKER_VARIABLE])
_redis: Any = redis.Redis.from_url(os.environ[protocol.BROKER_VARIABLE], socket_timeout=None)
_of_this_thread = threading.local()


def _database() -> Any:
    if not hasattr(_of_this_thread, "connection"):
        url = os.environ[protocol.DATABASE_VARIABLE]
        _of_this_thread.connection = psycopg.connect(url, autocommit=True)
    return _of_this_thread.connection


def _send(run: str, turn: int, length: int, wait: float) -> None:
    app.send_task("hop", [run, turn, length, wait], queue=QUEUE, retry=False, ignore_result=True)


@app.task(name="hop")
def hop(run: str, turn: int, length: int, wait: float) -> None:
    _database().execute(_CLAIM, (run, turn))
    reply = turns.take_turn(turn, wait)
    _database().execute("INSERT INTO turns VALUES (%s, %s, %s)", (run, turn, reply))
    if turn + 1 < length:
        _send(run, turn + 1, length, wait)
    else:
        _redis.rpush(_FINISHED, run)


def play(runs: int, length: int, wait: float) -> list[int]:
    ids = [uuid.uuid4().hex for _ in range(runs)]
    for run in ids:
        _send(run, 0, length, wait)
    for _ in ids:
        _redis.blpop([_FINISHED])
    counting = "SELECT count(*) FROM turns WHERE run = ANY(%s) GROUP BY run"
    return [count for (count,) in _database().execute(counting, (ids,))]


def work(slots: int) -> None:
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_ready.connect(
        lambda **_: print("the worker", protocol.WORKER_READY, flush=True), weak=False
    )
    app.Worker(
        queues=[QUEUE],
        concurrency=slots,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


if __name__ == "__main__":
    if sys.argv[1] == "worker":
        work(int(sys.argv[2]))
    else:
        _database().execute(_TABLES)
        protocol.serve(play)
