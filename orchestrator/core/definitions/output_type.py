"""An `output_type`: any type that pydantic validates, in a form that a run can store.

A class is stored by its name, as a function is. `list[Line]` has no name, so it is stored as the
text `list[_0]` and the name of `Line`. That text is parsed, and never evaluated.
"""

import ast
import contextlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Optional, Union, get_args, get_origin
from uuid import UUID

from pydantic import Field, PlainValidator, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from orchestrator.core import hints, import_hook
from orchestrator.core.code import STORED_KEY, Function, Reference, as_function, live
from orchestrator.core.definitions.definition import FROZEN, Definition, trusted
from orchestrator.core.errors import CodeError, Problem, describe
from orchestrator.core.file_forms import written_as

_CLASSES = (str, int, float, bool, list, dict, set, frozenset, tuple, Decimal, UUID)
_NAMED: dict[str, Any] = {
    kind.__name__: kind for kind in (*_CLASSES, date, datetime, time, timedelta)
}
_NAMED |= {"Any": Any, "Literal": Literal, "Optional": Optional, "Union": Union}
_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")
_FIELD_OPTIONS = {*_CONSTRAINTS, "strict", "description", "title", "examples", "discriminator"}
_TEXT_OR_IMPORT = re.compile(r"""'[^']*'|"[^"]*"|(?P<name>[^\s\[\],|:'"]+:[\w.]+)""")
_LONGEST_TEXT = 10_000
_HOW_TO_WRITE = (
    "Write a type such as shop:Order, list[shop:Order], dict[str, int], bool or "
    "Literal['yes', 'no']."
)


class TypeExpression(Definition):
    """A type that is built from others. In its `text`, `_0` stands for the first of `parts`."""

    text: str
    parts: Annotated[Sequence[Function], FROZEN] = ()


@written_as(
    "type",
    lambda: [str],
    description="A type, such as shop:Order, list[shop:Order] or dict[str, int].",
    type="string",
    pattern=rf"[:\[|]|^\s*({'|'.join(_NAMED)})\s*$",
)
def _as_output_type(value: Any) -> Any:
    if isinstance(value, TypeExpression | Reference):
        return value
    if trusted.get() and isinstance(value, dict):
        return as_function(value) if STORED_KEY in value else TypeExpression(**value)
    parts: list[Any] = []
    text = _text_of_name(value.strip(), parts) if isinstance(value, str) else _text_of(value, parts)
    return parts[0] if text == "_0" and parts else TypeExpression(text=text, parts=parts)


OutputType = Annotated[Any, PlainValidator(_as_output_type)]


def hint_for(output_type: Any, resolve: Callable[[Function], Any]) -> Any:
    """The type itself. `resolve` gives the class behind a stored name."""
    if not isinstance(output_type, TypeExpression):
        return hints.usable(resolve(output_type))
    parts = {f"_{index}": resolve(part) for index, part in enumerate(output_type.parts)}
    return hints.usable(_built(ast.parse(output_type.text, mode="eval").body, _NAMED | parts))


def output_type_problems(output_type: Any) -> Iterator[Problem]:
    parts = output_type.parts if isinstance(output_type, TypeExpression) else [output_type]
    if output_type is None or any(live(part) is None for part in parts):
        return
    try:
        TypeAdapter(hint_for(output_type, live)).json_schema()
    except (PydanticUserError, NameError) as error:
        why = describe(error).splitlines()[0]
        message = f"pydantic has no JSON Schema for it ({why}). {_HOW_TO_WRITE}"
        yield Problem(message, ("output_type",))
    except (SyntaxError, TypeError, ValueError, RecursionError):
        yield Problem(f"this is not a type. {_HOW_TO_WRITE}", ("output_type",))


