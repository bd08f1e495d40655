"""A workflow's parameters as a run's inputs: how their values are checked, stored and restored."""

import contextlib
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin

import docstring_parser
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from orchestrator.core import files, jsontext, values
from orchestrator.core.code import name_of
from orchestrator.core.definitions.inputs import Input, schema_of
from orchestrator.core.definitions.tool import hint_of
from orchestrator.core.errors import DefinitionError, Problem, describe
from orchestrator.core.memo import once_per_object
from orchestrator.core.text import excerpt
from orchestrator.core.values import Annotation

NO_DEFAULT: Any = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    """An input together with its real type, which only a process that has the function knows."""

    declared: Input
    annotation: Annotation
    default: Any

    def restore(self, data: Any) -> Any:
        """The value that the function gets. Raises ValueError, which says what doesn't fit."""
        return read(self.annotation, data)

    def misfit(self, data: Any) -> str | None:
        try:
            value = self.restore(data)
        except ValueError as error:
            return str(error)
        with contextlib.suppress(ValueError):
            if jsontext.digest(self.annotation.write(value)) == jsontext.digest(data):
                return None
        # Pydantic alone would turn "5" into a number, and drop a key that a model lacks.
        return self.declared.misfit(data)


def read(annotation: Annotation, data: Any) -> Any:
    if annotation.hint in (Any, type(data)):  # pydantic can't read a lone surrogate
        return files.opened(jsontext.plain(data))
    try:
        return annotation.read(data)
    except ValidationError as error:
        places = ((".".join(map(str, it["loc"][1:])), it["msg"]) for it in error.errors())
        reasons = "; ".join(": ".join(filter(None, place)) for place in places)
        raise ValueError(excerpt(reasons, 300)) from None


def written(annotation: Annotation | None, value: Any) -> Any:
    """JSON data from which the annotation restores this very value. Raises ValueError."""
    if (problem := values.data_problem(packed := files.packed(value))) is None:
        return jsontext.plain(packed)
    fingerprint = values.fingerprint(value)
    if annotation is not None:
        # The first has its sets in order, so that the same inputs are stored alike by any process.
        for write in (values.shown, annotation.write):
            with contextlib.suppress(Exception):  # also from the user's own serializer
                if values.fingerprint(annotation.read(data := write(value))) == fingerprint:
                    return data
    raise ValueError(problem)


def written_without_code(declared: Input, value: Any) -> Any:
    """Like `written`, where only the input's schema is known."""
    if (problem := values.data_problem(packed := files.packed(value))) is None:
        return packed
    values.fingerprint(value)  # it refuses secrets
    if not declared.declares_types_of(value):
        raise ValueError(problem)
    data = values.by_its_own_types(value)
    data = values.in_order(data) if isinstance(value, set | frozenset) else data
    return data if declared.misfit(data) is None else values.shown(value)  # it may have aliases


def parameters_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    """The function's parameters but `ctx`. Raises DefinitionError if one can't be an input."""
    return (_cached if inspect.isfunction(function) else _parameters_of)(function)


def _parameters_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    docs = docstring_parser.parse(inspect.getdoc(function) or "")
    notes = {note.arg_name: note.description for note in docs.params}
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        try:
            if name != "ctx":
                found[name] = _parameter(function, parameter, notes.get(name))
        except ValueError as error:
            message = f"the parameter {name!r} of {name_of(function)} {error}"
            raise DefinitionError(Problem(message, ("function",))) from error.__cause__
    return found


_cached = once_per_object(_parameters_of)


def _parameter(
    function: Callable[..., Any], parameter: inspect.Parameter, note: str | None
) -> Parameter:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise ValueError("stands for no one input. Name each input, or take a list or a dict.")
    default, hint = parameter.default, parameter.annotation
    field = default if isinstance(default, FieldInfo) else None
    if field is not None:
        default = _default_of(field)
    try:
        hint = Any if hint is parameter.empty else hint_of(hint, function)
        label = "" if hint is Any else type_name(hint)
        annotation = Annotation(hint if field is None else Annotated[hint, field])
    except Exception as error:
        raise ValueError(
            f"has an annotation that can't be used ({describe(error).splitlines()[0]}). Define or "
            "import its types at the top level of the module, above the workflow."
        ) from error
    schema = schema_of(annotation) or {}
    if label and (not schema or '"writeOnly":true' in jsontext.encode(schema)):
        raise ValueError(
            f"is a {label}, which can't be stored. Use JSON types, dataclasses or pydantic models "
            "for inputs, and `deps` for connections and secrets."
        )
    schema.pop("default", None)
    schema |= {"description": note} if note else {}
    if default is not NO_DEFAULT:
        with contextlib.suppress(ValueError):
            data = written(annotation, default)
            if values.is_same(annotation.read(data), default):
                schema["default"] = data
    required = default is NO_DEFAULT
    declared = Input(parameter.name, type=label, required=required, json_schema=schema)
    return Parameter(declared, annotation, default)


def _default_of(field: FieldInfo) -> Any:
    if field.is_required():
        return NO_DEFAULT
    one, other = (field.get_default(call_default_factory=True) for _ in range(2))
    if field.default_factory and one != other:
        raise ValueError(
            "has a default that differs each time, so a replay would get another. Default to "
            "None, and make the value in a `ctx.call`."
        )
    return one


def type_name(hint: Any) -> str:
    """An annotation as its author would write it, without the names of modules."""
    if get_origin(hint) is Annotated:
        return type_name(get_args(hint)[0])
    text = hint.__name__ if isinstance(hint, type) else repr(hint)
    return re.sub(r"""('[^']*')|(?:[A-Za-z_]\w*\.|<locals>\.)+| at 0x\w+""", r"\1", text)
