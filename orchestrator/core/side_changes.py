"""What a call changes of its caller's data, other than through its own view of the state."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.core import edits, jsontext, values
from orchestrator.core.edits import Edit
from orchestrator.core.state_view import StateView


class SideChanges:
    """They are stored with the call's outcome, since a replay must leave the caller the same."""

    def __init__(self, arguments: Mapping[str, Any], watched: StateView | None) -> None:
        """`watched` is the caller's view, if the call may hold a part of it."""
        self._arguments, self._watched = arguments, watched
        self._before: dict[str, str] = {}
        self.in_the_state: Callable[[], list[Edit]] = list
        self.are_made = False
        """The call itself has run here, so that there is nothing to replay."""

    def begin(self) -> None:
        self.are_made, self._before = True, self._encoded()
        if self._watched is not None:
            self.in_the_state = self._watched.watch()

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


def may_hold_state(function: Callable[..., Any]) -> bool:
    """Whether it carries data of its own: a closure, a partial, or a method's object."""
    function = inspect.unwrap(function, stop=inspect.ismethod)
    if not inspect.isfunction(function):
        return True
    is_local = "<locals>" in function.__qualname__
    return bool(function.__closure__ or (is_local and function.__defaults__))
