"""The one way that data becomes stored text."""

import hashlib
import json
import re
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 100


def encode(value: Any) -> str:
    """ASCII-escaped JSON: PostgreSQL's text and jsonb both reject NUL and lone surrogates.

    NaN and infinity are written as Python writes them, which only `decode` need read.
    """
    return json.dumps(value, separators=(",", ":"), default=to_jsonable_python)


def portable(value: Any, **layout: Any) -> str:
    """JSON for other programs and for models, in which NaN and infinity are null."""
    try:
        return json.dumps(value, allow_nan=False, default=to_jsonable_python, **layout)
    except ValueError:
        return json.dumps(json.loads(encode(value), parse_constant=lambda _: None), **layout)


def decode(text: str) -> Any:
    return json.loads(text)


def decode_typed(text: str, *, unique_keys: bool = False) -> Any:
    """Read JSON that a person typed. A ValueError is a JSONDecodeError if it isn't JSON at all."""

    def not_json(word: str) -> NoReturn:  # Python's reader would take NaN and Infinity
        raise json.JSONDecodeError(f"{word} is no JSON value", text, text.find(word))

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise KeyError(key)
            found[key] = value
        return found

    try:
        hook = unique if unique_keys else None
        return json.loads(text, parse_constant=not_json, object_pairs_hook=hook)
    except KeyError as error:
        raise ValueError(f"the key {error.args[0]!r:.60} is there twice") from None
    except json.JSONDecodeError:
        raise
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    except ValueError:
        raise ValueError("a number in it has too many digits") from None


def plain(value: Any) -> Any:
    """A copy through JSON, for our own data. Users' values go through `core.values`."""
    try:
        text = encode(value)
        data = decode(text)
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    level = [data] if text.count("[") + text.count("{") > MAX_DEPTH else []
    for _ in range(MAX_DEPTH):
        nests = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [item for nest in nests for item in nest]):
            return data
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def size_problem(text: str) -> str | None:
    """Why this encoded value is too large to store, if it is."""
    if len(text) <= MAX_BYTES:
        return None
    return (
        f"{len(text) / 2**20:.0f} MB is over the limit of {MAX_BYTES // 2**20} MB for one value. "
        "Keep large data in a file or a store, and pass its name."
    )


def digest(value: Any) -> str:
    """A fingerprint of JSON data that ignores the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def as_text(value: Any) -> str:
    """Text as it is, and any other data as readable JSON."""
    return value if isinstance(value, str) else portable(value, ensure_ascii=False)


def without_fence(text: str) -> str:
    """Models wrap JSON in a Markdown code block, with or without words around it."""
    fenced = re.search(r"^```[a-zA-Z]*[ \t]*\n(.*)\n[ \t]*```", text, re.S | re.M)
    return fenced[1] if fenced else text
