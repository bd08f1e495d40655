"""Ending a process that a user's function has forked, before it can act as its parent."""

import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import NoReturn


@contextlib.contextmanager
def ending_forked_children() -> Iterator[None]:
    """End a child where it leaves the block, as Python would at the end of a program.

    It has a copy of its parent's claim, so its `sys.exit()` would be stored as the call's outcome,
    and it would go on to execute the run.
    """
    parent, thread = os.getpid(), threading.current_thread()

    def is_in_child() -> bool:
        # A child of another thread leaves the block too, when it collects a suspended coroutine.
        return os.getpid() != parent and threading.current_thread() is thread

    try:
        yield
    except BaseException as error:
        if is_in_child():
            _end(error)
        raise
    if is_in_child():
        _end(SystemExit())


def _end(error: BaseException) -> NoReturn:
    code = 1
    try:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            code = (error.code or 0) & 0xFF
        else:
            traceback.print_exception(error)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)
