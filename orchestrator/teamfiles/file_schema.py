"""The JSON Schema of team files, which pydantic generates from the definitions.

The generator is adapted so that it accepts all that the loader does. A validator of our own says
what it accepts with `written_as`. What needs the whole team or its code is left to `check`.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, get_origin

import docstring_parser
from pydantic import PlainValidator, TypeAdapter
from pydantic.json_schema import CoreRef, GenerateJsonSchema

from orchestrator.core.definitions.definition import AS_LIST, BY_NAME, Definition
from orchestrator.core.definitions.model import Model
from orchestrator.core.definitions.team import Team, as_team, team_classes
from orchestrator.core.file_forms import HINTS, FileForms, Tagged, in_any_case

Schema = dict[str, Any]

_MAPPING: Schema = {"type": "object"}
_LIST: Schema = {"type": "array"}
_NUMERAL = r"^\s*[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_BOOLEAN = r"^([01TtFfYyNn]|[Tt](rue|RUE)|[Ff](alse|ALSE)|[Yy](es|ES)|[Nn][Oo]|[Oo]([Nn]|ff|FF))$"


def team_schema() -> Schema:
    generator = _Generator(ref_template="#/definitions/{model}")
    schema = generator.generate(TypeAdapter(Annotated[Any, PlainValidator(as_team)]).core_schema)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # the one that editors read best
        "title": "An orchestrator team file",
        "definitions": schema.pop("$defs"),
        "allOf": [schema],
    }


class _Generator(GenerateJsonSchema):
    """Pydantic calls the method that is named after each part of a definition's core schema."""

    # The loader reads a scalar as its field's type: `1` may be a name, and "3" a count.

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: Any) -> Schema:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": _NUMERAL}

    def float_schema(self, schema: Any) -> Schema:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": _NUMERAL}

    def bool_schema(self, schema: Any) -> Schema:
        types = ["boolean", "string", "integer"]
        return {"type": types, "pattern": _BOOLEAN, "minimum": 0, "maximum": 1}

    def literal_schema(self, schema: Any) -> Schema:
        return _choice(*schema["expected"])

    def union_schema(self, schema: Any) -> Schema:
        """Later choices are for Python alone, as an `Agent` in place of its name is."""
        return self.generate_inner(schema["choices"][0])

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])  # `default_schema` allows null

    def default_schema(self, schema: Any) -> Schema:
        form, default = _or_null(self.generate_inner(schema["schema"])), schema.get("default")
        is_shown = isinstance(default, str | int | float) and default != ""
        return form | {"default": default} if is_shown else form

    def dict_schema(self, schema: Any) -> Schema:
        keys, values = (self.generate_inner(schema[f"{p}_schema"]) for p in ("keys", "values"))
        if values.get("if") == _LIST:  # an empty key stands for a list of none
            values = _or_null(values)
        return _MAPPING | {"propertyNames": keys, "additionalProperties": values}

    def function_plain_schema(self, schema: Any) -> Schema:
        validator = schema["function"]["function"]
        return self._hinted(HINTS[getattr(validator, "__func__", validator)])

    def function_before_schema(self, schema: Any) -> Schema:
        validator = schema["function"]["function"]
        if validator in HINTS:
            return self._hinted(HINTS[validator])
        form = self.generate_inner(schema["schema"])
        if validator is BY_NAME.func:
            return _by_name(form["items"])
        return _listed(form["items"]) if validator is AS_LIST.func else form

    def model_schema(self, schema: Any) -> Schema:
        kind = schema["cls"]
        form = super().model_schema(schema)
        fields, notes = form["properties"], _field_notes(kind)
        for name, field in fields.items():
            if notes.get(name):
                fields[name] = _with(field, {"description": notes[name]})
        if kind in team_classes().values():
            fields |= {"kind": _choice(kind.kind), "$schema": {"type": "string"}}
        return form | {"required": _required(kind)}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def _form(self, hint: Any) -> Schema:
        if hint is Team:
            return self._defined("team", self._team)
        return self.generate_inner(TypeAdapter(hint).core_schema)

    def _defined(self, name: str, make: Callable[[], Schema]) -> Schema:
        """A reference to the definition of that name, which is made on first use."""
        key, reference = self.get_cache_defs_ref_schema(CoreRef(name))
        if key not in self.definitions:
            self.definitions[key] = {}  # reserved first, since a form may contain itself
            self.definitions[key] = make()
        return reference

    def _team(self) -> Schema:
        forms = {name: self._form(kind) for name, kind in team_classes().items()}
        kinds = [{"if": _of_kind(name), "then": form} for name, form in forms.items()]
        return _of_kind(*team_classes()) | {"allOf": kinds}

    def _hinted(self, forms: FileForms) -> Schema:
        return self._defined(forms.name, lambda: _with(self._one_of(forms.types()), forms.keywords))

    def _one_of(self, hints: Sequence[Any]) -> Schema:
        """Where a value's shape tells which form is meant, editors explain a mistake better."""
        first, *others = hints
        if isinstance(first, Tagged):
            mapping, bare = self._tagged(first.kinds)
            return _branch(_MAPPING, mapping, {"anyOf": [bare, *map(self._form, others)]})
        if not others:
            return self._form(first)
        if get_origin(first) is list:
            shape = _LIST
        elif not _is_definition(first):
            return {"anyOf": list(map(self._form, hints))}
        elif not any(map(_is_definition, others)):
            shape = _MAPPING
        else:
            shape = (
                _of_kind(*team_classes())
                if first is Team
                else _MAPPING | {"required": _required(first)}
            )
        return _branch(shape, self._form(first), self._one_of(others))

    def _tagged(self, kinds: Mapping[str, Any]) -> tuple[Schema, Schema]:
        """The form of a mapping with one tag, and that of the tags that may stand alone."""
        forms, bare = {}, []
        for tag, kind in kinds.items():
            form = self._arguments(kind)
            if not (_is_definition(kind) and _required(kind)):
                form = _or_null(form)
                bare.append(tag)
            forms[tag] = form | ({"description": inspect.getdoc(kind)} if kind.__doc__ else {})
        any_case = {f"{in_any_case(tag)}$": form for tag, form in forms.items()}
        one_key = {"minProperties": 1, "maxProperties": 1, "additionalProperties": False}
        return one_key | {"properties": forms, "patternProperties": any_case}, _choice(*bare)

    def _arguments(self, kind: Any) -> Schema:
        """The arguments of a definition or a preset function: all by name, or the first alone."""
        if _is_definition(kind):
            whole = self._form(kind)
            fields = (kind.model_fields[name] for name in kind.positional)
            first = next((self._form(field.rebuild_annotation()) for field in fields), None)
        else:
            parameters = inspect.signature(kind).parameters.values()
            forms = {parameter.name: self._form(parameter.annotation) for parameter in parameters}
            whole = _MAPPING | {"properties": forms, "additionalProperties": False}
            first = next(iter(forms.values()), None)
        if first and first.get("type") == "object":
            return {"anyOf": [first, whole]}
        return _branch(_MAPPING, whole, first) if first else whole


