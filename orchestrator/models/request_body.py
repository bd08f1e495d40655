"""Sparing OpenAI's SDK its walk through each request's history and tools.

The SDK checks every value of a request against its types, to rename and format a few fields that
a conversation never has. In a long one that is most of a call's cost. It sends `extra_body` as it
is, so the bulk goes there, and the same bytes reach the wire.
"""

from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import openai

_BULKY = ("messages", "input", "tools")
_SDK_FOLDER = str(Path(openai.__file__).parent)


def send_bulk_as_it_is(client: openai.AsyncOpenAI, *, in_chat_completions: bool) -> None:
    """Only for a client that is ours alone, since it must always be given plain JSON data."""
    resource: Any = client.chat.completions if in_chat_completions else client.responses
    resource.create = partial(_create, resource, client)


async def _create(resource: Any, client: openai.AsyncOpenAI, **fields: Any) -> Any:
    create = type(resource).create
    # A tracer that has wrapped the SDK would see an empty prompt.
    if _is_the_sdks_own(create) and _is_the_sdks_own(type(client).request):
        bulk = {name: fields[name] for name in _BULKY if isinstance(fields.get(name), list)}
        fields |= {name: [] for name in bulk}  # which keeps the order of the keys
        fields["extra_body"] = bulk | dict(fields.get("extra_body") or {})
    return await create(resource, **fields)


def _is_the_sdks_own(method: Any) -> bool:
    return type(method) is FunctionType and method.__code__.co_filename.startswith(_SDK_FOLDER)
