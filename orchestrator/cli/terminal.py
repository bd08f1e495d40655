"""Output to the terminal. Users' and models' text stays text: no markup, no escape sequences."""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from orchestrator.core.text import safe


def one_line(text: str, width: int) -> str:
    line = safe(" ".join(text[: width * 8].split()))
    return line if len(line) <= width and len(text) <= width * 8 else f"{line[: width - 3]}..."


def put(text: str) -> None:
    """Print a result on standard output."""
    print(safe(text), flush=True)


def put_json(data: Any, *, indent: int | None = 2) -> None:
    def default(value: Any) -> Any:
        return value.isoformat() if isinstance(value, datetime) else value.model_dump()

    print(json.dumps(data, indent=indent, default=default), flush=True)


def note(text: str) -> None:
    """Print progress or a warning on standard error."""
    print(safe(text), file=sys.stderr, flush=True)


@contextlib.contextmanager
def results_only() -> Iterator[None]:
    """Send what users' code and its subprocesses print to standard error, apart from results."""
    sys.stdout.flush()
    real = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(real, 1)
        os.close(real)


class LogHandler(logging.Handler):
    """This looks standard error up for each line, so that the line lands above a live display."""

    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))
