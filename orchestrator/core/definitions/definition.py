"""The base of the immutable values that users declare, and the field types that they share."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
)
from pydantic_core import ErrorDetails

from orchestrator.core import jsontext, values
from orchestrator.core.definitions import placeholders
from orchestrator.core.errors import DefinitionError, FieldPath, Problem, refuse, unknown
from orchestrator.core.file_forms import written_as
from orchestrator.core.foreign.adapters import is_foreign_agent
from orchestrator.core.text import as_choice

T = TypeVar("T")

MAX_NAME_LENGTH = 200
DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(ms|s|m|h|d)?\s*")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, None: 1, "m": 60, "h": 3600, "d": 86400}
# As CrewAI, AutoGen and Swarm spell them, which is too far off for a "did you mean".
_FOREIGN_KEYS = {
    "llm": "model",
    "model_client": "model",
    "manager_llm": "manager_model",
    "planning_llm": "planning_model",
    "function_calling_llm": "function_calling_model",
    "system_message": "instructions",
    "system_prompt": "instructions",
    "functions": "tools",
    "participants": "agents",
    "output_pydantic": "output_type",
    "max_turns": "max_rounds",
    "depends_on": "dependencies",
}

trusted: ContextVar[bool] = ContextVar("trusted", default=False)
"""Set while a stored team loads: a check that a later release adds must not strand its run."""


class Unquoted(str):
    """A file's bare scalar. It is text unless a field takes free data, which `typed` then gives."""

    typed: Any


