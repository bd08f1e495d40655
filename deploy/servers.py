"""Throwaway PostgreSQL and Redis servers on free loopback ports, for `make cluster` and tests."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg

_PATIENCE_SECONDS = 60


class ServerError(Exception):
    pass


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def find_program(name: str, package: str) -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), reverse=True)
    if (
        found := shutil.which(name)
        or shutil.which(name, path="/usr/sbin")
        or next(iter(debian), None)
    ):
        return Path(found).resolve() if name == "initdb" else Path(found)
    brew = package.removesuffix("-server")
    raise ServerError(f"{name} is missing: `apt-get install {package}` or `brew install {brew}`")


def comes_up(process: subprocess.Popen[bytes], answers: Callable[[], object]) -> bool:
    """Wait until it answers, or has ended. One that does neither is killed."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if answers():
            return True
        time.sleep(0.01)
    process.kill()
    process.wait()
    return False


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(
        self, user: str, password: str | None = None, *, detached: bool = False, fsync: bool = False
    ) -> None:
        """A `detached` server doesn't get the terminal's Ctrl-C.

        Throwaway data needs no `fsync`, but a benchmark must pay for its commits.
        """
        self._fsync = fsync
        self._programs = find_program("initdb", "postgresql").parent
        self._folder = Path(tempfile.mkdtemp(prefix="orchestrator-pg-"))
        self._login = f"{user}:{password}" if password else user
        self._as: dict[str, Any] = {"cwd": self._folder, "start_new_session": detached}
        self.port = free_port()
        try:
            self._initialize(user, password)
            self.start()
        except BaseException:
            shutil.rmtree(self._folder)
            raise

    def start(self) -> None:
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300"]
        settings += [f"fsync={'on' if self._fsync else 'off'}", "synchronous_commit=on"]
        command = [str(self._programs / "postgres"), "-D", "data", "-p", str(self.port)]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [*command, *(f"--{setting}" for setting in settings)], stderr=log, **self._as
            )
        if not comes_up(self._process, self._answers):
            raise ServerError(f"PostgreSQL didn't start:\n{(self._folder / 'log').read_text()}")

    @property
    def pid(self) -> int:
        return self._process.pid

    def stop(self) -> None:
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def remove(self) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{self._login}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement: str) -> None:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def _initialize(self, user: str, password: str | None) -> None:
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        command = [str(self._programs / "initdb"), "-D", "data", "-U", user, "-N"]
        command += ["-E", "UTF8", "--locale=C", "-A", "scram-sha-256" if password else "trust"]
        if password:
            (self._folder / "password").write_text(password)
            (self._folder / "password").chmod(0o644)  # the folder keeps others out
            command.append("--pwfile=password")
        made = subprocess.run(command, capture_output=True, text=True, **self._as)
        if made.returncode:
            raise ServerError(f"initdb failed:\n{made.stderr}")

    def _answers(self) -> bool:
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


class Redis:
    def __init__(self, password: str = "", *, detached: bool = False) -> None:
        self._program, self._detached = find_program("redis-server", "redis-server"), detached
        self._password, self.port = password, free_port()
        login = f":{password}@" if password else ""
        self.url = f"redis://{login}127.0.0.1:{self.port}/0"
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            [self._program, "-", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""],
            stdin=subprocess.PIPE,  # any user can read a process's arguments
            stdout=subprocess.DEVNULL,
            start_new_session=self._detached,
        )
        assert self.process.stdin is not None
        with self.process.stdin as settings:
            settings.write(f'requirepass "{self._password}"\n'.encode())
        if not comes_up(self.process, lambda: listens(self.port)):
            raise ServerError(f"Redis didn't start on port {self.port}.")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
