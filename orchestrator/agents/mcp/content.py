"""What goes to and comes from an MCP tool: checking its arguments, and reading its result."""

import base64
import contextlib
import functools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import jsonschema
import referencing
import regex
from mcp import types
from referencing.exceptions import Unresolvable

from orchestrator.core import jsontext
from orchestrator.core.errors import UsageError
from orchestrator.core.file_refs import PDF, PICTURES
from orchestrator.core.files import File

_PATTERN_SECONDS = 1.0


def argument_problems(schema: dict[str, Any], given: Any) -> str:
    """What is wrong with the arguments. What we can't check is left for the server to judge."""
    if not isinstance(given, Mapping):
        return "they must be a JSON object"
    kind = _with_unicode_patterns(jsonschema.validators.validator_for(schema))
    problems = []
    with contextlib.suppress(re.error, regex.error, TimeoutError, Unresolvable):
        # An empty registry, so that a schema's references are never fetched from the network.
        for error in kind(schema, registry=referencing.Registry()).iter_errors(given):
            problems.append(error.message)
    return "; ".join(problems)


@functools.cache
def _with_unicode_patterns(kind: Any) -> Any:
    r"""Schemas use JavaScript's patterns, such as `\p{L}`, which `regex` reads and `re` doesn't."""

    def check(_: Any, pattern: str, value: Any, __: Any) -> Iterator[jsonschema.ValidationError]:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
            yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")

    return jsonschema.validators.extend(kind, {"pattern": check})  # type: ignore[no-untyped-call]


def value_of(result: types.CallToolResult) -> Any:
    """All of a result's parts as one text; or its structured content, if it has nothing else.

    With files it is a list of that text and the files, or the one file if that is all.
    """
    parts, data = [_read(part) for part in result.content], result.structured_content
    if not parts:
        return data
    texts = [part for part in parts if isinstance(part, str)]
    files = [] if result.is_error else [part for part in parts if isinstance(part, File)]
    texts += [part.ref.label for part in parts if isinstance(part, File) and result.is_error]
    if data is not None and not _is_in_texts(data, texts) and not _repeats_files(data, result):
        texts.append(json.dumps(data, ensure_ascii=False))
    found = ["\n".join(texts), *files] if texts else files
    return found[0] if len(found) == 1 else found


def _repeats_files(data: Any, result: types.CallToolResult) -> bool:
    """Whether the data is only the parts again, as a server gives for a tool that is typed so."""
    parts = [part.model_dump(mode="json", by_alias=True) for part in result.content]
    inner = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    again = inner if isinstance(inner, list) else [inner]
    return len(again) == len(parts) and all(
        isinstance(one, dict) and "type" in one and one.items() <= other.items()
        for one, other in zip(again, parts, strict=True)
    )


def _is_in_texts(data: Any, texts: list[str]) -> bool:
    """Whether the texts already hold the data. Servers may wrap it, or send a text an item."""
    forms = [data]
    if isinstance(data, dict) and data.keys() in ({"result"}, {"content"}):
        forms += data.values()
    return any(
        any(_encodes(text, form) for text in texts)
        or (isinstance(form, list) and len(form) == len(texts) and all(map(_encodes, texts, form)))
        for form in forms
    )


def _encodes(text: str, data: Any) -> bool:
    try:
        return bool(text == data or jsontext.decode(text) == data)
    except (ValueError, RecursionError):
        return False


def _read(part: types.ContentBlock) -> str | File:
    if isinstance(part, types.TextContent):
        return part.text
    if isinstance(part, types.ResourceLink):
        about = (part.title or part.name, part.mime_type, part.description)
        return f"[link to {part.uri}: {'; '.join(filter(None, about))}]"
    if not isinstance(part, types.EmbeddedResource):
        return _binary(part.type, part.mime_type, part.data)
    resource = part.resource
    if isinstance(resource, types.TextResourceContents):
        return f"[resource {resource.uri}]\n{resource.text}"
    if re.match(r"text/|.*[/+](json|xml|yaml)\b", resource.mime_type or ""):
        with contextlib.suppress(ValueError):
            return f"[resource {resource.uri}]\n{base64.b64decode(resource.blob).decode()}"
    return _binary(f"resource {resource.uri}", resource.mime_type, resource.blob)


def _binary(what: str, media_type: str | None, encoded: str) -> str | File:
    """A file if models take its kind, and else a note. The call was made, so nothing is raised."""
    why = ""
    if media_type in (*PICTURES, "image/jpg", PDF):
        try:
            return File(base64.b64decode(encoded), media_type)
        except (UsageError, ValueError) as error:
            why = f": {error}"
    size = len(encoded.rstrip("=")) * 3 // 4
    return f"[{what}: {size:,} bytes of {media_type or 'binary data'}, which can't be shown{why}]"
