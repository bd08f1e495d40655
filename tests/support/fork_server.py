"""Python commands, forked from a process that has done the slow imports already.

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
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import forked_command

ROOT = Path(__file__).parents[2]
# Not the command line itself, which looks at its streams and variables as it is imported.
PRELOADED = (
    "orchestrator.client.client",
    "orchestrator.console",
    "orchestrator.teamfiles.loader",
    "orchestrator.models.calls",
    "orchestrator_workers.installation",
    "alembic.command",
    "alembic.config",
    "anyio._backends._asyncio",
    "celery.apps.worker",
    "celery.app.control",
    "celery.worker.consumer",
    "genai_prices.data",
    "jsonschema",
    "kombu.transport.redis",
    "openai.resources.chat",
    "openai.resources.responses",
    "psycopg",
    "pydantic_ai.models.openai",
    "pydantic_ai.providers.openai",
    "sqlalchemy.dialects.postgresql.psycopg",
    "typer",
    "uvicorn",
)
# The options for completion look among the process's ancestors to see which shell is in use.
_PROGRAM = """#!/bin/sh
case "$1" in --*-completion) exec {installed} "$@" ;; esac
exec {forked} "$@"
"""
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

    def __init__(self, arguments, *, stdin, stdout, stderr, env):
        """`arguments` are Python's: `-m MODULE`, `-c CODE` or a script, and then its own."""
        self._arguments, self._code = arguments, None
        streams = [each if type(each) is int else each.fileno() for each in (stdin, stdout, stderr)]
        self._line = forked_command.start(str(_folder() / "socket"), arguments, streams, env)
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


def programs():
    """Return a folder for the PATH, whose `orchestrator` is forked if this test's commands are."""
    return _folder() if can_fork(os.environ) else Path(sys.executable).parent


@functools.cache
def _folder():
    """Start the server, and return the private folder with its socket and its `orchestrator`."""
    folder = tempfile.TemporaryDirectory(prefix="orchestrator-forks-")
    address, program = f"{folder.name}/socket", Path(folder.name, "orchestrator")
    command = shlex.join([sys.executable, "-ISB", forked_command.__file__, address])
    installed = shlex.quote(str(Path(sys.executable).with_name("orchestrator")))
    program.write_text(_PROGRAM.format(forked=command, installed=installed))
    program.chmod(0o700)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(listener.fileno())],
            stdin=subprocess.PIPE,  # it ends when this is closed
            stdout=subprocess.PIPE,  # so that `sys.stdout` never tries to seek
            pass_fds=[listener.fileno()],
            env=_SERVERS_ENV,
            cwd="/",
        )
    atexit.register(lambda: (server.stdin.close(), server.wait(), folder.cleanup()))
    return Path(folder.name)


def _preload():
    gc.disable()
    for module in PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


def _accept(listener):
    """Return only in a new process, with the line to whoever asked for it."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no child needs waiting for
    with listener:
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            line, _ = listener.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return line
            line.close()
    os._exit(0)


def _become_command(line):
    """Return only in the command's own process, with its streams in place, and give its request."""
    with line:
        request, *streams = socket.recv_fds(line, 1, 4)[1]
        if pid := os.fork():  # this process stays, to report how the command ends
            for file in streams:
                os.close(file)
            with contextlib.suppress(OSError):
                line.send(b"%d" % pid)
                line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    for number, file in enumerate(streams):
        os.dup2(file, number)
        os.close(file)
    sys.stdout.reconfigure(line_buffering=sys.stdout.isatty())
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    with os.fdopen(request) as file:
        return json.load(file)


def _run(arguments, folder, env):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    match arguments:
        case ["-m", module, *rest]:
            sys.argv[1:] = rest
            sys.path.insert(0, folder)
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", code, *rest]:
            sys.argv[:] = ["-c", *rest]
            sys.path.insert(0, "")
            exec(code, {"__name__": "__main__"})
        case [script, *_]:
            sys.argv[:] = arguments
            sys.path.insert(0, str(Path(script).resolve().parent))
            runpy.run_path(str(Path(script).absolute()), run_name="__main__")


def _exit_at_once(codes):
    """Skip taking the modules apart, which would copy all the memory that the server shares."""
    if codes and isinstance(codes[0], int):
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(codes[0])


def _main():
    codes = []
    atexit.register(_exit_at_once, codes)  # the first to be registered is the last to run
    _preload()
    request = _become_command(_accept(socket.socket(fileno=int(sys.argv[1]))))
    try:
        _run(*request)
    except SystemExit as ending:
        codes.append(ending.code or 0)
        raise
    codes.append(0)


if __name__ == "__main__":
    _main()
