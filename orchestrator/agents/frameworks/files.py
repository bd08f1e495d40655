"""Files between us and a pydantic-ai agent, which knows them as `BinaryContent`."""

import base64
from collections.abc import Callable
from typing import Any

from pydantic_ai.messages import BinaryContent

from orchestrator.core import files
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File


def as_theirs(result: Any) -> Any:
    """A tool's result, with `BinaryContent` for each of our files."""

    def convert(part: Any) -> Any:
        if not isinstance(part, File):
            return part
        return BinaryContent(part.data, media_type=part.media_type, identifier=part.name or None)

    return files.replaced(result, convert)


def without_bytes(payload: Any) -> Any:
    """The library's JSON form of a result, with a `File` in the place of each base64 text."""

    def convert(part: Any) -> Any:
        is_binary = type(part) is dict and part.get("kind") == "binary" and "media_type" in part
        if not (is_binary and part.get("data") and isinstance(part["data"], str)):
            return part
        return part | {"data": File(base64.urlsafe_b64decode(part["data"]), part["media_type"])}

    return files.replaced(payload, convert)


def with_bytes(stored: Any, opener: Callable[[FileRef], File]) -> Any:
    """This undoes `without_bytes`."""
    return files.unpacked(stored, lambda ref: base64.urlsafe_b64encode(opener(ref).data).decode())
