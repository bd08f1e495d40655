"""How a replay differs from its recording, in words that say where."""

import difflib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.events import Event, start_of
from orchestrator.core.recordings import Reached, RecordedCall, RecordedRun, RecordedStep, Recording
from orchestrator.core.text import excerpt
from orchestrator.core.transcript import MessageReceived
from orchestrator.engine.step.scheduler import THREAD
from orchestrator.store.calls import CHILDREN
from orchestrator.testing.replays.matches import Pair, RunMatch, arguments_key, as_data
from orchestrator.testing.replays.session import Played
from orchestrator.testing.replays.stand_in import RECORDING_ENDS

OTHER_ORDER = "its calls are in another order"

_CONTEXT_WORDS, _MOST_CHANGES, _LONGEST_PART = 4, 3, 200
_LONGEST_DIFF = 4000
"""In words. Finding all the changes in a longer stretch would take too long."""


class Difference(NamedTuple):
    where: str
    what: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.where}: {self.what}" + (f": {self.detail}" if self.detail else "")


def between(recording: Recording, played: Played, *, is_live: bool) -> list[Difference]:
    found: list[Difference] = []
    for run in played.recording.runs:
        match = played.found.runs.get(run.id)
        if match is None:  # a child that never came to a step
            continue
        comparison = _Comparison(recording, played, run, match, is_live)
        found += comparison.all()
    return found


def changes(old: str, new: str) -> str:
    """The words that differ, as `[-old-]` and `{+new+}`, with a few around them."""
    before, after = old.split(), new.split()
    if before == after:
        return "only its spaces or line breaks differ"
    same = sum(1 for _ in itertools.takewhile(_are_equal, zip(before, after, strict=False)))
    start = max(same - _CONTEXT_WORDS, 0)
    before, after = before[start : start + _LONGEST_DIFF], after[start : start + _LONGEST_DIFF]
    groups = list(difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT_WORDS))
    shown = []
    for group in groups[:_MOST_CHANGES]:
        parts = []
        for verb, a, b, c, d in group:
            gone, came = (excerpt(" ".join(it), _LONGEST_PART) for it in (before[a:b], after[c:d]))
            parts += (
                [gone] if verb == "equal" else [gone and f"[-{gone}-]", came and f"{{+{came}+}}"]
            )
        shown.append(" ".join(filter(None, parts)))
    more = len(groups) - len(shown)
    return " … ".join(shown) + (f" … and {more:,} more" if more else "")


def _are_equal(pair: tuple[Any, Any]) -> bool:
    return bool(pair[0] == pair[1])


