"""The rows of a JSON Lines file. Each line is an object of inputs, or the text of a task."""

import io
import json
from collections.abc import Iterator
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.definitions.inputs import Entered
from orchestrator.teamfiles.documents import refusal
from orchestrator.teamfiles.rows.columns import Columns

_CURE = 'Write each row on one line, as an object such as {"topic": "bees"} or a task in quotes.'


def json_rows(text: str, columns: Columns) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Yield each row's line, and its inputs or its task."""
    if text.lstrip().startswith("["):
        raise refusal(f"begins as a JSON list. {_CURE} `jq -c '.[]' FILE` converts a list.")
    for line, written in enumerate(io.StringIO(text), 1):
        # Files that were joined end to end may each begin with a BOM.
        if written := written.lstrip("\ufeff").strip():
            yield line, _row(written, line, columns)


def _row(written: str, line: int, columns: Columns) -> dict[str, Any] | str:
    try:
        row = jsontext.decode_typed(written, unique_keys=True)
    except json.JSONDecodeError as error:
        raise refusal(f"broken JSON at column {error.colno}: {error.msg}. {_CURE}", line) from None
    except ValueError as error:
        raise refusal(f"this line can't be read: {error}. Mend or remove it.", line) from None
    if isinstance(row, str):
        return row
    if not isinstance(row, dict):
        raise refusal(f"{written:.60} is neither an object nor text. {_CURE}", line)
    given = (Entered(value) if isinstance(value, str) else value for value in row.values())
    return dict(zip(columns.keys(row, line), given, strict=True))
