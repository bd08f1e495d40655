"""What a tool returns: how it is stored, and how a model or the calling function gets it back."""

import collections.abc as abc
import contextlib
import functools
import inspect
import itertools
import typing
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from orchestrator.agents.structured import reasons
from orchestrator.core import files, jsontext, values
from orchestrator.core.definitions.tool import hint_of, tool_name
from orchestrator.core.errors import StepError
from orchestrator.core.events import Failure
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File
from orchestrator.core.foreign.foreign_tool import foreign_tool_of
from orchestrator.core.forked_children import ending_forked_children
from orchestrator.core.step import GIVEN, Outcome, Park, Step
from orchestrator.core.values import Annotation

TYPED, NOT_KEPT, TOO_LARGE, WITH_FILES = "typed", "not kept", "too large", "with files"
"""Values of an outcome's `form`. Any other is the fingerprint of a result not yet restored."""

_MOST_ITEMS = jsontext.MAX_BYTES // 64
_YIELDERS = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable)


def declared(function: Callable[..., Any]) -> Annotation | None:
    """The function's return type, if it has one that pydantic can use."""
    # An adapter may serve one call, whose step no cache should keep alive.
    is_lasting = inspect.isfunction(function) and not foreign_tool_of(function)
    return (_cached if is_lasting else _declared)(function)


def _declared(function: Callable[..., Any]) -> Annotation | None:
    with contextlib.suppress(Exception):  # it may exist only for type checkers
        written = inspect.signature(function).return_annotation
        hint = function if isinstance(function, type) else hint_of(written, function)
        if typing.get_origin(hint) in (*_YIELDERS, abc.AsyncGenerator):
            hint = list[typing.get_args(hint)[0]]  # type: ignore[misc]
        return None if hint in (inspect.Signature.empty, Any) else Annotation(hint)
    return None


_cached = functools.lru_cache(maxsize=1024)(_declared)


def collected(items: abc.Iterator[Any]) -> list[Any]:
    """Read a generator to its end. It works as it is read, so this belongs inside the call."""
    with ending_forked_children():
        return [item for count, item in enumerate(items) if _has_room(count)]


async def collected_async(items: abc.AsyncIterator[Any]) -> list[Any]:
    counts = itertools.count()
    return [item async for item in items if _has_room(next(counts))]


def _has_room(count: int) -> bool:
    if count >= _MOST_ITEMS:
        message = f"it yields over {_MOST_ITEMS:,} items. Have it give them in pages."
        raise StepError(message, code="TOO_LARGE", retry=False)
    return True


def for_a_model(result: Any, step: Step) -> Outcome:
    try:
        with files.collecting() as found:
            data = values.shown(files.replaced(result, _as_file), describe=_in_words)
        outcome = _within_the_limit(Outcome(data, form=WITH_FILES if found else None))
        step.keep_files(files.refs_of(found, "its files"))
        return outcome
    except Exception as error:  # also from the object's own __str__
        return _not_kept(StepError.of(error))


def _as_file(part: Any) -> Any:
    """pydantic-ai's `BinaryContent` as a file. It goes by name, so that nothing is imported."""
    kind = type(part)
    is_binary = kind.__module__ == "pydantic_ai.messages" and kind.__name__.startswith("Binary")
    return File(part.data, part.media_type) if is_binary else part


def as_shown(outcome: Outcome) -> tuple[str, tuple[FileRef, ...]]:
    """What a model is told of a result, and the files that go with that."""
    if outcome.form != WITH_FILES:  # data that only looks like a marker opens no file
        return jsontext.as_text(outcome.value), ()
    found: dict[FileRef, str] = {}
    data = files.unpacked(outcome.value, lambda ref: found.setdefault(ref, ref.label))
    is_lines = isinstance(data, list) and all(isinstance(part, str) for part in data)
    return "\n".join(data) if is_lines else jsontext.as_text(data), tuple(found)


def _in_words(value: Any) -> Any:
    if isinstance(value, abc.Iterator):
        return values.shown(collected(value), describe=_in_words)
    if not values.has_words(value):
        raise StepError(f"the type {type(value).__name__} has no JSON form, and no text")
    return str(value)


def for_a_function(result: Any, annotation: Annotation | None, step: Step) -> Outcome:
    if values.data_problem(result) is None:
        return _within_the_limit(Outcome(result))
    with files.collecting() as found, files.reading(step.file):
        outcome = _restorable(result, annotation)
    step.keep_files(found)
    return outcome


