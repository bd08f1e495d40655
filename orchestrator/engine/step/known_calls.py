"""What a claim knows of its step's calls: the rows that it found, and what has become of them."""

from collections import defaultdict
from collections.abc import Sequence

from orchestrator.engine.step.entries import JournalledCall, order_of
from orchestrator.store import calls
from orchestrator.store.tables import CallRow


class KnownCalls:
    def __init__(self, rows: Sequence[CallRow]) -> None:
        self.found = {row.place: row for row in calls.as_asked(rows)}
        """The newest row of each place that earlier claims have used."""
        self.settled = {row.place: row for row in rows if row.outcome is not None}
        """The rows that have an outcome, by place. Of this claim's own, only waits are kept."""
        self.cancels = {r.place: r.cancelled_after for r in rows if r.cancelled_after is not None}
        self.unhanded: dict[str, CallRow] = {}
        """This claim's outcomes that have not been handed over."""
        self.places_of_lines: dict[int, str] = {}
        """The outcomes that an agent loop has been given, by their hash as a line of a prompt."""
        turns = (n for row in rows for n in (row.turn, row.made_after, row.cancelled_after))
        self.last_turn = max(filter(None, turns), default=0)
        effects = filter(calls.is_binding, rows)
        self._with_effect = {place for row in effects for place in calls.places_around(row.place)}
        self._by_parent: defaultdict[str | None, list[CallRow]] = defaultdict(list)
        for row in self.found.values():
            self._by_parent[row.parent].append(row)
        self.count = len(self.found) - len(self._by_parent[None])
        self.open_waits = [
            row
            for row in self.found.values()
            if row.kind in (*calls.TIMED_WAITS, "request") and row.finished_at is None
            if self._is_wanted(row.place)
        ]
        """The waits that earlier claims have left open."""
        self._waits_inside: defaultdict[str, dict[str, CallRow]] = defaultdict(dict)
        for row in self.open_waits:
            for around in calls.places_around(row.place)[1:]:
                self._waits_inside[around][row.place] = row

    def has_any_under(self, place: str) -> bool:
        return place in self._by_parent

    def made_by(self, parent: str) -> list[JournalledCall]:
        """The calls that the function at this place has made in earlier claims, oldest first."""
        return [
            JournalledCall.of(
                row,
                turn=self.settled.get(row.place, row).turn,
                cancelled_after=self.cancels.get(row.place),
                had_effect=row.place in self._with_effect,
            )
            for row in sorted(self._by_parent.get(parent, ()), key=lambda row: order_of(row.place))
        ]

    def replies_to_act_on(self) -> dict[str, float]:
        """When each reply came whose call has yet to finish, by its place."""
        return {
            place: row.finished_at or 0
            for place, row in self.settled.items()
            if row.kind == "request" and self._is_wanted(place.rpartition(".")[0])
        }

    def note_handed(self, place: str) -> None:
        self.unhanded.pop(place, None)
        if self._waits_inside:
            for around in calls.places_around(place)[1:]:
                self._waits_inside[around].pop(place, None)

    def take_waits_inside(self, place: str) -> list[CallRow]:
        """Those of the `open_waits` inside a call that have not been handed over."""
        return list(self._waits_inside.pop(place, {}).values())

    def cancelled_outcomes(self) -> list[CallRow]:
        """The calls that finished though they were cancelled."""
        finished = self.settled | self.unhanded if self.cancels else {}
        return [finished[place] for place in list(self.cancels) if place in finished]

    def _is_wanted(self, place: str) -> bool:
        """Whether neither this call nor one around it has finished or been cancelled."""
        return not any(p in self.settled or p in self.cancels for p in calls.places_around(place))
