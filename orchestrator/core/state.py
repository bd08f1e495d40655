"""The state that a run's functions share, rebuilt from the run's log."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from pydantic import Field

from orchestrator.core import edits, jsontext
from orchestrator.core.edits import Edit
from orchestrator.core.events import Event, Fact, RunStarted, StepFact
from orchestrator.core.log import Log
from orchestrator.core.text import excerpt


class StateChanged(Fact):
    type = "state:changed"
    values: dict[str, Any] = Field(default_factory=dict)
    removed: tuple[str, ...] = ()
    """`values` and `removed` are about whole keys."""
    edits: tuple[Edit, ...] = ()
    """Changes inside a key's value."""
    by_operator: bool = False

    @classmethod
    def of(cls, changes: list[Edit]) -> "StateChanged":
        whole = [edit for edit in changes if len(edit.path) == 1 and edit.op in ("set", "remove")]
        keys = {edit.key for edit in whole}
        return cls(
            values={edit.key: edit.value for edit in whole if edit.op == "set"},
            removed=tuple(edit.key for edit in whole if edit.op == "remove"),
            edits=for_the_log([edit for edit in changes if edit.key not in keys]),
        )

    def as_edits(self) -> list[Edit]:
        return [
            *(Edit(op="set", path=(key,), value=value) for key, value in self.values.items()),
            *(Edit(op="remove", path=(key,)) for key in self.removed),
            *self.edits,
        ]

    def describe(self) -> str:
        return ", ".join(dict.fromkeys(edit.key for edit in self.as_edits()))


class StateClashed(StepFact):
    """Another step changed the same state first, so this one runs again."""

    type = "state:clashed"
    keys: tuple[str, ...]

    def describe(self) -> str:
        return f"{self.who} runs again, since {', '.join(self.keys)} changed meanwhile"


class StateDropped(StepFact):
    """A step's changes were dropped in favour of the stored values."""

    type = "state:dropped"
    edits: tuple[Edit, ...]

    def describe(self) -> str:
        dropped = (f"{e.op} {e} {excerpt(jsontext.as_text(e.value), 200)}" for e in self.edits)
        return f"{self.who}: {'; '.join(dropped)}"


def for_the_log(changes: list[Edit]) -> tuple[Edit, ...]:
    return tuple(edit.model_copy(update={"was": None}) for edit in changes)


class State(NamedTuple):
    data: dict[str, Any]
    """The values. They are shared with the log, so they must never be changed."""
    size: int
    """The size in bytes of JSON, to within a few for each change."""

    def after(self, changes: list[Edit]) -> "State":
        """The state after the changes. Only the lists and dicts on their paths are copied."""
        data, size = dict(self.data), self.size
        copied: set[edits.Path] = set()
        for edit in changes:
            size += edits.growth(edit, data)
            holder: Any = data
            for depth, part in enumerate(edit.path, 1):
                is_changed = depth < len(edit.path) or edit.op in ("append", "splice")
                if is_changed and edit.path[:depth] not in copied:
                    holder[part] = holder[part].copy()
                    copied.add(edit.path[:depth])
                holder = holder[part] if is_changed else None
            edits.apply(edit, data)
        return State(data, size)


_EMPTY = State({}, 0)


def state_after(log: Log, scope: int = 0) -> State:
    """The state of a scope at the end of the log. A nested team's own state starts empty."""
    by_scope: dict[int, State] = log.narrowed(_of_state).fold(_states_after, {})
    return by_scope.get(scope, _EMPTY)


def changes_since(log: Log, scope: int, position: int) -> list[StateChanged]:
    newer = takewhile(lambda event: event.id > position, reversed(log.narrowed(_of_state)))
    return [e.data for e in newer if e.scope == scope and isinstance(e.data, StateChanged)]


def _of_state(event: Event) -> Sequence[Event]:
    return (event,) if type(event.data) in (RunStarted, StateChanged) else ()


def _states_after(states: dict[int, State], event: Event) -> dict[int, State]:
    if type(event.data) is RunStarted:
        return {0: State(event.data.state, len(jsontext.encode(event.data.state)))}
    assert isinstance(event.data, StateChanged)
    return states | {event.scope: states.get(event.scope, _EMPTY).after(event.data.as_edits())}


def size_problem(size: int) -> str | None:
    if size <= jsontext.MAX_BYTES:
        return None
    return (
        f"the state would take {size / 2**20:.0f} MB, over its limit of "
        f"{jsontext.MAX_BYTES // 2**20} MB. Keep large data in a file or a store instead."
    )
