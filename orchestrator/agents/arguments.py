"""The arguments of a `ctx.call`, and the changes that its tool makes to them.

The changes are stored with the call's outcome, so that its caller sees them on replay too.
"""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from orchestrator.core import jsontext, values
from orchestrator.core.errors import StepError
from orchestrator.core.events import Failure
from orchestrator.core.step import Park
from orchestrator.core.values import Annotation

_Path = tuple[str, ...]
_Moved = Mapping[int, tuple[Any, Any]]
"""For the id of a part that has a new place: the caller's object for it, and what that held."""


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
        self._parts: dict[_Path, Any] = {}

    def leave_out(self, state: Any) -> bool:
        """Leave the caller's state to be recorded in another way. Returns whether it was given."""
        given = self._given
        self._given = {name: value for name, value in given.items() if value is not state}
        return len(self._given) < len(given)

    def begin(self) -> None:
        self._before, self._parts = snapshot(self._given), dict(_parts(self._given))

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
        changed = {name: self._given[name] for name in (*plain, *typed)}
        moves = _moves(self._parts, dict(_parts(changed)))
        return {"arguments": plain, "typed_arguments": typed, "argument_moves": moves}

    def replay(self, record: Mapping[str, Any]) -> None:
        """Make the tool's changes to the caller's arguments, unless it has done so itself."""
        if self._before is not None and self._callers is None:
            return
        typed = {k: self._read(k, data) for k, data in record.get("typed_arguments", {}).items()}
        after = {k: v for k, v in (record.get("arguments", {}) | typed).items() if k in self._given}
        own = {name: (self._callers or self._given)[name] for name in after}
        before = self._before or snapshot({name: self._given[name] for name in after})
        moved = _moved(record.get("argument_moves", ()), own, before, after)
        for name in after:
            _merged(own[name], before[name], after[name], moved)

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
        with contextlib.suppress(TypeError):  # from a subclass that is frozen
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


def _parts(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """A value and all in it that can change, each with the keys that lead to it."""
    if _can_change(value):
        yield path, value
        inside = _fields(value) if _has_fields(value) else value
        for key, item in inside.items() if isinstance(inside, dict) else enumerate(inside):
            yield from _parts(item, (*path, str(key)))


def _moves(before: Mapping[_Path, Any], now: Mapping[_Path, Any]) -> list[list[Any]]:
    """Each path that leads to another object than before, and where that was, unless it is new.

    Values alone can't tell a sorted list from one whose items were each rewritten.
    """
    same = {(), *(path for path, part in now.items() if before.get(path) is part)}
    stayed = {path for path in same if path[:-1] in same}
    was_at = {id(part): list(path) for path, part in before.items() if path not in stayed}
    return [[list(path), was_at.pop(id(now[path]), None)] for path in now if path not in stayed]


def _moved(moves: list[list[Any]], own: Any, before: Any, after: Any) -> _Moved:
    owns, befores, afters = (dict(_parts(each if moves else None)) for each in (own, before, after))
    moved = {}
    for to, source in moves:
        path = tuple(source or to)
        if tuple(to) in afters:
            # A new part goes into a copy, since the caller may still hold the one that it replaced.
            target = owns.get(path) if source else snapshot(owns.get(path))
            moved[id(afters[tuple(to)])] = target, None if target is None else befores.get(path)
    return moved


def _merged(own: Any, before: Any, after: Any, moved: _Moved) -> Any:
    """`own` with the changes that turned `before` into `after`, made in place where possible.

    A coroutine goes on during its call, so it or another call may have changed `own` meanwhile.
    """
    own, before = moved.get(id(after), (own, before))
    merged = functools.partial(_merged, moved=moved)
    if _is_same(before, after):
        return own
    if all(isinstance(each, dict) for each in (own, before, after)):
        for key in before.keys() - after.keys():
            own.pop(key, None)
        for key, value in after.items():
            if key not in before or not _is_same(before[key], value):
                own[key] = merged(own.get(key), before.get(key) if key in own else None, value)
        return own
    if all(isinstance(each, list | tuple) for each in (own, before, after)):
        if len(before) > min(len(own), len(after)):
            items = [merged(None, None, item) for item in after]
        else:
            size = len(before)
            added = (merged(None, None, item) for item in after[size:])
            items = [*map(merged, own, before, after), *own[size:], *added]
        if isinstance(own, tuple):
            return tuple(items)
        own[:] = items
        return own
    if all(isinstance(each, set) for each in (own, before, after)):
        own -= before - after
        own |= after - before
        return own
    if _has_fields(own) and type(own) is type(before) is type(after):
        _set_fields(own, merged(_fields(own), _fields(before), _fields(after)))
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
        return dict(BaseModel.__iter__(record))  # it may have `keys` or `__iter__` of its own
    return {field.name: getattr(record, field.name, None) for field in dataclasses.fields(record)}


def _set_fields(record: Any, fields: Mapping[str, Any]) -> None:
    """This passes by `frozen` and validators, since the values have been in such a record."""
    extra = getattr(record, "__pydantic_extra__", None)
    for name, value in fields.items():
        if extra is not None and name not in vars(record):
            extra[name] = value
        elif getattr(record, name, None) is not value:
            object.__setattr__(record, name, value)
