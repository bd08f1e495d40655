"""Masking secrets in our log records as they are made, before any handler can see them."""

import logging
import traceback
from typing import Any

from orchestrator.core.secrets import redacted

# The MCP client and its HTTP library log the URLs that we give them.
_MASKED = {"orchestrator", "orchestrator_workers", "mcp", "httpx2"}


class MaskedError(Exception):
    """Stands in a record for an exception whose traceback holds a secret. Its text is that
    traceback, masked, since some handlers format the exception for themselves."""

    def __init__(self, text: str, original: BaseException) -> None:
        super().__init__(text)
        self.original = original


def mask_our_records() -> None:
    """A filter would not do: a logger's filters don't see the records of its children."""
    make_record = logging.getLogRecordFactory()

    def make_masked_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if str(record.name).partition(".")[0] in _MASKED:
            _mask_message(record)
            if record.exc_info and (error := record.exc_info[1]) is not None:
                _mask_traceback(record, error)
        return record

    logging.setLogRecordFactory(make_masked_record)


def _mask_message(record: logging.LogRecord) -> None:
    try:
        message = record.getMessage()
    except Exception:  # an argument's `__str__` is broken
        message = f"{record.msg} (its arguments can't be shown)"
        record.msg, record.args = message, ()
    if (masked := redacted(message)) != message:
        record.msg, record.args = masked, ()


def _mask_traceback(record: logging.LogRecord, error: BaseException) -> None:
    try:
        text = "".join(traceback.format_exception(error)).rstrip()
        if redacted(text) == text:
            return
    except Exception:  # its `__getattr__` is broken, which would break the handler too
        text = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
    record.exc_text = redacted(text)
    record.exc_info = MaskedError, MaskedError(record.exc_text, error), None
