"""The arguments of a `ctx.call`, and the changes that its tool makes to them.

The changes are stored with the call's outcome, so that its caller sees them on replay too.
"""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from orchestrator.core import jsontext, values
from orchestrator.core.errors import StepError
from orchestrator.core.events import Failure
from orchestrator.core.step import Park
from orchestrator.core.values import Annotation


class Arguments:
    def __init__(
        self,
        given: Mapping[str, Any],
        hint_of: Callable[[str], Any],
        callers: Mapping[str, Any] | None = None,
    ) -> None:
        """`given` are the tool's. If they are copies, `callers` are the originals."""
        self._given = {name: value for name, value in given.items() if _can_change(value)}
        self._hint_of, self._callers = hint_of, callers
        self._before: dict[str, Any] | None = None
        """A copy from before the tool ran, if it has run in this process."""

    def leave_out(self, state: Any) -> bool:
        """Leave the caller's state to be recorded in another way. Returns whether it was given."""
        given = self._given
        self._given = {name: value for name, value in given.items() if value is not state}
        return len(self._given) < len(given)

    def begin(self) -> None:
        self._before = snapshot(self._given)

    def record(self) -> dict[str, Any]:
        """The arguments that the tool has changed. Raises StepError if one can't be stored."""
        plain, typed = {}, {}
        for name, before in (self._before or {}).items():
            if _is_same(before, now := self._given[name]):
                continue
            if values.data_problem(now) is None:
                plain[name] = jsontext.plain(now)
            else:
                typed[name] = self._written(name, now)
        return {"arguments": plain, "typed_arguments": typed}

    def replay(self, record: Mapping[str, Any]) -> None:
        """Make the tool's changes to the caller's arguments, unless it has done so itself."""
        if self._before is not None and self._callers is None:
            return
        typed = {k: self._read(k, data) for k, data in record.get("typed_arguments", {}).items()}
        for name, after in (record.get("arguments", {}) | typed).items():
            if name in self._given:
                before = self._before[name] if self._before else snapshot(self._given[name])
                _merged((self._callers or self._given)[name], before, after)

    def _annotation(self, name: str) -> Annotation:
        value = self._given[name]
        return Annotation(type(value) if _has_fields(value) else self._hint_of(name))

    def _written(self, name: str, value: Any) -> Any:
        with contextlib.suppress(Exception):  # also from the user's own serializer
            data = (annotation := self._annotation(name)).write(value)
            if _is_same(annotation.read(data), value):
                return data
        message = (
            f"it changed its argument {name}, which would not come back from storage as it is now. "
            "Annotate that parameter with the exact types that it holds, or change a copy."
        )
        raise StepError(message, code="INVALID_REPLY", retry=False)

    def _read(self, name: str, data: Any) -> Any:
        with contextlib.suppress(Exception):
            return self._annotation(name).read(data)
        message = (
            f"a finished call had changed its argument {name}, which no longer fits its type. The "
            "call is not made again. Change the type back, and resume."
        )
        raise Park(cause=Failure(code="RESULT_NOT_RESTORED", message=message))


def snapshot(value: Any) -> Any:
    """A copy of the data in a value. Anything else, such as a model's private client, is shared."""
    if isinstance(value, dict | list | set):
        copied = copy.copy(value)
        if isinstance(copied, dict):
            for key, item in value.items():  # type: ignore[union-attr]
                copied[key] = snapshot(item)
        elif isinstance(copied, list):
            copied[:] = map(snapshot, value)
        return copied
    if type(value) is tuple:
        return tuple(map(snapshot, value))
    if _has_fields(value):
        copied = copy.copy(value)
        _set_fields(copied, snapshot(_fields(value)))
        return copied
    return value


def _merged(own: Any, before: Any, after: Any) -> Any:
    """`own` with the changes that turned `before` into `after`, made in place where possible.

    A coroutine goes on during its call, so it or another call may have changed `own` meanwhile.
    """
    if _is_same(before, after):
        return own
    if all(isinstance(each, dict) for each in (own, before, after)):
        for key in before.keys() - after.keys():
            own.pop(key, None)
        for key, value in after.items():
            if key not in before or not _is_same(before[key], value):
                own[key] = _merged(own[key], before.get(key), value) if key in own else value
        return own
    if all(isinstance(each, list | tuple) for each in (own, before, after)):
        if len(before) > min(len(own), len(after)):
            items = list(after)
        else:
            size = len(before)
            items = [*map(_merged, own, before, after), *own[size:], *after[size:]]
        if isinstance(own, tuple):
            return tuple(items)
        own[:] = items
        return own
    if all(isinstance(each, set) for each in (own, before, after)):
        own -= before - after
        own |= after - before
        return own
    if _has_fields(own) and type(own) is type(before) is type(after):
        _set_fields(own, _merged(_fields(own), _fields(before), _fields(after)))
        return own
    return after


def _is_same(one: Any, other: Any) -> bool:
    """Like `values.is_same`, but secrets may be among the parts, and private fields don't count."""
    if one is other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if type(one) is not type(other):
        return False
    if _has_fields(one):
        return _is_same(_fields(one), _fields(other))
    with contextlib.suppress(ValueError):
        return values.is_same(one, other)
    return False


def _can_change(value: Any) -> bool:
    return isinstance(value, dict | list | set | tuple) or _has_fields(value)


def _has_fields(value: Any) -> bool:
    """Whether it is a model or a dataclass. Our own never change."""
    kind = type(value)
    is_record = isinstance(value, BaseModel) or dataclasses.is_dataclass(kind)
    return is_record and not kind.__module__.startswith("orchestrator.")


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        return dict(record)
    return {field.name: getattr(record, field.name, None) for field in dataclasses.fields(record)}


def _set_fields(record: Any, fields: Mapping[str, Any]) -> None:
    """This passes by `frozen` and validators, since the values have been in such a record."""
    extra = getattr(record, "__pydantic_extra__", None)
    for name, value in fields.items():
        if extra is not None and name not in vars(record):
            extra[name] = value
        elif getattr(record, name, None) is not value:
            object.__setattr__(record, name, value)
