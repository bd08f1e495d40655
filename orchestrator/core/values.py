"""Users' values on their way through storage. Each comes back as it was, or is refused by name.

Without an annotation only JSON data passes, and a tuple comes back as a list. With one, pydantic
restores the value, and the round trip is checked.
"""

import contextlib
import dataclasses
import enum
import functools
import json
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import date, time
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from orchestrator.core import hints, jsontext

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

TOO_DEEP = f"it is nested more than {jsontext.MAX_DEPTH} deep"

_SCALARS = frozenset({str, int, float, bool, type(None)})
_SECRETS = (Secret, SecretStr, SecretBytes)
_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_CONFIG = ConfigDict(
    ser_json_bytes="base64",
    val_json_bytes="base64",
    ser_json_inf_nan="constants",
    arbitrary_types_allowed=True,
)


def as_data(value: Any) -> Any:
    """A copy of JSON data. Raises ValueError, which says where, if any part is something else."""
    if problem := data_problem(value):
        raise ValueError(problem)
    return jsontext.plain(value)


def data_problem(value: Any, depth: int = 0) -> str | None:
    """Why `value`, which lies `depth` levels deep, is not JSON data, if it isn't."""
    pending: list[tuple[tuple[Any, ...], Any]] = [((), value)]
    while pending:
        path, part = pending.pop()
        kind = _kind_of(part)
        if depth + len(path) > jsontext.MAX_DEPTH:
            return TOO_DEEP
        if kind is dict:
            for key in (key for key in part if _kind_of(key) is not str):
                return f"{_place(path)} has the key {key!r:.40}, which is not text"
        elif kind not in (list, tuple) and kind not in _SCALARS:
            return f"{_place(path)} is of the type {kind.__name__}"
        if kind not in _SCALARS:
            inside = part.items() if kind is dict else enumerate(part)
            pending += [((*path, key), item) for key, item in inside if type(item) not in _SCALARS]
    return None


def _kind_of(value: Any) -> type:
    """The value's type. Our own subclasses of str and dict count as plain, as they add no data."""
    kind = type(value)
    is_ours = kind.__module__.startswith("orchestrator.") and isinstance(value, str | dict)
    return (str if isinstance(value, str) else dict) if is_ours else kind


def _place(path: tuple[Any, ...]) -> str:
    return f"its part {''.join(f'[{key!r:.40}]' for key in path)}" if path else "it"


def shown(value: Any, *, describe: Callable[[Any], Any] | None = None) -> Any:
    """A JSON form, for a model, a person or a comparison. Nothing is restored from it.

    `describe` gives the text for an object that has no such form, which is otherwise a ValueError.
    """

    def form(part: Any) -> Any:
        if isinstance(part, set | frozenset):
            return in_order(map(form, part))
        if isinstance(part, Iterator):  # writing it would use it up
            return odd(part)
        if isinstance(part, list | tuple):
            return [*map(form, part)]
        if isinstance(part, dict):
            keys = [*map(_key_text, part)]
            keys = keys if len(set(keys)) == len(keys) else [*map(repr, part)]  # as for 1 and "1"
            return dict(zip(keys, map(form, part.values()), strict=True))
        if type(part) in _SCALARS:
            return part
        with contextlib.suppress(ValueError):
            data = to_jsonable_python(part, fallback=describe)
            if isinstance(part, BaseModel) or dataclasses.is_dataclass(part):
                fields = _ANY.dump_python(part, by_alias=True, warnings=False)
                return _with_sets_in_order(data, fields)
            return data
        return odd(part)

    def odd(part: Any) -> Any:
        if describe is None:
            raise ValueError(f"the type {type(part).__name__} has no JSON form")
        return describe(part)

    try:
        return jsontext.plain(value if data_problem(value) is None else form(value))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def in_order(items: Iterable[Any]) -> list[Any]:
    """Sort a set's items, given as JSON data. A set's own order differs between processes."""
    return sorted(items, key=lambda i: (0, i) if type(i) is int else (1, jsontext.encode(i)))


def _with_sets_in_order(data: Any, original: Any) -> Any:
    if not (isinstance(data, list | dict) and isinstance(original, Collection)):
        return data
    if isinstance(original, set | frozenset) and isinstance(data, list):
        return in_order(data)
    if len(data) != len(original) or isinstance(data, dict) != isinstance(original, dict):
        return data  # a serializer has given it another shape
    if isinstance(data, dict) and isinstance(original, dict):
        parts = map(_with_sets_in_order, data.values(), original.values())
        return dict(zip(data, parts, strict=True))
    return [*map(_with_sets_in_order, data, original)]


def _key_text(key: Any) -> str:
    return jsontext.as_text(to_jsonable_python(key, fallback=str))


def fingerprint(value: Any) -> str:
    """A digest of the value and its types. A secret or an iterator raises ValueError."""
    try:
        return jsontext.digest(_described(value))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def _described(value: Any) -> Any:
    kind = _kind_of(value)
    if isinstance(value, (*_SECRETS, Iterator)):
        raise ValueError(f"a {kind.__name__} is never stored")
    if kind in _SCALARS:
        return int(value) if kind is float and value.is_integer() else value
    if kind in (list, tuple):
        return [*map(_described, value)]
    return {kind.__name__: _contents(value)}