def _restorable(result: Any, annotation: Annotation | None) -> Outcome:
    try:
        fingerprint = values.fingerprint(result)
        if values.data_problem(data := files.packed(result)) is None:
            return _within_the_limit(Outcome(data, form=WITH_FILES))
        with contextlib.suppress(ValueError):
            data = annotation and annotation.write(result)
            if annotation and values.fingerprint(annotation.read(data)) == fingerprint:
                return _within_the_limit(Outcome(data, form=TYPED))
        return _within_the_limit(Outcome(values.by_its_own_types(result), form=fingerprint))
    except Exception as error:  # also from the user's own serializer
        return _not_kept(error if type(error) is ValueError else values.data_problem(result))


def _within_the_limit(outcome: Outcome) -> Outcome:
    try:
        problem = jsontext.size_problem(jsontext.encode(outcome.value))
    except ValueError as error:  # a number with thousands of digits
        problem = str(error)
    return _not_kept(problem, TOO_LARGE) if problem else outcome


def _not_kept(why: object, form: str = NOT_KEPT) -> Outcome:
    """The outcome for a result that can't be stored. A failure would have the call made again."""
    return Outcome(f"The call was made, but its result can't be stored: {why}", form=form)


def restored(outcome: Outcome, function: Callable[..., Any], step: Step) -> Any:
    """The result that `ctx.call` returns. The run pauses if it can't be restored exactly."""
    annotation, data, name = declared(function), outcome.value, tool_name(function)
    if outcome.form == TOO_LARGE:
        raise StepError(f"{name}: {data}", code="TOO_LARGE", retry=False)
    if outcome.form is None:
        return _as_declared(data, annotation)
    if annotation is not None and annotation.hint is type(None):
        return None
    if outcome.form == WITH_FILES:
        with files.reading(step.file):
            declared_so = _as_declared(data, annotation)
        return files.unpacked(declared_so, step.file)
    with contextlib.suppress(ValueError), files.reading(step.file):
        if annotation and outcome.form != NOT_KEPT:
            value = annotation.read(data)
            is_typed = values.data_problem(value) is not None
            if outcome.form == GIVEN or (outcome.form == TYPED and is_typed):
                return value
            if values.fingerprint(value) == outcome.form:
                return value
    if outcome.form == GIVEN:
        return data
    raise Park(cause=Failure(code="RESULT_NOT_RESTORED", message=_cure(name, outcome)))


def _as_declared(data: Any, annotation: Annotation | None) -> Any:
    """Convert JSON data to its declared type, unless that would change or lose some of it."""
    if annotation is None or annotation.hint is type(data):
        return data
    with contextlib.suppress(ValueError):
        value = annotation.read(data)
        if value == data or _covers(values.shown(value), data):
            return value
    return data


def _covers(shown: Any, data: Any) -> bool:
    if isinstance(shown, dict) and isinstance(data, dict):
        return all(key in shown and _covers(shown[key], item) for key, item in data.items())
    if isinstance(shown, list) and isinstance(data, list):
        return len(shown) == len(data) and all(map(_covers, shown, data))
    return values.is_same(shown, data)


def _cure(name: str, outcome: Outcome) -> str:
    if outcome.form == NOT_KEPT:
        return (
            f"{name}: {outcome.value}. It is not made again. If its caller can do without the "
            "result, annotate it with `-> None`, and resume. Else have it return data or a "
            "pydantic model, and start a new run."
        )
    return (
        f"{name} was called, and is not called again, but its result would not come back as it "
        "was. Annotate its return with the exact type, such as `-> Decimal` or "
        "`-> dict[int, Order]`, and resume."
    )


def misfit(data: Any, annotation: Annotation | None) -> str | None:
    """Why a result that a person gave is not of the declared type, if it isn't."""
    try:
        if annotation and result_schema(annotation):
            annotation.read(data, exactly=True)
    except ValueError as error:
        return reasons(error, skip=1) if isinstance(error, ValidationError) else str(error)
    return None


def result_schema(annotation: Annotation | None) -> dict[str, Any] | None:
    """The schema of the result that a person must give for a call in doubt, or None for any."""
    return None if annotation is None or annotation.hint is type(None) else annotation.schema
