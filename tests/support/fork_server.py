"""`python -m orchestrator`, forked from a process that has done the slow imports already.

Importing takes two or three seconds, and the tests start hundreds of commands. A forked one is a
process of its own, with its own folder, variables, streams, signals and exit. What a cold start
alone can show is left to the tests that run the installed command, and to `TEST_COLD_STARTS=1`.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Not the command line itself, which looks at its streams and variables as it is imported.
PRELOADED = (
    "orchestrator.client.client",
    "orchestrator.teamfiles.loader",
    "orchestrator.models.calls",
    "orchestrator_workers.installation",
    "alembic.command",
    "celery.apps.worker",
    "fastapi",
    "genai_prices.data",
    "kombu.transport.redis",
    "openai.resources.chat",
    "psycopg",
    "pydantic_ai.models.openai",
    "pydantic_ai.providers.openai",
    "sqlalchemy.dialects.postgresql.psycopg",
    "typer",
)
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_")
_SERVERS_ENV = {
    name: value for name, value in os.environ.items() if name.startswith(_READ_AT_START)
}
_SERVERS_ENV["PYTHONPATH"] = str(ROOT)


def can_fork(env):
    """Whether a command with these variables would start as the server did."""
    read_at_start = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
    is_wanted = sys.platform == "linux" and not os.environ.get("TEST_COLD_STARTS")
    return is_wanted and read_at_start == _SERVERS_ENV


class Forked:
    """A command, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, *, stdout, stderr, env):
        self._arguments, self._code = arguments, None
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(_server(), [b"."], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        with tempfile.TemporaryFile("w+") as request:  # it may be too long for one packet
            json.dump([arguments, str(Path.cwd()), env], request)
            request.seek(0)
            socket.send_fds(self._line, [b"."], [request.fileno()])
        self.pid = int(self._line.recv(32))

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self._code

    def wait(self, timeout=None):
        if self._code is None:
            line = select.poll()
            line.register(self._line, select.POLLIN)
            if not line.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self._arguments, timeout)
            self._code = int(self._line.recv(32, socket.MSG_PEEK))  # other threads may ask too
        return self._code

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __del__(self):
        self._line.close()


@functools.cache
def _server():
    """The line to the server, which ends when that is closed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            env=_SERVERS_ENV,
            cwd="/",
        )
    atexit.register(lambda: (ours.close(), server.wait()))
    return ours


def _serve():
    """Returns only in a command's own process, with its streams in place, and gives its request."""
    gc.disable()
    for module in PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no child needs waiting for
    with socket.socket(fileno=os.dup(0)) as requests:
        while files := socket.recv_fds(requests, 1, 3)[1]:
            if os.fork() == 0:
                break
            for file in files:
                os.close(file)
        else:
            os._exit(0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line, *outputs = files
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
        os.dup2(file, number)
        os.close(file)
    with socket.socket(fileno=line) as line:
        with os.fdopen(socket.recv_fds(line, 1, 1)[1][0]) as file:
            request = json.load(file)
        if pid := os.fork():  # this process stays, to report how the command ends
            with contextlib.suppress(OSError):
                line.send(b"%d" % pid)
                line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    return request


def _run(arguments, folder, env):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:], tempfile.tempdir = arguments, None
    sys.path.insert(0, folder)
    runpy.run_module("orchestrator", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _run(*_serve())
