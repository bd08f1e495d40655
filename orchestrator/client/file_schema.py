"""The JSON Schema of team files, derived from the definitions' own fields.

Pydantic's would describe the values that we hold, and not the forms that a file may give them in.
It accepts all that the loader does. What needs the whole team or its code is left to `check`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import docstring_parser
from pydantic import PlainValidator
from pydantic.fields import FieldInfo

from orchestrator.client.loading import TEAM_CLASSES
from orchestrator.core.agent import Agent
from orchestrator.core.code import as_function
from orchestrator.core.definition import AS_DATA, AS_LIST, BY_NAME, DURATION, Definition, Duration
from orchestrator.core.instances import Instance
from orchestrator.core.mcp import MCPServer
from orchestrator.core.model import ECHO, PROVIDERS, Model, as_model
from orchestrator.teams.arena.definition import Arena
from orchestrator.teams.chat.conversation import SUMMARIES, Conversation, TeamAgent
from orchestrator.teams.chat.nested import NestedChat
from orchestrator.teams.chat.selection import METHODS, as_method
from orchestrator.teams.chat.selection.custom import CustomSelector
from orchestrator.teams.chat.selection.fixed import WeightedSelector
from orchestrator.teams.chat.termination import CONDITIONS, as_condition
from orchestrator.teams.chat.termination.condition import Combination
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.task import Task

Schema = dict[str, Any]

_NULL: Schema = {"type": "null"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "min_length": "minLength"}
_NUMERAL = r"^\s*[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_BOOLEAN = r"^([01TtFfYyNn]|[Tt](rue|RUE)|[Ff](alse|ALSE)|[Yy](es|ES)|[Nn][Oo]|[Oo]([Nn]|ff|FF))$"
# The loader reads a scalar as its field's type: `1` may be a name, and "3" a count.
_SCALARS: dict[type, Schema] = {
    str: {"type": ["string", "number", "boolean"]},
    int: {"type": ["integer", "string"], "pattern": _NUMERAL},
    float: {"type": ["number", "string"], "pattern": _NUMERAL},
    bool: {
        "type": ["boolean", "string", "integer"],
        "pattern": _BOOLEAN,
        "minimum": 0,
        "maximum": 1,
    },
}
_TEXT = _SCALARS[str]


def team_schema() -> Schema:
    return _Writer().document()


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _either(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


def _branch(test: Schema, then: Schema, otherwise: Schema) -> Schema:
    """Where one form is clearly meant, this gets a mistake a better message than `anyOf` does."""
    return {"if": test, "then": then, "else": otherwise}


def _if_mapping(then: Schema, otherwise: Schema) -> Schema:
    return _branch({"type": "object"}, then, otherwise)


def _listed(item: Schema) -> Schema:
    """A lone item stands for a list of one."""
    return _branch({"type": "array"}, {"items": item}, item)


def _by_name(item: Schema) -> Schema:
    """A mapping by name, or a list in which each has its `name`."""
    return _if_mapping(
        {"additionalProperties": _or_null(item)}, _listed({"allOf": [item], "required": ["name"]})
    )


def _or_null(form: Schema) -> Schema:
    """An empty value means the default."""
    if isinstance(form.get("type"), list):
        return form | {"type": [*form["type"], "null"]}
    return {"if": _NULL, "else": form}


def _in_any_case(*words: str) -> str:
    """A pattern, since those of JSON Schema take no flags."""
    spelt = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return rf"^\s*({'|'.join(spelt)})\s*$"


def _choice(*words: str) -> Schema:
    """The `enum` is what editors offer."""
    return _either({"enum": list(words)}, {"type": "string", "pattern": _in_any_case(*words)})


def _of_kind(*kinds: str) -> Schema:
    return {"type": "object", "properties": {"kind": _choice(*kinds)}, "required": ["kind"]}


def _mapping(properties: Schema, required: Sequence[str] = ()) -> Schema:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def _notes(kind: type[Definition]) -> dict[str, str | None]:
    """The docstrings under its fields."""
    bases = (base for base in reversed(kind.__mro__) if issubclass(base, Definition))
    found = (note for base in bases for note in docstring_parser.parse_from_object(base).params)
    return {note.arg_name: note.description for note in found}


class _Writer:
    def __init__(self) -> None:
        self._definitions: dict[str, Schema] = {}
        function, model = _ref("function"), _ref("model")
        self._by_validator: dict[Callable[..., Any], Schema] = {
            as_function: function,
            as_model: model,
            as_method: _ref("selection"),
            as_condition: _ref("termination"),
            get_args(Duration)[1].func: _ref("duration"),
        }
        summary = _either(_choice(*SUMMARIES), function)
        instance = _if_mapping(_ref("Instance"), function)
        switch_or_names = _listed(_TEXT)
        # The fields that have a validator of their own.
        self._by_field: dict[tuple[type, str], Schema] = {
            (Arena, "environment"): instance,
            (Arena, "orchestrator"): instance,
            (Combination, "conditions"): _listed(_ref("termination")),
            (Conversation, "agents"): _by_name(_ref("participant")),
            (Conversation, "summary"): summary,
            (Crew, "embedder"): _either(model, function),
            (Crew, "manager"): _if_mapping(_ref("Agent"), _TEXT),
            (Crew, "memory"): _TEXT | {"not": {"const": True}},
            (CustomSelector, "selector"): instance,
            (MCPServer, "approval"): switch_or_names,
            (MCPServer, "command"): _listed(_TEXT),
            (MCPServer, "once"): switch_or_names,
            (NestedChat, "agents"): _by_name(_if_mapping(_ref("participant"), _TEXT)),
            (NestedChat, "summary"): summary,
            (Task, "agent"): _if_mapping(_ref("named_team"), _TEXT),
            (TeamAgent, "team"): _ref("named_team"),
        }

    def document(self) -> Schema:
        kinds = [kind.kind for kind in TEAM_CLASSES]
        for held in (Agent, Instance):
            self._definition(held)
        self._definitions |= {
            "team": _of_kind(*kinds)
            | {"allOf": [{"if": _of_kind(k.kind), "then": self._team(k)} for k in TEAM_CLASSES]},
            "named_team": {"allOf": [_ref("team")], "required": ["name"]},
            "participant": _branch(
                _of_kind(*kinds),
                _ref("team"),
                _branch(
                    {"type": "object", "required": ["team"]},
                    self._definition(TeamAgent),
                    _ref("Agent"),
                ),
            ),
            "function": {
                "description": "module:name, from beside this file or from an installed package.",
                "type": "string",
                "pattern": r"^[^:]+:[^:]+$",
            },
            "duration": {
                "description": "Seconds, or 500ms, 90s, 15m, 2h, 3d.",
                "type": ["number", "string"],
                "exclusiveMinimum": 0,
                "pattern": f"^{DURATION.pattern}$",
            },
            "model": _if_mapping(
                self._definition(Model),
                {
                    "description": "provider:name, such as openai:gpt-5.4-mini.",
                    "type": "string",
                    "pattern": f"{_in_any_case(ECHO)}|{_in_any_case(*PROVIDERS)[:-1]}:.",
                },
            ),
            "selection": self._tagged(METHODS, _ref("function")),
            "termination": _branch(
                {"type": "array"}, {"items": _ref("termination")}, self._tagged(CONDITIONS)
            ),
        }
        return {
            "$schema": "http://json-schema.org/draft-07/schema#",  # the one that editors read best
            "title": "An orchestrator team file",
            "allOf": [_ref("named_team")],
            "definitions": self._definitions,
        }

    def _team(self, kind: Any) -> Schema:
        reference = self._definition(kind)
        own = {"kind": _choice(kind.kind), "$schema": {"type": "string"}}
        self._definitions[kind.__name__]["properties"] |= own
        return reference

    def _definition(self, kind: type[Definition]) -> Schema:
        if kind.__name__ not in self._definitions:
            schema = self._definitions[kind.__name__] = {}  # first, since it may hold itself
            kind.model_rebuild()
            notes, fields = _notes(kind), kind.model_fields
            # The key under which it is listed may give its name.
            required = [
                n for n, f in fields.items() if f.is_required() and (n != "name" or kind is Model)
            ]
            schema |= {"description": inspect.cleandoc(kind.__doc__)} if kind.__doc__ else {}
            schema |= _mapping({n: self._property(kind, n, notes.get(n)) for n in fields}, required)
        return _ref(kind.__name__)

    def _property(self, kind: type[Definition], name: str, note: str | None) -> Schema:
        field, form = kind.model_fields[name], self._field(kind, name)
        form = form if field.is_required() else _or_null(form)
        form = {"allOf": [form]} if "$ref" in form else form  # draft 7 ignores what is beside one
        if isinstance(field.default, str | int | float) and field.default != "":
            form = form | {"default": field.default}
        return form | ({"description": note} if note else {})

    def _field(self, kind: type[Definition], name: str) -> Schema:
        for base in kind.__mro__:
            if (base, name) in self._by_field:
                return self._by_field[base, name]
        return self._form(kind.model_fields[name].annotation, kind.model_fields[name].metadata)

    def _form(self, hint: Any, marks: Sequence[Any] = ()) -> Schema:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            inner = (
                mark.metadata if isinstance(mark, FieldInfo) else [mark] for mark in arguments[1:]
            )
            return self._form(arguments[0], [*(mark for some in inner for mark in some), *marks])
        for mark in marks:
            if isinstance(mark, PlainValidator):
                return self._by_validator[mark.func]
        if AS_DATA in marks:
            return {"type": "object"} if origin in (dict, Mapping) else {}
        if origin in (Union, UnionType):
            # What follows the first is for Python alone, as an `Agent` in place of its name is.
            return self._form(next(a for a in arguments if a is not NoneType), marks)
        if origin is Literal:
            return _choice(*arguments)
        if origin is Sequence and (BY_NAME in marks or AS_LIST in marks):
            return (_by_name if BY_NAME in marks else _listed)(self._form(arguments[0]))
        if origin is Mapping:
            keys, values = map(self._form, arguments)
            values = _or_null(values) if AS_LIST in get_args(arguments[1]) else values
            return {"type": "object", "propertyNames": keys, "additionalProperties": values}
        if issubclass(hint, Definition):
            return self._definition(hint)
        bounds = (
            (key, getattr(mark, ours, None)) for mark in marks for ours, key in _BOUNDS.items()
        )
        return _SCALARS[hint] | {key: bound for key, bound in bounds if bound is not None}

    def _tagged(self, kinds: Mapping[str, Any], *other_texts: Schema) -> Schema:
        """`tag`, `{tag: its first argument}` or `{tag: {its arguments}}`."""
        forms, bare = {}, []
        for tag, kind in kinds.items():
            whole, first, needs_one = self._arguments(kind)
            form = _if_mapping(whole, first) if first else whole
            forms[tag] = form if needs_one else _or_null(form)
            forms[tag] |= {"description": inspect.cleandoc(kind.__doc__)} if kind.__doc__ else {}
            bare += [] if needs_one else [tag]
        one_key = _mapping(forms) | {"minProperties": 1, "maxProperties": 1}
        one_key["patternProperties"] = {_in_any_case(tag): form for tag, form in forms.items()}
        return _if_mapping(one_key, _either(_choice(*bare), *other_texts))

    def _arguments(self, kind: Any) -> tuple[Schema, Schema | None, bool]:
        """All as a mapping, the first alone, and whether any is required."""
        if inspect.isfunction(kind):  # a preset
            parameters = inspect.signature(kind).parameters.values()
            forms = {parameter.name: self._form(parameter.annotation) for parameter in parameters}
            return _mapping(forms), next(iter(forms.values()), None), False
        whole = self._definition(kind)
        first = self._field(kind, kind.positional[0]) if kind.positional else None
        if kind is WeightedSelector and first:  # its weights may stand bare
            whole = _either(first, whole)
        return whole, first, any(field.is_required() for field in kind.model_fields.values())
