"""The note that says on which line a user's function raised.

A run stores only the error's text, and a tool's error goes to the model, so without this note a bug
would have no line.
"""

import logging
import sysconfig
import traceback
from pathlib import Path

from orchestrator.cli import terminal
from orchestrator.core.errors import OrchestratorError, describe
from orchestrator.core.log_records import MaskedError

_LONGEST_ERROR = 300
_LIBRARY_FOLDERS = (
    Path(__file__).parents[1],
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
)


class _Locator(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        error = error.original if isinstance(error, MaskedError) else error
        if error is None or isinstance(error, OrchestratorError):
            return
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            file = Path(frame.filename)
            if file.is_file() and not any(map(file.is_relative_to, _LIBRARY_FOLDERS)):
                what = terminal.one_line(describe(error), _LONGEST_ERROR)
                terminal.note(f"{file}:{frame.lineno}: {frame.name} raised {what}")
                return


_LOCATOR = _Locator()


def locate_errors() -> None:
    """Print the note from now on, for the steps that this process executes."""
    logger = logging.getLogger("orchestrator.engine")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(_LOCATOR)
