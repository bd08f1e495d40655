"""`ctx.state`: one step's or one call's own view of the shared state."""

import contextlib
import marshal
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from orchestrator.core import edits, jsontext, values
from orchestrator.core.edits import ABSENT, Edit
from orchestrator.core.errors import StepError

current_view: ContextVar["StateView | None"] = ContextVar("current_view", default=None)
"""The view of the innermost call that this thread or coroutine is in."""


class StateView(dict[str, Any]):
    """A dict that copies a key's value when it is first read, so an unread key costs nothing.

    `changes` compares only the keys that were read or written.
    """

    def __init__(self, around: dict[str, Any]) -> None:
        super().__init__(dict.items(around))
        self.around = around
        """The caller's view, or the state as it is stored."""
        self._before: dict[str, Any] = {}
        """The value of each key when it was first used. It is packed if the key was read."""
        self._copies: dict[str, Any] = {}
        self._defaults: dict[str, Any] = {}
        self.read: set[object] = set()
        """The keys that were looked for, whether or not they were there."""

    def __contains__(self, key: object) -> bool:
        self.read.add(key)
        return super().__contains__(key)

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        value = super().__getitem__(key)
        if key not in self._before:
            self._before[key] = before = _packed(key, value)[0]
            value = self._copies[key] = marshal.loads(before)
            super().__setitem__(key, value)
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        self._before.setdefault(key, super().get(key, ABSENT))
        super().__setitem__(key, value)

    def __delitem__(self, key: str) -> None:
        self._before.setdefault(key, super().__getitem__(key))
        super().__delitem__(key)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            if key not in self._before and type(default) in (list, dict) and not default:
                self._defaults[key], self._copies[key] = type(default)(), default
            self[key] = default
        return self[key]

    # From here on, dict's own methods would hand out values that have not been copied.

    def __iter__(self) -> Iterator[str]:
        """Overriding this makes `dict(view)` and `**view` read each key through `__getitem__`."""
        return super().__iter__()

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def pop(self, key: str, default: Any = ABSENT) -> Any:
        if key not in self and default is not ABSENT:
            return default
        value = self[key]
        del self[key]
        return value

    def update(self, *others: Any, **more: Any) -> None:
        for key, value in dict(*others, **more).items():
            self[key] = value

    def items(self) -> Any:
        return dict.items(self._all_read())

    def values(self) -> Any:
        return dict.values(self._all_read())

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def popitem(self) -> tuple[str, Any]:
        key = next(reversed(self), "")
        return key, self.pop(key)

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def __ior__(self, other: Any) -> "StateView":  # type: ignore[override,misc]
        self.update(other)
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def _all_read(self) -> "StateView":
        for key in list(self):
            self[key]
        return self

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        token = current_view.set(self)
        try:
            yield
        finally:
            current_view.reset(token)

    def is_inside(self, other: dict[str, Any]) -> bool:
        around = self.around
        return around is other or (isinstance(around, StateView) and around.is_inside(other))

    def watch(self) -> Callable[[], list[Edit]]:
        """Return a function that lists the changes made from now on. It can raise StepError."""
        used = {key: dict.get(self, key, ABSENT) for key in self._before}
        before = {}
        for key, value in used.items():
            with contextlib.suppress(StepError):  # it may still become JSON data
                before[key] = value if value is ABSENT else _packed(key, value)[0]

        def used_later(found: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in found.items() if key not in used}

        def since() -> list[Edit]:
            later = StateView(self)
            later._before = before | used_later(self._before)
            later._copies = used | used_later(self._copies)
            later._defaults = used_later(self._defaults)
            return later.changes()[0]

        return since

    def changes(self) -> tuple[list[Edit], int]:
        """The edits made to this view, and by how many bytes they would grow the state.

        Raises StepError if the view now holds something that isn't JSON data.
        """
        found, growth = [], 0
        for key, before in list(self._before.items()):
            new = super().get(key, ABSENT)
            if type(key) is not str:
                raise _not_data(key, "its key is not text")
            is_in_place = new is self._copies.get(key, ABSENT)
            packed, new = (None, new) if new is ABSENT else _packed(key, new)
            was_read = key in self._copies and before is not ABSENT
            if was_read and packed == before:
                continue
            if was_read and packed and (more := edits.appended(before, packed, new)):
                around, made = {key: new}, [Edit(op="append", path=(key,), value=more)]
            else:
                old = marshal.loads(before) if was_read else before
                around = {} if old is ABSENT else {key: old}
                made = self._edits(key, around, new, is_in_place)
            for edit in made:
                was, value = edit.mark(around), _as_data(edit, new)
                found.append(edit.model_copy(update={"was": was, "value": value}))
                growth += edits.growth(found[-1], around)
        return found, growth

    def _edits(self, key: str, around: dict[str, Any], new: Any, is_in_place: bool) -> list[Edit]:
        """The edits to one key. An empty value from `setdefault` is also put into `around`."""
        made = []
        if key in self._defaults and is_in_place:
            around[key] = self._defaults[key]
            made = [Edit(op="default", path=(key,), value=around[key])]
        found = list(edits.between(around.get(key, ABSENT), new, (key,)))
        # `state[key] = state[key] + more` appends too. Any other assignment replaces the value.
        extends = key in self._copies and all(edit.op == "append" for edit in found)
        if found and not (is_in_place or extends or new is ABSENT):
            return [Edit(op="set", path=(key,), value=new)]
        return made + found


def clashes(changes: list[Edit], state: dict[str, Any]) -> list[Edit]:
    """The changes that were computed from other values than this state now holds."""
    found, state = [], {edit.key: edits.value_at(state, edit.path[:1]) for edit in changes}
    state = {key: value for key, value in state.items() if value is not ABSENT}
    for edit in changes:
        if edit.was is not None and edit.mark(state) != edit.was:
            found.append(edit)
        elif edit.op == "default":
            edits.apply(edit, state)
    return found


def _packed(key: str, value: Any) -> tuple[bytes, Any]:
    """The value's packed bytes, and the value in the form that was packed."""
    try:
        return edits.packed(value), value
    except ValueError:
        if problem := values.data_problem(value):
            raise _not_data(key, problem) from None
        return _packed(key, jsontext.plain(value))  # it holds a message's metadata, or such


def _as_data(edit: Edit, whole: Any) -> Any:
    if values.data_problem(edit.value, depth=len(edit.path) - 1):
        raise _not_data(edit.key, values.data_problem(whole) or values.TOO_DEEP)
    return jsontext.plain(edit.value)


def _not_data(key: object, problem: str) -> StepError:
    message = f"ctx.state[{key!r}] can't be stored ({problem}). Keep only JSON data there."
    return StepError(message, code="INVALID_STATE", retry=False)
