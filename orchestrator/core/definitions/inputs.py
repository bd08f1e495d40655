"""An input that a team declares, and the checks on a value for it that need none of its code."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import Field
from pydantic.json_schema import GenerateJsonSchema

from orchestrator.core import jsontext, values
from orchestrator.core.definitions.definition import Definition
from orchestrator.core.text import excerpt
from orchestrator.core.values import Annotation

Schema = dict[str, Any]

YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False}
_WHOLE_NUMBER = {"pattern": r"^-?\d+$"}
_FORMATS = {
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "decimal": Decimal,
}


class Entered(str):
    """What a person typed for an input, on a command line or in a form. Its type is still open."""


class Input(Definition):
    """One input of a run: a workflow's parameter, or a placeholder."""

    positional = ("name",)

    name: str = Field(kw_only=False)
    type: str = ""
    """Its annotation, as people read it. A placeholder has none."""
    required: bool = True
    json_schema: Schema = Field(default_factory=dict)
    """What its JSON form must fit. This also holds its `description` and its `default`."""

    @property
    def note(self) -> str:
        """Its type, and whether it may be left out, in words."""
        return ", ".join(filter(None, (self.type, "" if self.required else "optional")))

    @property
    def is_text(self) -> bool:
        """Whether it takes plain text, as opposed to a date or the like that is written as text."""
        forms = self._forms(self.json_schema)
        return any(it.get("type", "string") == "string" and "format" not in it for it in forms)

    @property
    def is_compound(self) -> bool:
        """Whether it takes a list or a mapping, which a person must type as JSON."""
        return any(it.get("type") in ("array", "object") for it in self._forms(self.json_schema))

    def read(self, text: str) -> Any:
        """The JSON data that a person means. It stays text if that fits, so "007" keeps its zeros.

        Without a declared type, the default's type decides.
        """
        readings: list[Any] = [str(text)]
        with contextlib.suppress(ValueError, RecursionError):
            readings.append(jsontext.plain(jsontext.decode(text)))
        if (word := text.strip().lower()) in YES_OR_NO:
            readings.append(YES_OR_NO[word])
        if not self.type:
            return readings[0 if isinstance(self.json_schema.get("default"), str | None) else -1]
        fitting = (reading for reading in readings if self.misfit(reading) is None)
        return next(fitting, readings[-1] if isinstance(readings[-1], dict | list) else readings[0])

    def misfit(self, data: Any) -> str | None:
        """Why JSON data is not of this input's type, if it isn't."""
        import jsonschema  # these are slow to import
        import referencing

        validator = jsonschema.Draft202012Validator(
            self.json_schema, registry=referencing.Registry(), format_checker=_format_checker()
        )
        with contextlib.suppress(re.error):  # the step checks a pattern that is beyond `re`
            if error := jsonschema.exceptions.best_match(validator.iter_errors(data)):
                place = ".".join(map(str, error.absolute_path))
                return excerpt(f"{place}: {error.message}" if place else error.message, 300)
        return None

    def declares_types_of(self, value: Any) -> bool:
        """Whether each date, model or the like in `value` lies where the schema has its type."""
        return self._declares(value, self.json_schema)

    def _declares(self, value: Any, schema: Schema) -> bool:
        if values.data_problem(value) is None:
            return True
        forms = [*self._forms(schema)]
        if type(value) in (list, tuple, set, frozenset, dict):
            return any(self._declares_parts(value, form) for form in forms)
        own = schema_of(Annotation(type(value)))
        marks = own and {_mark(form) for form in self._forms(own, own)}
        return bool(marks and marks <= {_mark(form) for form in forms})

    def _declares_parts(self, value: Any, form: Schema) -> bool:
        if isinstance(value, dict):
            named, others = form.get("properties", {}), form.get("additionalProperties")
            parts = [(item, named.get(key, others)) for key, item in value.items()]
            keys = form.get("propertyNames", {})
            has_shape = all(self._declares_key(key, keys) for key in value)
        else:
            first = dict(enumerate(form.get("prefixItems", ())))
            parts = [(item, first.get(at, form.get("items"))) for at, item in enumerate(value)]
            has_shape = isinstance(value, set | frozenset) == form.get("uniqueItems", False)
        return has_shape and all(
            self._declares(item, part if isinstance(part, dict) else {}) for item, part in parts
        )

    def _declares_key(self, key: Any, keys: Schema) -> bool:
        if values.data_problem(key) is None:  # JSON would make text of it
            return type(key) is str or (type(key) is int and keys == _WHOLE_NUMBER)
        return self._declares(key, {"type": "string"} | keys)

    def _forms(self, schema: Schema, whole: Schema | None = None) -> Iterator[Schema]:
        """The alternatives that a schema allows, with its references followed."""
        if "$ref" in schema:
            defined = (whole or self.json_schema).get("$defs", {})
            yield from self._forms(defined.get(schema["$ref"].rpartition("/")[2], {}), whole)
        elif options := schema.get("anyOf") or schema.get("oneOf"):
            for option in options:
                yield from self._forms(option, whole)
        else:
            yield schema


def schema_of(annotation: Annotation) -> Schema | None:
    """The schema that checks an input of this type as its function would, if there is one."""
    return annotation.schema_by(_InputSchema)


class _InputSchema(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Schema:
        """Pydantic's own would let any text pass."""
        number, text = super().decimal_schema(schema)["anyOf"]
        return {"anyOf": [number, text | {"format": "decimal"}]}

    def dict_schema(self, schema: Any) -> Schema:
        has_numbers = schema.get("keys_schema", {}).get("type") == "int"
        keys = {"propertyNames": _WHOLE_NUMBER} if has_numbers else {}
        return super().dict_schema(schema) | keys

    def generate(self, schema: Any, mode: Any = "validation") -> Schema:
        """Refuse a key that a model or the like lacks, which pydantic would silently drop."""
        whole = super().generate(schema, mode)
        for form in whole.get("$defs", {}).values():
            if "properties" in form:
                form.setdefault("additionalProperties", False)
        return whole


def _mark(form: Mapping[str, Any]) -> tuple[str, ...]:
    """What tells one type's schema from another's: a model or an enum has its name as a title."""
    is_named = "properties" in form or "enum" in form
    return str(form.get("type")), form.get("format", ""), form.get("title", "") if is_named else ""


@functools.cache
def _format_checker() -> Any:
    """Check formats as the step will read them. jsonschema's own checks need further packages."""
    import jsonschema

    def fits(annotation: Annotation, data: Any) -> bool:
        return not isinstance(data, str) or annotation.read(data) is not None

    checker = jsonschema.FormatChecker(formats=("email", "ipv4", "ipv6"))
    for name, kind in _FORMATS.items():
        checker.checks(name, raises=ValueError)(functools.partial(fits, Annotation(kind)))
    return checker
