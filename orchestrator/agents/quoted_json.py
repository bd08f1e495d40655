"""Lists and objects that a model sent as JSON inside a string, as weak ones often do."""

import contextlib
from collections.abc import Iterator
from typing import Any

from orchestrator.core import jsontext

Schema = dict[str, Any]


def unquoted(arguments: Any, schema: Schema) -> Any:
    """The arguments, with each such string decoded where their schema has no place for text."""

    def forms(part: Any, seen: tuple[str, ...] = ()) -> Iterator[Schema]:
        """The alternatives of a schema. An empty one allows anything."""
        if not isinstance(part, dict):
            yield {}
        elif isinstance(reference := part.get("$ref"), str):
            defined = schema.get("$defs") or schema.get("definitions") or {}
            if reference not in seen:
                yield from forms(defined.get(reference.rpartition("/")[2]), (*seen, reference))
        elif "type" not in part and (options := _options(part)):
            for option in options:
                yield from forms(option, seen)
        else:
            yield part

    def decoded(value: Any, schemas: list[Any]) -> Any:
        if isinstance(value, str) and not value.lstrip().startswith(("[", "{")):
            return value
        allowed = list({id(form): form for part in schemas for form in forms(part)}.values())
        if isinstance(value, str) and allowed and not any(_takes(f, "string") for f in allowed):
            with contextlib.suppress(ValueError):
                value = jsontext.decode_typed(value)
        if isinstance(value, dict) and (maps := [f for f in allowed if _takes(f, "object")]):
            return {k: decoded(v, [_of_key(form, k) for form in maps]) for k, v in value.items()}
        if isinstance(value, list) and (lists := [f for f in allowed if _takes(f, "array")]):
            return [decoded(v, [_of_item(form, i) for form in lists]) for i, v in enumerate(value)]
        return value

    is_worth_a_look = isinstance(arguments, dict) and _has_quoted(arguments)
    return decoded(arguments, [schema]) if is_worth_a_look else arguments


def _has_quoted(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_quoted, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and value.lstrip().startswith(("[", "{"))


def _options(schema: Schema) -> list[Any]:
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]


def _takes(schema: Schema, kind: str) -> bool:
    return kind in schema.get("type", kind)  # one name, or a list of them


def _of_key(schema: Schema, key: str) -> Any:
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))


def _of_item(schema: Schema, index: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[index] if index < len(first) else schema.get("items")
