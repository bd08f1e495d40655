"""The real command line, in real processes."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support import fork_server
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
CODE = "tests.support"
ORCHESTRATOR = (sys.executable, "-m", "orchestrator")


def popen(command, *, cold=False, **options):
    """Start a command. A Python one is forked with its imports done, unless it must be `cold`."""
    command = list(map(str, command))
    if not cold and command[0] == sys.executable and fork_server.can_fork(options["env"]):
        return fork_server.Forked(command[1:], **options)
    return subprocess.Popen(command, **options)


def put_orchestrator_on_path(monkeypatch):
    """For shell scripts. They find this environment's other programs too."""
    folders = (fork_server.programs(), Path(sys.executable).parent, os.environ["PATH"])
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))


class Process:
    def __init__(self, command, logs, env, cold):
        self._files = [logs.with_suffix(".out"), logs.with_suffix(".err")]
        with (
            Path(os.devnull).open("rb") as nothing,
            self._files[0].open("wb") as out,
            self._files[1].open("wb") as err,
        ):
            env = os.environ | (env or {})
            self._popen = popen(command, cold=cold, stdin=nothing, stdout=out, stderr=err, env=env)
        self.pid = self._popen.pid
        self.signal = self._popen.send_signal

    @property
    def stdout(self):
        return self._files[0].read_text()

    @property
    def stderr(self):
        return self._files[1].read_text()

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def code(self):
        return self._popen.poll()

    def finish(self, expected=0, timeout=60):
        assert self._popen.wait(timeout) == expected, self.stderr
        assert expected == 0 or "Traceback" not in self.stderr or "is ready" in self.stderr
        return self

    def until_it_says(self, text):
        def said():
            ended = self.code is not None
            assert text in self.stderr or not ended, self.stderr
            return text in self.stderr

        until(said, f"a process to say {text!r}")
        return self

    def kill(self):
        self._popen.kill()
        self._popen.wait()


class Shell:
    """Starts processes, and ends those that a test leaves running."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._logs = (folder / f"process-{number}" for number in itertools.count())
        self._started = []

    def spawn(self, *command, env=None, cold=False):
        self._started.append(Process(command, next(self._logs), env, cold))
        return self._started[-1]

    def start(self, *arguments, env=None):
        return self.spawn(*ORCHESTRATOR, *arguments, env=env)

    def run(self, *arguments, code=0, env=None):
        return self.start(*arguments, env=env).finish(code)

    def workers(self, count, *arguments, env=None):
        started = [self.start("worker", *arguments, env=env) for _ in range(count)]
        return [worker.until_it_says("is ready") for worker in started]

    def close(self):
        for process in self._started:
            process.kill()
            print(f"--- process {process.pid}\n{process.stderr[-4000:]}")