class _Comparison:
    """One run of a replay, against the recorded run that it was paired with."""

    def __init__(
        self, recording: Recording, played: Played, run: RecordedRun, match: RunMatch, is_live: bool
    ) -> None:
        self._old, self._new, self._refused = recording, played.recording, played.refused
        self._run, self._match, self._is_live = run, match, is_live
        self._name = f"child {run.id} ({run.team})" if run.parent else "the run"
        # A child that was given up, like a run that was cut short, may get further in a replay.
        is_given_up = match.recorded is not None and match.recorded.status == "cancelled"
        self._is_whole = not (recording.is_cut_short or is_given_up)

    def all(self) -> Iterator[Difference]:
        if (recorded := self._match.recorded) is None:
            if self._is_whole:
                yield Difference(self._name, "is new", _asked_of(self._run.events))
            return
        if recorded.parent and (was := _asked_of(recorded.events)) != _asked_of(self._run.events):
            yield Difference(
                self._name, "has other inputs", changes(was, _asked_of(self._run.events))
            )
        made = {(call.step, call.place): call for call in self._run.calls}
        steps = _steps_of(self._run)
        for pair in self._match.by_call.values():
            if call := made.get((pair.step, pair.place)):
                yield from self._of_a_call(pair, steps[call.step], call)
        yield from self._of_requests()
        yield from self._gone(recorded)
        for step in self._run.steps:
            if old := self._match.by_step.get(step.number):
                yield from self._of_a_step(old, step)
        yield from self._of_outputs(recorded)

    def _where(self, step: RecordedStep, call: RecordedCall) -> str:
        return f"{self._in_step(step, call.agent)}, call {call.place}"

    def _in_step(self, step: RecordedStep, agent: str = "") -> str:
        who = f"{agent or step.agent}{f' on {step.task}' if step.task else ''}"
        prefix = f"{self._name}, " if self._run.parent else ""
        return f"{prefix}{who}, step {step.number}"

    def _of_a_step(self, old: RecordedStep, new: RecordedStep) -> Iterator[Difference]:
        if old.strands is None or new.strands is None:
            return
        where, was, now = self._in_step(new), _waits_in(old.strands), _waits_in(new.strands)
        for wait in was - now:
            yield Difference(where, f"{_reached(wait)} is gone")
        for wait in now - was if self._is_whole else ():
            yield Difference(where, f"{_reached(wait)} is new")
        for name, before in () if self._is_live else old.strands.items():
            after = new.strands.get(name, [])
            is_ordered = name.partition("/")[2] != THREAD  # a function's threads share one strand
            if is_ordered and before != after and Counter(before) == Counter(after):
                first, second = next((b, a) for a, b in zip(before, after, strict=True) if a != b)
                detail = f"{_reached(first)} now comes before {_reached(second)}"
                yield Difference(where, OTHER_ORDER, detail)

    def _of_a_call(
        self, pair: Pair, step: RecordedStep, call: RecordedCall
    ) -> Iterator[Difference]:
        where = self._where(step, call) + (f" ({pair.caller})" if pair.caller else "")
        if pair.is_new or (old := pair.recorded) is None:
            if pair.is_new and call.kind != "recall":
                yield Difference(where, f"a new call of {_called(call)}", _arguments(call))
        elif call.kind == "model":
            for what, detail in self._of_prompts(old, call):
                yield Difference(where, what, detail)
        elif arguments_key(old.arguments) != arguments_key(call.arguments):
            what = f"{call.name} has other arguments"
            yield Difference(where, what, changes(_arguments(old, None), _arguments(call, None)))
        elif (error := (call.outcome or {}).get("error")) and "value" in (old.outcome or {}):
            yield Difference(where, f"{call.name} is now refused", error["message"])

    def _of_prompts(self, old: RecordedCall, new: RecordedCall) -> Iterator[tuple[str, str]]:
        if old.head is None or new.head is None:
            return
        was, now = self._old.heads[old.head], self._new.heads[new.head]
        if was["instructions"] != now["instructions"]:
            yield "its instructions changed", changes(was["instructions"], now["instructions"])
        if jsontext.digest(was["tools"]) != jsontext.digest(now["tools"]):
            yield (
                "its tools changed",
                changes(*(jsontext.as_text(it["tools"]) for it in (was, now))),
            )
        if old.name == new.name and was["settings"] != now["settings"] and not _fell_back(old):
            settings = (jsontext.as_text(it["settings"]) for it in (was, now))
            yield "its settings changed", changes(*settings)
        lines = itertools.zip_longest(self._old.messages_of(old), self._new.messages_of(new))
        if first := next((pair for pair in lines if pair[0] != pair[1]), None):
            yield "its prompt changed", changes(*map(_in_words, first))

    def _of_requests(self) -> Iterator[Difference]:
        for request_id, (question, recorded) in self._match.by_request.items():
            where = f"{self._name}, request {request_id}"
            if recorded is None:
                if self._is_whole:
                    yield Difference(where, "is new", excerpt(question.prompt, _LONGEST_PART))
            elif recorded.question.prompt != question.prompt:
                yield Difference(
                    where, "changed", changes(recorded.question.prompt, question.prompt)
                )
            if request_id in self._refused:
                yield Difference(where, "refuses its recorded reply", self._refused[request_id])

    def _gone(self, recorded: RecordedRun) -> Iterator[Difference]:
        steps = _steps_of(recorded)
        for call in self._match.calls.left():
            is_expected = call.kind == "tool" or (call.kind == "model" and not self._is_live)
            if is_expected and call.outcome is not None and not call.was_cancelled:
                where = self._where(steps[call.step], call)
                yield Difference(where, f"the call of {_called(call)} is gone", _arguments(call))
        opened = {request.question.prompt for request in self._run.requests}
        for request in self._match.requests.left():
            is_by_a_person = request.answer and request.answer.by
            # One that nobody answered may have come and gone without being paired.
            is_expected = bool(request.answer) or recorded.status == "waiting"
            if is_by_a_person or (is_expected and request.question.prompt not in opened):
                prompt = excerpt(request.question.prompt, _LONGEST_PART)
                yield Difference(self._name, "a request is gone", prompt)
        for child in self._match.children.left():
            if child.status in ("completed", "failed"):
                yield Difference(
                    f"child {child.id} ({child.team})", "is gone", _asked_of(child.events)
                )

    def _of_outputs(self, recorded: RecordedRun) -> Iterator[Difference]:
        run = self._run
        before = _outputs_in(self._old.events_of(recorded))
        now = _outputs_in(self._new.events_of(run))
        for what, was in before.items():
            if now.get(what, was) != was:
                yield Difference(f"{self._name}, {what}", "differs", changes(was, now[what]))
        is_cut_off = run.error is not None and run.error.code == RECORDING_ENDS
        if is_cut_off or not self._is_whole:
            return
        if _ending(recorded) != _ending(run):
            cause = f": {run.error.message}" if run.error else ""
            detail = f"{_ending(run)}, where the recording is {_ending(recorded)}{cause}"
            yield Difference(self._name, "ends otherwise", detail)
            return
        if recorded.error and run.error and recorded.error.message != run.error.message:
            detail = changes(recorded.error.message, run.error.message)
            yield Difference(self._name, "its error differs", detail)
        for verb, these, those in (("is gone", before, now), ("is new", now, before)):
            if what := next((each for each in these if each not in those), ""):
                yield Difference(f"{self._name}, {what}", verb, excerpt(these[what], _LONGEST_PART))
        for part in ("output", "state") if run.status == "completed" else ():
            old, new = (getattr(it, part) for it in (recorded, run))
            if jsontext.digest(old) != jsontext.digest(new):
                texts = jsontext.as_text(old), jsontext.as_text(new)
                yield Difference(self._name, f"its {part} differs", changes(*texts))