def _contents(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _described(dict(value) | (value.__pydantic_private__ or {}))
    if dataclasses.is_dataclass(value):
        return [_described(getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        return sorted(json.dumps(_described(item)) for item in items)
    if isinstance(value, list | tuple | deque):
        return [*map(_described, value)]
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, date | time):  # a zone comes back as its offset
        return value.isoformat()
    if not has_words(value):
        return _described(getattr(value, "__dict__", id(value)))
    return shown(value, describe=str)


def has_words(value: Any) -> bool:
    """Whether an object's text says more than its type and its address."""
    return any({"__str__", "__repr__"} & vars(kind).keys() for kind in type(value).__mro__[:-1])


def is_same(one: Any, other: Any) -> bool:
    return fingerprint(one) == fingerprint(other)


class Annotation:
    """A declared type, as a way to write a value as JSON data and to read it back."""

    def __init__(self, hint: Any) -> None:
        self.hint = hint
        # In a tuple, since a model or a dataclass by itself takes no config from outside.
        self._adapter: TypeAdapter[tuple[Any]] = TypeAdapter(
            tuple[hints.usable(hint)],  # type: ignore[misc, arg-type]
            config=_CONFIG,
        )

    def write(self, value: Any) -> Any:
        """The value as JSON data. It uses field names, since aliases may differ by direction."""
        options: dict[str, Any] = {"by_alias": False, "round_trip": True, "warnings": "error"}
        return jsontext.plain(self._adapter.dump_python((value,), mode="json", **options)[0])

    def read(self, data: Any, *, exactly: bool = False) -> Any:
        """Restore a value, or raise ValueError. With `exactly`, an unknown key is an error too."""
        text, extra = jsontext.encode([data]), "forbid" if exactly else None
        try:
            return self._adapter.validate_json(text, by_name=True, extra=extra)[0]  # type: ignore[arg-type]
        except ValueError:
            raise
        except Exception as error:  # from the user's own validator
            raise ValueError(f"{type(error).__name__} was raised") from error

    @functools.cached_property
    def schema(self) -> dict[str, Any] | None:
        """The type's JSON Schema, if it has one."""
        return self.schema_by(hints.DescribedSchema)

    def schema_by(self, generator: type[GenerateJsonSchema]) -> dict[str, Any] | None:
        with contextlib.suppress(Exception):
            whole = self._adapter.json_schema(schema_generator=generator)
            defined = {"$defs": whole["$defs"]} if "$defs" in whole else {}
            return dict(whole["prefixItems"][0] | defined) or None
        return None


def by_its_own_types(value: Any) -> Any:
    """`Annotation.write` for a value that no annotation fits. It can raise ValueError."""
    options: dict[str, Any] = {"by_alias": False, "round_trip": True, "serialize_as_any": True}
    return jsontext.plain(to_jsonable_python(value, bytes_mode="base64", **options))


def fields_as_data(model: BaseModel) -> Any:
    """JSON data from which `model_from` makes the same model. A ValueError names the field."""
    problem = ""
    for by_alias in (True, False):
        dumped = model.model_dump(by_alias=by_alias, round_trip=True, warnings=False)
        data = shown(dumped)
        try:
            restored = dict(model_from(type(model), data))
        except ValueError as error:
            problem = f"they would not be valid again: {error}"
            continue
        differing = [name for name, value in model if not _is_kept(name, value, restored)]
        if not differing:
            return data
        problem = (
            f"the field {differing[0]} would come back changed. Annotate it with the exact types "
            "that it holds"
        )
    raise ValueError(problem)


def typed_as_data(adapter: TypeAdapter[T], value: T) -> Any:
    """JSON data from which `validated` makes the same value, or else a ValueError."""
    if isinstance(value, BaseModel):
        return fields_as_data(value)
    fingerprint(value)  # it refuses a secret
    for by_alias in (True, False):
        data = shown(adapter.dump_python(value, by_alias=by_alias, round_trip=True, warnings=False))
        with contextlib.suppress(ValueError):
            if is_same(validated(adapter, data), value):
                return data
    raise ValueError("it would come back changed. Annotate it with the exact types that it holds")


def _is_kept(name: str, value: Any, restored: dict[str, Any]) -> bool:
    try:
        return name in restored and is_same(value, restored[name])
    except ValueError as error:
        raise ValueError(f"the field {name}: {error}") from None


def model_from(kind: type[M], data: Any) -> M:
    return validated(TypeAdapter(kind), data)


def validated(adapter: TypeAdapter[T], data: Any) -> T:
    """Validate JSON data, which may hold either the fields' names or their aliases."""
    try:
        return adapter.validate_python(jsontext.plain(data), by_name=True)
    except ValueError:  # a strict model takes dates and such as text only from JSON
        return adapter.validate_json(jsontext.encode(data), by_name=True)