def _text_of_name(written: str, parts: list[Any]) -> str:
    """A file's text, with the types that it names as `module:name` moved to `parts`."""

    def imported(found: re.Match[str]) -> str:
        if not (name := found["name"]):
            return found[0]
        try:
            return _text_of(import_hook.import_object(name), parts, name)
        except CodeError as error:
            raise ValueError(str(error)) from error

    if len(written) > _LONGEST_TEXT:
        raise ValueError("this is too long. Define the type in a module, and give its name.")
    return _TEXT_OR_IMPORT.sub(imported, written)


def _text_of(hint: Any, parts: list[Any], name: str | None = None) -> str:
    """The hint as text. What has no spelling there is added to `parts`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is None or hint is type(None) or hint is Ellipsis:
        return "..." if hint is Ellipsis else "None"
    if spelling := _spelling(hint):
        return spelling
    if origin is Literal and all(type(each) in (str, int, bool) for each in arguments):
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin is Annotated and not name:
        with contextlib.suppress(ValueError):
            notes = ", ".join(map(_text_of_note, arguments[1:]))
            return f"Annotated[{_text_of(arguments[0], parts)}, {notes}]"
    outer = "Union" if origin in hints.UNIONS else origin is not Literal and _spelling(origin)
    if outer and arguments:
        return f"{outer}[{', '.join(_text_of(each, parts) for each in arguments)}]"
    if not (isinstance(hint, type) or origin or type(hint).__module__.startswith("typing")):
        raise ValueError(f"{name or 'this'} is not a type. {_HOW_TO_WRITE}")
    part: Any = hint if callable(hint) else Annotated[hint, None]  # only what is callable is stored
    parts.append(Reference(name, part) if name else part)
    return f"_{len(parts) - 1}"


def _text_of_note(note: Any) -> str:
    """A description or a constraint in an `Annotated`. It raises ValueError for any other."""
    if type(note) is str:
        return repr(note)
    options = _options_of(note)
    text = ", ".join(f"{key}={value!r}" for key, value in options.items())
    if not (options.keys() <= _FIELD_OPTIONS and all(map(_is_plain, options.values()))):
        raise ValueError("it has no spelling")
    return f"Field({text})"


def _options_of(note: Any) -> dict[str, Any]:
    """The arguments of the `Field` that does what the note does."""
    if type(note) is FieldInfo:
        given, usual = note.asdict()["attributes"], FieldInfo().asdict()["attributes"]
        own = {key: value for key, value in given.items() if value != usual[key]}
        return own | {k: v for each in note.metadata for k, v in _options_of(each).items()}
    if type(note).__module__.partition(".")[0] not in ("annotated_types", "pydantic"):
        raise ValueError("it has no spelling")
    names = getattr(note, "__dataclass_fields__", None) or getattr(note, "__dict__", ())
    found = {key: getattr(note, key) for key in names}
    if not (options := {key: value for key, value in found.items() if value is not None}):
        raise ValueError("it has no spelling")
    return options


def _is_plain(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_plain, value))
    return type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))


def _spelling(hint: Any) -> str | None:
    return next((name for name, known in _NAMED.items() if known is hint), None)


def _built(node: ast.expr, names: dict[str, Any], *, is_literal: bool = False) -> Any:
    match node:
        case _ if is_literal:
            return ast.literal_eval(node)
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.Constant(value=value) if value is None or value is Ellipsis:
            return value
        case ast.Tuple(elts=items):
            return tuple(_built(item, names) for item in items)
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return Union[_built(left, names), _built(right, names)]  # noqa: UP007
        case ast.Subscript(value=ast.Name(id="Annotated"), slice=ast.Tuple(elts=[first, *notes])):
            return Annotated[_built(first, names), *map(_built_note, notes)]
        case ast.Subscript(value=outer, slice=inner):
            kind = _built(outer, names)
            return kind[_built(inner, names, is_literal=kind is Literal)]
    raise ValueError("not a type")


def _built_note(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=str(description)):
            return description
        case ast.Call(func=ast.Name(id="Field"), args=[], keywords=given):
            options = {str(each.arg): ast.literal_eval(each.value) for each in given}
            if options.keys() <= _FIELD_OPTIONS:
                return Field(**options)
    raise ValueError("not a description or a constraint")
