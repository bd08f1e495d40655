"""Pairing the runs, steps, calls and requests of a replay with those of its recording."""

import contextlib
import threading
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from orchestrator.core import jsontext, sent_prompts
from orchestrator.core.events import RunStarted, start_of
from orchestrator.core.recordings import (
    RecordedCall,
    RecordedRequest,
    RecordedRun,
    RecordedStep,
    Recording,
)
from orchestrator.core.requests import Question
from orchestrator.core.sent_prompts import Line

T = TypeVar("T")


class Pool(Generic[T]):
    """Recorded things, each to be taken once. A thing's keys go from exact to loose."""

    def __init__(self, things: Iterable[tuple[T, Iterable[Hashable]]]) -> None:
        self._left: dict[int, T] = {}
        self._by_key: defaultdict[Hashable, deque[T]] = defaultdict(deque)
        for thing, keys in things:
            self._left[id(thing)] = thing
            for key in enumerate(keys):
                self._by_key[key].append(thing)

    def take(self, keys: Iterable[Hashable]) -> T | None:
        """The oldest thing that is left under the most exact of these keys."""
        for key in enumerate(keys):
            alike = self._by_key.get(key, deque())
            while alike:
                if (found := self._left.pop(id(alike.popleft()), None)) is not None:
                    return found
        return None

    def left(self) -> list[T]:
        return list(self._left.values())


@dataclass
class Pair:
    """A call of the replay, and the recorded one that has answered it."""

    step: int
    place: str
    recorded: RecordedCall | None
    is_new: bool = False
    """Whether the recording has no call left for it. An identical one may still answer it."""
    caller: str = ""


@dataclass
class RunMatch:
    recorded: RecordedRun | None
    steps: Pool[RecordedStep]
    calls: Pool[RecordedCall]
    requests: Pool[RecordedRequest]
    children: Pool[RecordedRun]
    results: dict[Hashable, RecordedCall]
    """The last finished call of each tool with each set of arguments."""
    by_step: dict[int, RecordedStep | None] = field(default_factory=dict)
    by_call: dict[tuple[int, str, int], Pair] = field(default_factory=dict)
    """By step, place and attempt, so that a call which a crash cut off gets its answer again."""
    by_request: dict[str, tuple[Question, RecordedRequest | None]] = field(default_factory=dict)


class Matches:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.lock = recording, threading.RLock()
        self._below: defaultdict[str | None, list[RecordedRun]] = defaultdict(list)
        for run in recording.runs:
            self._below[run.parent] += [run] if run.is_played else []
        self.runs = {recording.runs[0].id: self._match(recording.runs[0])}

    def add_child(self, run_id: str, parent_id: str, team: str, start: RunStarted) -> None:
        with self.lock:
            if run_id not in self.runs:
                found = self.runs[parent_id].children.take(_child_keys(run_id, team, start))
                self.runs[run_id] = self._match(found)

    def step(self, run_id: str, number: int, keys: Iterable[Hashable]) -> RecordedStep | None:
        with self.lock:
            run = self.runs[run_id]
            if number not in run.by_step:
                run.by_step[number] = run.steps.take(keys)
            return run.by_step[number]

    def request(self, run_id: str, request_id: str, question: Question) -> RecordedRequest | None:
        with self.lock:
            run = self.runs[run_id]
            if request_id not in run.by_request:
                run.by_request[request_id] = question, run.requests.take(_request_keys(question))
            return run.by_request[request_id][1]

    def _match(self, run: RecordedRun | None) -> RunMatch:
        steps = {step.number: step for step in run.steps} if run else {}
        calls = [call for call in run.calls if call.is_played] if run else []
        requests = [each for each in run.requests if each.is_played] if run else []
        starts = ((c, start_of(c.events)) for c in (self._below[run.id] if run else ()))
        return RunMatch(
            run,
            Pool((step, step_keys(step.type, step.agent, step.task)) for step in steps.values()),
            Pool((call, self._keys_of(call, steps[call.step])) for call in calls),
            Pool((each, _request_keys(each.question)) for each in requests),
            Pool((child, _child_keys(child.id, child.team, start)) for child, start in starts),
            {
                (c.name, arguments_key(c.arguments)): c
                for c in calls
                if c.kind == "tool" and c.outcome
            },
        )

    def _keys_of(self, call: RecordedCall, step: RecordedStep) -> list[Hashable]:
        if call.kind != "model":
            return tool_keys(
                call.kind, call.name, call.arguments, step.task, (call.step, call.place)
            )
        lines = list(map(Line.of_message, self.recording.messages_of(call)))
        return model_keys(call.agent, sent_prompts.id_of(lines), step.task, (call.step, call.place))


def step_keys(kind: str, agent: str, task: str | None) -> list[Hashable]:
    return [(kind, agent, task)]


def tool_keys(
    kind: str, name: str, arguments: Any, task: str | None, at: tuple[int | None, str]
) -> list[Hashable]:
    tool, given = (kind, name), arguments_key(arguments)
    return [(tool, given, at), (tool, given, task), (tool, given), (tool, at), (tool, task)]


def model_keys(
    agent: str, prompt: str, task: str | None, at: tuple[int | None, str]
) -> list[Hashable]:
    model = ("model", agent)
    return [(model, prompt, at), (model, prompt, task), (model, at), (model, task)]


def arguments_key(arguments: Any) -> str:
    return jsontext.digest(as_data(arguments))


def as_data(arguments: Any) -> Any:
    """A model's arguments are text, whose spacing says nothing."""
    with contextlib.suppress(ValueError, RecursionError):
        return (
            jsontext.decode(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        )
    return arguments


def _request_keys(question: Question) -> list[Hashable]:
    about = question.kind, question.tool, question.task
    return [(about, question.prompt), about]


def _child_keys(run_id: str, team: str, start: RunStarted) -> list[Hashable]:
    asked = team, jsontext.digest([start.task, start.inputs])
    return [(run_id, asked), asked, (run_id, team), team]
