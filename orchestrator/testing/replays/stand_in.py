"""The stand-in answers for a replay's models and tools. It implements the engine's `Playback`."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NoReturn

from orchestrator.core import jsontext
from orchestrator.core.conversations import Entry, History, HistorySummarised
from orchestrator.core.errors import StepError, UsageError
from orchestrator.core.events import Failure, start_of
from orchestrator.core.exchange import ToolSpec
from orchestrator.core.recordings import (
    RecordedCall,
    RecordedConversation,
    RecordedStep,
)
from orchestrator.core.result import ENDED
from orchestrator.core.step import Outcome, Park
from orchestrator.engine.step.claim import Claim, TimedOut
from orchestrator.engine.step.entries import CallIntent
from orchestrator.engine.step.frames import LiveCall
from orchestrator.engine.step.playback import PlayedOutcome
from orchestrator.store.calls import unescaped
from orchestrator.testing.replays import matches
from orchestrator.testing.replays.matches import Matches, Pair, RunMatch
from orchestrator.testing.replays.order import Order
from orchestrator.testing.replays.setup import Setup

NOT_RECORDED, RECORDING_ENDS = "NOT_RECORDED", "RECORDING_ENDS"
_POLL_SECONDS, _LEEWAY_SECONDS = 0.005, 1.0


class NoDeps:
    """This takes the place of a team's deps, whose function may well open a connection."""

    def __repr__(self) -> str:
        return "NoDeps()"

    def _refuse(self, *args: Any) -> NoReturn:
        raise UsageError(
            "a replay makes no deps, and this code used them outside a tool. Use them in a "
            "function that ctx.call calls, or give replay(..., deps=) something in their place."
        )

    __getitem__ = __call__ = __iter__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


