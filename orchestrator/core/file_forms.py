"""Hints that tell the JSON Schema of team files what our own validators accept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Tagged:
    """The forms that `from_tagged` reads: `tag`, `{tag: first argument}` and `{tag: {...}}`."""

    kinds: Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class FileForms:
    """The forms in which a file may give one kind of value."""

    name: str
    """The name of their entry among the schema's definitions."""
    types: Callable[[], Sequence[Any]]
    """Returns a type for each form. It is called late, so a form may contain itself."""
    keywords: Mapping[str, Any]
    """JSON Schema keywords that apply to every form."""


HINTS: dict[Callable[..., Any], FileForms] = {}
"""The forms that each decorated validator accepts."""


def written_as(name: str, types: Callable[[], Sequence[Any]], **keywords: Any) -> Callable[[F], F]:
    """Declare the forms that the decorated validator accepts from a team file.

    Pydantic's `json_schema_input_type` is resolved as a class is built, which is too early for
    teams that hold teams.
    """

    def declare(validator: F) -> F:
        HINTS[validator] = FileForms(name, types, keywords)
        return validator

    return declare


def in_any_case(*words: str) -> str:
    """A pattern that starts with one of the words. Those of JSON Schema take no flags."""
    spelt = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return rf"^\s*({'|'.join(spelt)})\s*"