def _is_definition(hint: Any) -> bool:
    return inspect.isclass(hint) and issubclass(hint, Definition)


def _required(kind: type[Definition]) -> list[str]:
    """The keys that a mapping needs. The key under which it is listed may give its name."""
    names = (name for name, field in kind.model_fields.items() if field.is_required())
    return [name for name in names if name != "name" or kind is Model]


def _field_notes(kind: type[Definition]) -> dict[str, str | None]:
    """The docstrings under its fields. Pydantic would read them on every import."""
    bases = (base for base in reversed(kind.__mro__) if issubclass(base, Definition))
    return {name: note for base in bases for name, note in _own_notes(base).items()}


@functools.cache  # it parses the class's whole file
def _own_notes(kind: type[Definition]) -> dict[str, str | None]:
    found = docstring_parser.parse_from_object(kind).params
    return {note.arg_name: note.description for note in found}


def _with(form: Schema, keywords: Mapping[str, Any]) -> Schema:
    """The form with more keywords. Draft 7 would ignore them beside a `$ref`."""
    return {"allOf": [form], **keywords} if "$ref" in form else {**form, **keywords}


def _branch(test: Schema, then: Schema, otherwise: Schema) -> Schema:
    return {"if": test, "then": then, "else": otherwise}


def _listed(item: Schema) -> Schema:
    """A list, or a lone item that stands for a list of one."""
    return _branch(_LIST, {"items": item}, item)


def _by_name(item: Schema) -> Schema:
    """A mapping by name, or a list in which each item has its `name`."""
    named = {"allOf": [item], "required": ["name"]}
    return _branch(_MAPPING, {"additionalProperties": _or_null(item)}, _listed(named))


def _or_null(form: Schema) -> Schema:
    """The form, or an empty value, which means the default."""
    if isinstance(form.get("type"), list):
        return form | {"type": [*form["type"], "null"]}
    return {"if": {"type": "null"}, "else": form}


def _choice(*words: str) -> Schema:
    """One of the words, in any case. The `enum` is what editors offer."""
    any_case = {"type": "string", "pattern": f"{in_any_case(*words)}$"}
    return {"anyOf": [{"enum": list(words)}, any_case]}


def _of_kind(*kinds: str) -> Schema:
    return _MAPPING | {"properties": {"kind": _choice(*kinds)}, "required": ["kind"]}
