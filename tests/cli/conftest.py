import os
import pty
import select

import pytest

from tests.support.processes import ORCHESTRATOR, popen
from tests.support.waiting import until


class Terminal:
    def __init__(self, *arguments):
        self._ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        env = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
        self.process = popen([*ORCHESTRATOR, *arguments], env=env, **streams)
        self._theirs, self._unread = theirs, ""

    def sees(self, text):
        def read():
            if select.select([self._ours], [], [], 0)[0]:
                self._unread += os.read(self._ours, 65536).decode(errors="replace")
            return text in self._unread

        until(read, f"{text!r} at the terminal")
        self._unread = self._unread.partition(text)[2]
        return self

    def types(self, text):
        os.write(self._ours, text.encode())
        return self

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)


@pytest.fixture
def terminal():
    opened = []
    yield lambda *arguments: opened.append(Terminal(*arguments)) or opened[-1]
    for each in opened:
        each.close()