def _steps_of(run: RecordedRun) -> dict[int, RecordedStep]:
    return {step.number: step for step in run.steps}


def _waits_in(strands: dict[str, list[Reached]]) -> Counter[Reached]:
    reached = itertools.chain(*strands.values())
    return Counter(each for each in reached if each.kind in ("sleep", "signal"))


def _reached(it: Reached) -> str:
    if it.kind == "sleep":
        return (
            "a sleep until a given time" if it.about is None else f"a sleep of {it.about:,.12g} s"
        )
    if it.kind == "signal":
        timeout = "" if it.about is None else f" of up to {it.about:,.12g} s"
        return f"a wait{timeout} for the signal {it.name}"
    what = {"ask": "an ask", CHILDREN: "a child run"}.get(it.kind, "a call")
    return f"{what} of {it.name or 'its model'}"


def _fell_back(call: RecordedCall) -> bool:
    value = (call.outcome or {}).get("value")
    return isinstance(value, dict) and "fallback" in value


def _outputs_in(events: Sequence[Event]) -> dict[str, str]:
    """The messages and drafts, each under words that say which it is."""
    found: dict[str, str] = {}
    counts: dict[str, int] = {}
    for event in events:
        fact = event.data
        if isinstance(fact, MessageReceived):
            whose, text = f"message {{}} of {fact.message.source}", fact.message.content
        elif fact.is_quoted:
            whose, text = f"draft {{}} of the task {getattr(fact, 'task', '')}", fact.text()
        else:
            continue
        counts[whose] = counts.get(whose, 0) + 1
        found[whose.replace("{}", str(counts[whose]), 1)] = text
    return found


def _ending(run: RecordedRun) -> str:
    return f"{run.status} ({run.error.code})" if run.error else run.status


def _asked_of(events: Sequence[Event]) -> str:
    start = start_of(events)
    return f"{start.task or ''} {jsontext.as_text(start.inputs) if start.inputs else ''}".strip()


def _called(call: RecordedCall) -> str:
    return "its model" if call.kind == "model" else call.name


def _arguments(call: RecordedCall, longest: int | None = _LONGEST_PART) -> str:
    text = "" if call.kind == "model" else jsontext.as_text(as_data(call.arguments))
    return excerpt(text, longest or len(text))


def _in_words(message: dict[str, Any] | None) -> str:
    if message is None:
        return ""
    more = {key: value for key, value in message.items() if key not in ("role", "content")}
    return f"{message['role']}: {message['content']} {jsontext.as_text(more) if more else ''}"
