"""A worker's log format. A line that is logged inside a step, even by a user, names the step."""

import json
import logging
from datetime import UTC, datetime

from orchestrator.core.secrets import redacted
from orchestrator.engine.step.telemetry import current_step


class StepFormatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message, step = redacted(super().format(record)), current_step.get() or {}
        if self._as_json:
            about = {"time": time, "level": record.levelname, "logger": record.name}
            return json.dumps({**about, **step, "message": message})
        where = "".join(f" {key}={value}" for key, value in step.items())
        # Indented, so that no line of a message can pass for a record.
        return f"{time} {record.levelname}{where} " + message.replace("\n", "\n  ")
