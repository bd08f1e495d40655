"""The journal with which a fork's unfinished steps start."""

from collections.abc import Sequence
from typing import Any

from orchestrator.core.children import ChildrenStarted
from orchestrator.core.events import Event
from orchestrator.core.waits import WaitStarted
from orchestrator.store import calls
from orchestrator.store.tables import CallRow

_Place = tuple[int, str]


def journal_of_fork(
    begun: Sequence[CallRow], kept: Sequence[CallRow], log: Sequence[Event], now: float
) -> list[dict[str, Any]]:
    """The rows of the `kept` calls, and one for each other call that had been reached by the cut.

    `begun` is the whole journal of the steps that will run again, and `log` ends at the cut. A
    reached call keeps its place, so that the finished calls inside it and beside it are found.
    """
    settled = {(call.step, call.place) for call in kept}
    waits = (e.data for e in log if isinstance(e.data, WaitStarted | ChildrenStarted))
    reached = {(wait.step, wait.place) for wait in waits}
    reached |= {(call.step, around) for call in kept for around in calls.places_around(call.place)}
    last_made: dict[_Place, int] = {}
    """For each function, the turn after which it made the last of its reached calls."""
    for call in begun:
        if call.parent is not None and (call.step, call.place) in reached:
            function = call.step, call.parent
            last_made[function] = max(last_made.get(function, -1), call.made_after or 0)

    def as_of_the_cut(call: CallRow) -> dict[str, Any]:
        is_later = (call.cancelled_after or 0) > last_made.get((call.step, call.parent or ""), -1)
        return vars(call) | ({"cancelled_after": None} if is_later else {})

    unmade = {
        (call.step, call.place): _unmade(as_of_the_cut(call), now - log[-1].time.timestamp())
        for call in calls.as_asked(begun)
        if (call.step, call.place) not in settled
        and call.parent is not None
        and (call.made_after or 0) <= last_made.get((call.step, call.parent), -1)
    }
    return [*map(as_of_the_cut, kept), *unmade.values()]


def rows_as_asked(journal: Sequence[CallRow], kept: Sequence[CallRow]) -> list[dict[str, Any]]:
    """For each kept call whose arguments a person changed, a first row with its caller's."""
    own = {id(call) for call in kept}
    return [
        _unmade(vars(asked) | {"cancelled_after": None}, 0)
        for call, asked in zip(journal, calls.as_asked(journal), strict=True)
        if id(call) in own and asked is not call
    ]


def _unmade(call: dict[str, Any], since_the_cut: float) -> dict[str, Any]:
    """The fork may have other code, so it need not make this call. A sleep keeps its end."""
    same = ("step", "place", "parent", "task", "made_after", "cancelled_after", "attempt")
    same_content = ("kind", "name", "agent", "request", "variant", "started_at")
    due_at = call["due_at"] and call["due_at"] + since_the_cut * (call["kind"] == "signal")
    columns = {name: call[name] for name in (*same, *same_content)}
    return calls.BLANK | columns | {"epoch": 0, "exempt": True, "due_at": due_at}
