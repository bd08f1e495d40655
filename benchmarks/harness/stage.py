"""The servers that contestants use. Each gets a database and a broker to itself."""

import contextlib
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import psycopg

from benchmarks.harness.completions import LISTENING
from benchmarks.harness.environments import Environments
from benchmarks.harness.processes import Child, family_cpu_seconds
from deploy.servers import Postgres, Redis, free_port

_TEMPORAL_FLAGS = (
    "--headless",
    "--ip=127.0.0.1",
    "--db-filename=temporal.db",
    "--sqlite-pragma=journal_mode=WAL",
    "--dynamic-config-value=frontend.enableServerVersionCheck=false",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
)


class ServerTotals(NamedTuple):
    cpu_seconds: float
    wal_bytes: int
    commits: int
    """Of transactions that wrote."""


@dataclass(frozen=True)
class Stage:
    postgres: Postgres
    environments: Environments
    folder: Path

    @contextlib.contextmanager
    def database(self) -> Iterator[str]:
        name = f"bench_{uuid.uuid4().hex}"
        self.postgres.execute(f"CREATE DATABASE {name}")
        try:
            yield self.postgres.url(name)
        finally:
            self.postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")

    @contextlib.contextmanager
    def redis(self) -> Iterator[str]:
        server = Redis(detached=True)
        try:
            yield server.url
        finally:
            server.stop()

    @contextlib.contextmanager
    def temporal(self, folder: Path) -> Iterator[str]:
        port = free_port()
        command = [self.environments.temporal_cli, "server", "start-dev", f"--port={port}"]
        with Child([*command, *_TEMPORAL_FLAGS], folder / "server.log") as server:
            server.wait_until_it_logs(f":{port}")
            yield f"127.0.0.1:{port}"

    @contextlib.contextmanager
    def model(self, server: ModuleType, folder: Path) -> Iterator[str]:
        port = free_port()
        command = [sys.executable, "-m", server.__name__, str(port)]
        with Child(command, folder / "model.log") as child:
            child.wait_until_it_logs(LISTENING)
            yield f"http://127.0.0.1:{port}/v1"

    def server_totals(self) -> ServerTotals:
        [(wal_bytes, next_transaction)] = query(
            self.postgres.url(),
            "SELECT pg_current_wal_insert_lsn() - '0/0', pg_snapshot_xmax(pg_current_snapshot())",
        )
        cpu_seconds = family_cpu_seconds(self.postgres.pid)
        return ServerTotals(cpu_seconds, int(wal_bytes), int(next_transaction))


def query(url: str, statement: str) -> list[tuple[Any, ...]]:
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []
