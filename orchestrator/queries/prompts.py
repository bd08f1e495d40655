"""Rebuilding what a run's models were sent. `core/sent_prompts.py` has the stored form."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.agents import history
from orchestrator.agents.prompt_log import lines_of
from orchestrator.core import jsontext, sent_prompts
from orchestrator.core.log import Log
from orchestrator.core.sent_prompts import Line
from orchestrator.core.transcript import transcript, with_own_calls
from orchestrator.engine.run.cache import Cache
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.history import StoredHistory, Stretch
from orchestrator.engine.step.entries import order_of
from orchestrator.store import calls
from orchestrator.store.tables import CallRow, RunRow, StepRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import nested_flows, views


@dataclass(frozen=True)
class Prompt:
    head: dict[str, Any]
    """Its `instructions`, `tools` and `settings`."""
    lines: Sequence[Line]

    def as_request(self) -> dict[str, Any]:
        return self.head | {"messages": [line.as_message() for line in self.lines]}


class Prompts:
    """The prompts of one run. A step's are rebuilt together, when the first is asked for."""

    def __init__(
        self,
        engine: Engine,
        tx: Transaction,
        run: RunRow,
        log: Log,
        steps: dict[int, StepRow],
        rows: Sequence[CallRow],
    ) -> None:
        self._engine, self._tx, self._run, self._log, self._steps = engine, tx, run, log, steps
        self._histories: Cache[Stretch] = Cache(2**40)
        self._by_step: dict[int, list[CallRow]] = {}
        for row in rows:
            self._by_step.setdefault(row.step, []).append(row)
        stored = (each for row in rows for each in _stored_in(row))
        self._heads = {each["head"]: each["new_head"] for each in stored if "new_head" in each}
        self._of_step = functools.lru_cache(maxsize=8)(self._rebuild)
        self._view = functools.cache(functools.partial(views.view, log))

    def of(self, row: CallRow) -> Prompt | None:
        """None for a call from before prompts were recorded, or one whose texts are gone."""
        stored = next(reversed(_stored_in(row)), None)
        lines = self._of_step(row.step).get(stored["id"]) if stored else None
        head = self._heads.get(stored["head"]) if stored else None
        return None if lines is None or head is None else Prompt(head, lines)

    def _rebuild(self, number: int) -> dict[str, list[Line]]:
        step, rows = self._steps[number], self._by_step[number]
        ended = {row.place: row for row in sorted(rows, key=lambda row: row.outcome is not None)}
        quotations = dict(self._view(step.scope).gather(sent_prompts.quotable_in))
        found: dict[str, list[Line]] = {}
        is_masked = False

        def line_at(place: str) -> Line:
            row = ended[place]
            record = jsontext.decode(row.outcome or row.forgotten or "{}")
            return Line.of_outcome(row.kind, calls.unescaped(row.name), record)

        def source(stored: dict[str, Any], agent: str, name: str) -> list[Line]:
            if name == "on":
                return found[stored["on"]]
            return self._said(step, agent, stored["said"])

        for row in sorted(rows, key=lambda row: (order_of(row.place), row.epoch)):
            for stored in _stored_in(row):
                of_row = functools.cache(functools.partial(source, stored, row.agent))
                is_masked |= "masked" in stored
                with contextlib.suppress(KeyError):
                    lines = sent_prompts.unpacked(stored["lines"], of_row, line_at, quotations)
                    if is_masked or sent_prompts.id_of(lines) == stored["id"]:
                        found[stored["id"]] = lines
        return found

    def _said(self, step: StepRow, agent: str, first: int) -> list[Line]:
        log, root = self._log, self._engine.team(self._tx, step.definition)
        teams = nested_flows.lineage(root, views.path_of(log, step.scope))
        key = self._run.conversation if views.sees_history(log, teams, step.scope) else None
        earlier = StoredHistory(key, log, self._histories, lambda query: query(self._tx))
        view = self._view(step.scope)
        own = with_own_calls(transcript(view), view, agent)
        return lines_of(agent, history.entries_from(first, earlier, view, own, agent))


def _stored_in(row: CallRow) -> list[dict[str, Any]]:
    """What a model call was to be sent, and then what a fallback was sent in its place."""
    if row.kind != "model" or not isinstance(request := jsontext.decode(row.request), dict):
        return []
    outcome = row.outcome or ""
    value = jsontext.decode(outcome).get("value") if '"sent":' in outcome else None
    return [request, *([value["sent"]] if isinstance(value, dict) and "sent" in value else [])]
