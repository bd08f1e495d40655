"""Type hints as people write them, in the forms that pydantic reads."""

import contextlib
import sys
import types
import typing
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import Field
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

UNIONS = (Union, types.UnionType)


def usable(hint: Any, twins: dict[type, Any] | None = None) -> Any:
    """The hint, with the text in an `Annotated` as a description, and any TypedDict accepted."""
    twins = {} if twins is None else twins
    origin, given = get_origin(hint), get_args(hint)
    if origin is Annotated:
        notes = (Field(description=note) if isinstance(note, str) else note for note in given[1:])
        return Annotated[usable(given[0], twins), *notes]
    if sys.version_info < (3, 12) and typing.is_typeddict(hint):
        return twins.get(hint) or _twin_of(hint, twins)
    if origin is None or origin is Literal:
        return hint
    arguments = tuple(usable(argument, twins) for argument in given)
    if all(new is old for new, old in zip(arguments, given, strict=True)):
        return hint
    if origin in UNIONS:
        return Union[arguments]  # noqa: UP007 - `|` doesn't take every hint
    return origin[arguments if len(arguments) > 1 else arguments[0]]


def or_none(hint: Any) -> Any:
    """The hint or None. Its description and limits stay outside, and its validators inside."""
    if get_origin(hint) is not Annotated:
        return Union[hint, None]  # noqa: UP007
    inner, *notes = get_args(hint)
    if type(None) in get_args(inner):
        return hint
    outside = [note for note in notes if isinstance(note, FieldInfo)]
    inside = [note for note in notes if not isinstance(note, FieldInfo)]
    checked: Any = Annotated[inner, *inside] if inside else inner
    optional = checked | None
    return Annotated[optional, *outside] if outside else optional


def _twin_of(kind: Any, twins: dict[type, Any]) -> Any:
    """Before Python 3.12, pydantic takes only the TypedDict of `typing_extensions`."""
    make: Any = typing_extensions.TypedDict
    twin = twins[kind] = make(kind.__name__, {})  # its keys come later, since it may hold itself
    for name in ("__doc__", "__required_keys__", "__optional_keys__", "__pydantic_config__"):
        if hasattr(kind, name):
            setattr(twin, name, getattr(kind, name))
    hints = get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    twin.__annotations__ = {key: usable(hint, twins) for key, hint in hints.items()}
    return twin


class DescribedSchema(GenerateJsonSchema):
    """A schema in which the text in an `Annotated` also describes the field of a class."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        return _with_notes(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return _with_notes(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
        return _with_notes(super().typed_dict_schema(schema), schema.get("cls"))


def _with_notes(form: dict[str, Any], kind: Any) -> dict[str, Any]:
    with contextlib.suppress(NameError, TypeError):  # its hints may name a function's locals
        for name, hint in get_type_hints(kind, include_extras=True).items():
            notes = [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
            if notes and name in form.get("properties", ()):
                form["properties"][name].setdefault("description", notes[-1])
    return form