class StandIn:
    def __init__(
        self, setup: Setup, found: Matches, catch_up: Callable[[str, float], None]
    ) -> None:
        """`catch_up(run_id, time)` gives a run all that had come from outside by then."""
        self.deps, self.has_live_models = setup.deps, setup.is_live
        self._setup, self._recording = setup, setup.recording
        self._found, self._catch_up = found, catch_up
        self._orders = {run.id: Order(run) for run in found.recording.runs if run.is_played}
        self._hung: set[tuple[str, int, str]] = set()
        self._ending: dict[Claim, RecordedStep] = {}

    def started_at(self, claim: Claim) -> datetime:
        self._step_of(claim)  # so that steps are paired in the order in which they start
        recorded = self._run_of(claim).recorded
        return (self._recording.events_of(recorded) if recorded else claim.log)[0].time

    def conversation(self, claim: Claim) -> tuple[str | None, History | None]:
        recorded = None if claim.run_row.parent_id else self._recording.origin.conversation
        return (recorded.id, _History(recorded)) if recorded else (None, None)

    def served_tools(self, run_id: str, agent: str) -> list[ToolSpec]:
        recorded = self._found.runs[run_id].recorded
        return list(self._setup.tools.get((recorded.id, agent), ())) if recorded else []

    @contextlib.contextmanager
    def call(
        self, claim: Claim, place: str, entry: CallIntent, live: LiveCall | None
    ) -> Iterator[Callable[[], Outcome] | None]:
        is_live = entry.kind == "model" and self.has_live_models
        if is_live or entry.kind not in ("model", "tool", "recall"):
            yield None
            return
        run, pair = self._run_of(claim), self._pair(claim, place, entry, live)
        is_refused = entry.kind == "tool" and entry.state is None  # for its arguments, say
        yield None if is_refused else partial(self._answer, claim, entry, live, pair)
        if run.recorded and pair.recorded:
            self._orders[run.recorded.id].note_over(pair.recorded)

    def step_ends(self, claim: Claim) -> None:
        if (step := self._step_of(claim)) and step.began and step.ended:
            run = self._run_of(claim)
            assert run.recorded is not None
            own = self._setup.calls.get((run.recorded.id, step.number), ())
            self._orders[run.recorded.id].note_over(*own)
            self._wait_for_its_turn(claim, step.began, step.ended)
            self._ending[claim] = step

    def claim_ended(self, claim: Claim) -> None:
        if (step := self._ending.pop(claim, None)) and (run := self._run_of(claim).recorded):
            self._orders[run.id].note_over(step)

    def _run_of(self, claim: Claim) -> RunMatch:
        if parent := claim.run_row.parent_id:
            self._found.add_child(claim.run_id, parent, claim.run_row.team, start_of(claim.log))
        return self._found.runs[claim.run_id]

    def _step_of(self, claim: Claim) -> RecordedStep | None:
        self._run_of(claim)
        keys = matches.step_keys(claim.row.type, claim.work.agent, claim.work.task)
        return (
            None if claim.row.delivery else self._found.step(claim.run_id, claim.row.number, keys)
        )

    def _pair(self, claim: Claim, place: str, entry: CallIntent, live: LiveCall | None) -> Pair:
        run, step, request = (
            self._run_of(claim),
            self._step_of(claim),
            jsontext.decode(entry.request),
        )
        name, task, at = (
            unescaped(entry.name),
            claim.work.task,
            (step.number if step else None, place),
        )
        if entry.kind == "model":
            keys = matches.model_keys(entry.agent, request["id"] if request else "", task, at)
        else:
            keys = matches.tool_keys(entry.kind, name, request, task, at)
        with self._found.lock:
            if (key := (claim.row.number, place, claim.row.attempt)) not in run.by_call:
                caller = live.plan.caller if live else ""
                pair = Pair(claim.row.number, place, run.calls.take(keys), caller=caller)
                if pair.recorded is None:
                    pair.is_new = True
                    pair.recorded = run.results.get((name, matches.arguments_key(request)))
                run.by_call[key] = pair
            return run.by_call[key]

    def _answer(
        self, claim: Claim, entry: CallIntent, live: LiveCall | None, pair: Pair
    ) -> Outcome:
        call = pair.recorded
        if self._hung_until_its_timeout(claim, pair):
            pair.is_new = False
            claim.interrupt(TimedOut())
            raise claim.interrupted.result()
        if call and not pair.is_new:
            began = min(call.started, call.rivals_started or math.inf)
            self._wait_for_its_turn(claim, began, call.finished or call.started)
            if call.was_cancelled or call.outcome is None:
                self._wait_to_be_stopped(claim, live, call)
        if call and call.outcome is not None:
            return PlayedOutcome(None, call.usage, record=call.outcome)
        if entry.kind == "recall" and entry.name == "memory":
            return Outcome([])
        if self._recording.is_cut_short or (call and self._recording.runs[0].status == "waiting"):
            pair.is_new = False
            if (run := self._run_of(claim).recorded) and not self.has_live_models:
                # Parking holds up the run's other work, some of which may have got further.
                self._orders[run.id].wait_for_others(0, math.inf, claim.interrupted.done)
            raise Park(cause=Failure(code=RECORDING_ENDS, message="the recording ends here."))
        message = f"this call of {unescaped(entry.name)} is not in the recording, and is not made."
        return Outcome(StepError(message, code=NOT_RECORDED, retry=False))

    def _hung_until_its_timeout(self, claim: Claim, pair: Pair) -> bool:
        """Only its last start is recorded, which stands for those of all the attempts."""
        run, call = self._run_of(claim).recorded, pair.recorded
        here = claim.run_id, pair.step, pair.place
        timeout = self._setup.timeouts[run.id].get(call.step) if run and call else None
        if call and timeout and not call.was_cancelled and timeout < (call.finished or math.inf):
            self._hung.add(here)
        return here in self._hung

    def _wait_for_its_turn(self, claim: Claim, began: float, ended: float) -> None:
        if (run := self._run_of(claim).recorded) and not self.has_live_models:
            self._orders[run.id].wait_for_others(began, ended, claim.interrupted.done)
        if claim.interrupted.done():  # it must not end out of turn in the moment of a crash
            raise claim.interrupted.result()
        self._catch_up(claim.run_id, ended)

    def _wait_to_be_stopped(self, claim: Claim, live: LiveCall | None, call: RecordedCall) -> None:
        """A call that lost a race, or was cancelled with its run, must not win this time."""
        run = self._run_of(claim).recorded
        assert run is not None
        step = self._setup.steps[run.id, call.step]
        last = self._recording.events_of(run)[-1].time.timestamp()
        if call.outcome is None and not call.was_cancelled:
            if self._recording.runs[0].status not in ENDED:
                return
            self._catch_up(claim.run_id, min(step.ended or math.inf, last) + 1e-3)
        lasted = (call.finished or step.ended or last) - call.started
        deadline = time.monotonic() + _LEEWAY_SECONDS + (lasted if call.was_cancelled else 0)
        while time.monotonic() < deadline and (live is None or live.is_open):
            if claim.interrupted.done():
                raise claim.interrupted.result()
            time.sleep(_POLL_SECONDS)


class _History:
    def __init__(self, recorded: RecordedConversation) -> None:
        self._recorded = recorded

    def __len__(self) -> int:
        return len(self._recorded.entries)

    def since(self, first: int) -> Sequence[Entry]:
        return [tuple(entry) for entry in self._recorded.entries[first:]]

    def summary(self) -> HistorySummarised | None:
        return self._recorded.summary