class Definition(BaseModel):
    """A value that checks itself when it is made, and raises `DefinitionError` if it is wrong."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    positional: ClassVar[tuple[str, ...]] = ()
    """The fields that may be given without a keyword."""
    templates: ClassVar[tuple[str, ...]] = ()
    """The text fields in which `{placeholders}` are filled."""
    tag: ClassVar[str | None] = None
    """The key under which files and storage hold it, where a field takes several classes."""
    error_code: ClassVar[str | None] = None
    stored_if_set: ClassVar[tuple[str, ...]] = ()
    """The fields that storage leaves out while they are None, so that older digests still hold."""

    def __init__(self, /, *args: Any, **fields: Any) -> None:
        given = dict(zip(self.positional, args, strict=False))
        if len(args) > len(given) or given.keys() & fields.keys():
            raise DefinitionError(
                f"{type(self).__name__} takes ({', '.join(self.positional)}) by position, "
                "each once. Give the other arguments by keyword."
            )
        # None stands for the default, as an empty key in a file does.
        given |= fields
        optional = self._optional_fields()
        given = {k: v for k, v in given.items() if v is not None or k not in optional}
        for name, choices in self._choices().items():
            if name in given and given[name] not in choices:
                given[name] = as_choice(given[name], choices)
        try:
            super().__init__(**given)
        except RecursionError:
            if not (problems := depth_problems(given)):
                raise
        except ValidationError as error:
            problems = depth_problems(given) or [
                problem for found in error.errors() for problem in self._explain(found)
            ]
            # A misspelt key also leaves the real one missing: show the cause first.
            problems.sort(key=lambda problem: not problem.message.startswith("unknown key"))
        else:
            problems = [] if trusted.get() else list(self._problems())
        refuse([replace(problem, code=problem.code or self.error_code) for problem in problems])

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})

    def template_texts(self) -> dict[str, str]:
        """The templates that hold text. One may be unset, or a function."""
        fields = ((name, getattr(self, name)) for name in self.templates)
        return {name: text for name, text in fields if text and isinstance(text, str)}

    def filled(self, inputs: Mapping[str, Any]) -> Self:
        """With its own placeholders filled."""
        texts = self.template_texts()
        filled = {name: placeholders.fill(text, inputs) for name, text in texts.items()}
        return self if filled == texts else self.model_copy(update=filled)

    def inputs_used(self) -> Iterator[tuple[str, FieldPath]]:
        """Each input that it or one of its parts needs, with the field that names it."""
        for field, text in self.template_texts().items():
            yield from ((name, (field,)) for name in placeholders.names(text))
        yield from _inputs_of_parts(self)

    def _problems(self) -> Iterator[Problem]:
        """What is wrong between fields, once each is right by itself."""
        yield from ()

    @classmethod
    @functools.cache
    def _optional_fields(cls) -> frozenset[str]:
        return frozenset(
            name for name, field in cls.model_fields.items() if not field.is_required()
        )

    @classmethod
    @functools.cache
    def _choices(cls) -> dict[str, tuple[str, ...]]:
        """The fields that hold one of a few words, with those words."""
        hints = ((name, field.annotation) for name, field in cls.model_fields.items())
        return {name: get_args(hint) for name, hint in hints if get_origin(hint) is Literal}

    @classmethod
    def _explain(cls, found: ErrorDetails) -> list[Problem]:
        path, cause = found["loc"], found.get("ctx", {}).get("error")
        if isinstance(cause, DefinitionError):
            return cause.under(*path).problems
        if cause is not None:
            message = str(cause)
        elif found["type"] == "extra_forbidden":
            message = cls._unknown_key(str(path[-1]))
            if found["input"] is None and " " in str(path[-1]):
                message += " Inside {...}, put quotes around text that holds a comma."
        elif found["type"] == "missing":
            message = "this is required. Add it."
        elif found["input"] is None:
            message = "this has no value. Give it one."
        elif is_foreign_agent(found["input"]):
            message = "give a pydantic-ai agent as Agent(name, policy=...)."
        elif found["type"] == "model_type":
            message = (
                f"expected {_forms_of(found['ctx']['class_name'])}; got {found['input']!r:.80}."
            )
        else:
            expected = found["msg"].removeprefix("Input ").replace("a valid string", "text")
            message = f"{expected[0].lower()}{expected[1:]}; got {found['input']!r:.80}."
            if found["type"] == "string_type" and isinstance(found["input"], dict):
                message += " In YAML, put quotes around text that starts with '{' or holds ': '."
        return [Problem(message, path)]

    @classmethod
    def _unknown_key(cls, key: str) -> str:
        if (ours := _FOREIGN_KEYS.get(key)) in cls.model_fields:
            return f"unknown key {key!r}. Here it is called {ours!r}."
        return unknown("key", key, cls.model_fields)


def depth_problems(fields: Mapping[str, Any], levels: int = jsontext.MAX_DEPTH) -> list[Problem]:
    """The fields that are too deep to be read, or even to be quoted in a message."""
    message = f"this is nested more than {jsontext.MAX_DEPTH} deep. Flatten it."
    return [Problem(message, (name,)) for name, part in fields.items() if _is_deeper(part, levels)]


def _is_deeper(value: Any, levels: int) -> bool:
    level = [value]
    for _ in range(levels):
        nests = (each.items() if isinstance(each, dict) else parts_of(each) for each in level)
        # By identity, or data that holds itself twice would double at each level.
        if not (level := list({id(v): v for nest in nests for _, v in nest}.values())):
            return False
    return True


def _forms_of(class_name: str) -> str:
    """How to write a definition in Python and in a file, by its first keys."""
    kind = next((k for k in Definition.__subclasses__() if k.__name__ == class_name), None)
    keys = ", ".join(f"{key}: ..." for key in (kind and kind.positional) or ["key"])
    return f"{class_name}(...), or in a file a mapping such as {{{keys}}}"


_HOLDERS = (Definition, list, tuple)


def parts_of(value: Any) -> Iterator[tuple[str | int, Any]]:
    """The parts of a definition or of a list in one, each under its name if it has one."""
    if isinstance(value, Definition):
        yield from value
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield getattr(item, "name", index) if isinstance(item, Definition) else index, item


def walk(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """The value and every part of it, each with its path, parents first."""
    pending = [(path, value)]
    while pending:
        yield (found := pending.pop())
        path, value = found
        if isinstance(value, _HOLDERS):
            pending += reversed([((*path, key), part) for key, part in parts_of(value)])


def _inputs_of_parts(value: Any) -> Iterator[tuple[str, FieldPath]]:
    for key, part in parts_of(value):
        used = part.inputs_used() if isinstance(part, Definition) else _inputs_of_parts(part)
        yield from ((name, (key, *path)) for name, path in used)


def mapped(value: Any, change: Callable[[FieldPath, Any], Any], path: FieldPath = ()) -> Any:
    """An unchecked copy in which `change` has been applied to every part, innermost first."""
    parts = [(key, mapped(child, change, (*path, key))) for key, child in parts_of(value)]
    if isinstance(value, Definition):
        value = value.model_copy(update={str(key): child for key, child in parts})
    elif isinstance(value, tuple):
        value = tuple(child for _, child in parts)
    return change(path, value)


def from_tagged(what: str, value: Any, kinds: Mapping[str, Callable[..., T]]) -> T:
    """Read a file's form of one of several kinds of value: `tag`, `{tag: x}` or `{tag: {...}}`."""
    value = {value: None} if isinstance(value, str) else value
    if not isinstance(value, dict) or len(value) != 1:
        raise DefinitionError(f"expected one {what}, such as {{{next(iter(kinds))}: ...}}.")
    [(tag, fields)] = value.items()
    if (tag := as_choice(tag, kinds)) not in kinds:
        raise DefinitionError(Problem(unknown(what, str(tag), kinds), (tag,)))
    try:
        if isinstance(fields, dict):
            return kinds[tag](**fields)
        return kinds[tag]() if fields is None else kinds[tag](fields)
    except DefinitionError as error:
        raise error.under(*value) from None
    except TypeError as error:  # from a function, which doesn't check its own arguments
        raise DefinitionError(Problem(f"{error}.", (*value,))) from None


