"""What a call changes of its caller's data, other than through its own view of the state."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from orchestrator.core import edits, jsontext, values
from orchestrator.core.edits import Edit
from orchestrator.core.state_view import StateView


class SideChanges:
    """They are stored with the call's outcome, since a replay must leave the caller the same."""

    def __init__(
        self, arguments: Mapping[str, Any], watched: StateView | None, held: Sequence[Any] = ()
    ) -> None:
        """`watched` is the caller's view, if the call may hold a part of it. `held` is what the
        call carries, and is given only if its caller goes on while it is at work."""
        self._arguments, self._watched, self._held = arguments, watched, held
        self._before: dict[str, str] = {}
        self.in_the_state: Callable[[], list[Edit]] = list
        self.are_made = False
        """The call itself has run here, so that there is nothing to replay."""

    def begin(self) -> None:
        self.are_made, self._before = True, self._encoded()
        if (view := self._watched) is not None:
            changes = view.watch()
            self.in_the_state = (lambda: self._unsure(changes(), view)) if self._held else changes

    def _unsure(self, changes: list[Edit], view: StateView) -> list[Edit]:
        """The changes to what the call holds. Its caller may have made them, and would make them
        again, so they are marked to clash in a replay: the run pauses, and no guess is made."""
        ids = set(map(id, self._held))
        keys = {edit.key for edit in changes}
        held = {key for key in keys if id(view) in ids or _has_any(dict.get(view, key), ids)}
        return [edit.model_copy(update={"was": "unsure"}) for edit in changes if edit.key in held]

    def in_arguments(self) -> dict[str, Any]:
        now = self._encoded() if self.are_made else {}
        return {k: jsontext.decode(text) for k, text in now.items() if text != self._before.get(k)}

    def replay(self, arguments: Mapping[str, Any]) -> None:
        for name, changed in arguments.items():
            edits.become(self._arguments.get(name), changed)

    def _encoded(self) -> dict[str, str]:
        return {
            name: jsontext.encode(value)
            for name, value in self._arguments.items()
            if (type(value) in (list, dict) or self._is_unwatched_view(value))
            and values.data_problem(value) is None
        }

    def _is_unwatched_view(self, value: Any) -> bool:
        return isinstance(value, StateView) and value is not self._watched


def _has_any(data: Any, ids: set[int]) -> bool:
    if not isinstance(data, dict | list):
        return False
    inside = data.values() if isinstance(data, dict) else data
    return id(data) in ids or any(_has_any(item, ids) for item in inside)


def data_held_by(function: Callable[..., Any]) -> list[Any]:
    """The lists and dicts in its closure, its defaults, a partial's arguments, or its object."""
    function = inspect.unwrap(function, stop=inspect.ismethod)
    if isinstance(function, functools.partial):
        found = [*function.args, *function.keywords.values(), *data_held_by(function.func)]
    elif inspect.isfunction(function):
        found = [*(function.__defaults__ or ())]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # its name has yet to be assigned
                found.append(cell.cell_contents)
    else:
        owner = getattr(function, "__self__", function)
        found = [owner, *getattr(owner, "__dict__", {}).values()]
    return [value for value in found if isinstance(value, dict | list)]


def may_hold_state(function: Callable[..., Any]) -> bool:
    """Whether it carries data of its own: a closure, a partial, or a method's object."""
    function = inspect.unwrap(function, stop=inspect.ismethod)
    if not inspect.isfunction(function):
        return True
    is_local = "<locals>" in function.__qualname__
    return bool(function.__closure__ or (is_local and function.__defaults__))
