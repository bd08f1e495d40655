import subprocess
import sys

import pytest

PROGRAM = """
import os, threading
from orchestrator.core import fork_guard as module

module._PATIENCE_SECONDS = 60
guard, lock = module.fork_guard, threading.Lock()
holding, awaited = threading.Event(), threading.Event()
wait = guard._changed.wait
guard._changed.wait = lambda seconds: (awaited.set(), wait(seconds))

def work():
    with guard.at_work(), lock:
        holding.set()
        awaited.wait()

guard.arm()
threading.Thread(target=work, daemon=True).start()
holding.wait()
if os.fork() == 0:
    with guard.at_work():
        os._exit(lock.locked())
with guard.at_work():
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.slow
def test_a_child_inherits_no_lock_of_a_thread_at_work():
    assert subprocess.run([sys.executable, "-c", PROGRAM], timeout=120).returncode == 0
