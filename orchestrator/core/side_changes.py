"""What a call changes in its caller's data, other than through its own view of the state.

For example, a tool may append to a list that it was given, or that it closes over.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from orchestrator.core.edits import Edit
from orchestrator.core.state_view import StateView


class ArgumentChanges(Protocol):
    def begin(self) -> None: ...

    def record(self) -> dict[str, Any]: ...

    def replay(self, record: Mapping[str, Any]) -> None: ...


class SideChanges:
    """The changes are stored with the call's outcome, so that a replay can make them again."""

    def __init__(
        self, arguments: ArgumentChanges | None, watched: StateView | None, held: Sequence[Any] = ()
    ) -> None:
        """Prepare to record one call's changes.

        `watched` is the caller's view, if the call may refer to a part of it. `held` is the data
        that the function carries, and is given only if the caller runs on during the call.
        """
        self.arguments, self._watched, self._held = arguments, watched, held
        self.state_edits: Callable[[], list[Edit]] = list
        self.ran_here = False
        """Whether the call has really run in this process, so that there is nothing to replay."""

    def begin(self) -> None:
        self.ran_here = True
        if self.arguments:
            self.arguments.begin()
        if (view := self._watched) is not None:
            changes = view.watch()
            self.state_edits = (lambda: self._unsure(changes(), view)) if self._held else changes

    def _unsure(self, changes: list[Edit], view: StateView) -> list[Edit]:
        """The changes to the data that the function carries, marked so that they clash on replay.

        The caller may have made them, and would then make them again. So the run pauses, and
        nothing is guessed.
        """
        ids = set(map(id, self._held))
        keys = {edit.key for edit in changes}
        held = {key for key in keys if id(view) in ids or _has_any(dict.get(view, key), ids)}
        return [edit.model_copy(update={"was": "unsure"}) for edit in changes if edit.key in held]


def _has_any(data: Any, ids: set[int]) -> bool:
    if not isinstance(data, dict | list):
        return False
    inside = data.values() if isinstance(data, dict) else data
    return id(data) in ids or any(_has_any(item, ids) for item in inside)


def data_held_by(function: Callable[..., Any]) -> list[Any]:
    """The lists and dicts in a function's closure, defaults, partial arguments or object."""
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
    """Whether a function carries data of its own, as a closure, a partial or a method does."""
    function = inspect.unwrap(function, stop=inspect.ismethod)
    if not inspect.isfunction(function):
        return True
    is_local = "<locals>" in function.__qualname__
    return bool(function.__closure__ or (is_local and function.__defaults__))