def unknown_names(path: FieldPath, names: Iterable[str], valid: Sequence[str]) -> Iterator[Problem]:
    return (Problem(unknown("agent", name, valid), path) for name in names if name not in valid)


def repeated_names(field: str, names: Iterable[str]) -> Iterator[Problem]:
    for name, count in Counter(names).items():
        if count > 1:
            yield Problem(f"the name {name!r} is used {count} times. Make each unique.", (field,))


def checked_name(name: str) -> str:
    if not name.strip() or len(name) > MAX_NAME_LENGTH or re.search(_UNPRINTABLE, name):
        raise ValueError(
            f"{name!r:.80} can't be used. Give 1 to {MAX_NAME_LENGTH} printable characters."
        )
    return name


_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"


def seconds(duration: float | timedelta | str) -> float:
    """Read seconds, a timedelta, or text such as `90s`, `15m` or `3d`."""
    value = math.nan
    if isinstance(duration, timedelta):
        value = duration.total_seconds()
    elif isinstance(duration, str):
        if match := DURATION.fullmatch(duration):
            value = float(match[1]) * _UNIT_SECONDS[match[2]]
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        value = float(duration)
    if not 0 <= value < math.inf:
        raise ValueError(f"{duration!r} is not a duration. Give seconds, or 90s, 15m, 2h or 3d.")
    return value


@written_as(
    "duration",
    lambda: [float],
    description="Seconds, or 500ms, 90s, 15m, 2h, 3d.",
    exclusiveMinimum=0,
    pattern=f"^{DURATION.pattern}$",
)
def _positive_seconds(duration: Any) -> float:
    if not (value := seconds(duration)):
        raise ValueError("a duration of 0 leaves no time. Give a longer one.")
    return value


def _as_list(value: Any) -> Any:
    """A lone item stands for a list of one, and an empty key in a file for a list of none."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _named_list(value: Any) -> Any:
    """Files hold agents and tasks as a mapping by name."""
    if not isinstance(value, Mapping):
        return _as_list(value)
    items = []
    for name, fields in value.items():
        if not isinstance(fields, Mapping | None):
            raise DefinitionError(Problem("expected indented `key: value` lines.", (name,)))
        if fields and fields.get("name", name) != name:
            raise DefinitionError(Problem(f"its name is {name!r}. Remove this.", (name, "name")))
        items.append({**(fields or {}), "name": name})
    return items


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return value.typed if isinstance(value, Unquoted) else value


def _as_data(value: Any) -> Any:
    try:
        return values.as_data(_typed(value))
    except ValueError as error:
        raise ValueError(f"this can't be stored ({error}). Give JSON data.") from None


Name = Annotated[str, AfterValidator(checked_name)]
Count = Annotated[int, Field(ge=0, le=10**9)]
PositiveCount = Annotated[int, Field(gt=0, le=10**9)]
Duration = Annotated[float | timedelta, PlainValidator(_positive_seconds)]
"""Seconds or a timedelta, which is stored as seconds."""
AS_DATA = BeforeValidator(_as_data)
AS_LIST = BeforeValidator(_as_list)
BY_NAME = BeforeValidator(_named_list)
FROZEN = AfterValidator(tuple)
