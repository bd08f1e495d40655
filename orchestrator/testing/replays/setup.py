"""What a replay is given, and what is worked out from that once for all its crash points."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orchestrator.core.conversations import ConversationJoined
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import RunResumed, RunStarted, StepFailed, start_of
from orchestrator.core.exchange import ToolSpec
from orchestrator.core.log import Log
from orchestrator.core.recordings import RecordedCall, RecordedStep, Recording
from orchestrator.core.result import ENDED
from orchestrator.core.state import state_after
from orchestrator.core.waits import WaitEnded

StepKey = tuple[str, int]
"""A recorded run's id, and the number of one of its steps."""


@dataclass(frozen=True)
class Setup:
    recording: Recording
    team: Team
    others: Sequence[Team]
    """The teams that it starts by name."""
    deps: Any
    is_live: bool

    @cached_property
    def start(self) -> RunStarted:
        """The first event, with the state and the agent that its conversation then gave the run."""
        events = self.recording.events
        start = start_of(events)
        for event in events:
            if isinstance(event.data, ConversationJoined):
                state = state_after(Log(events[: event.id])).data
                start = start.model_copy(
                    update={"state": state, "agent": start.agent or event.data.agent}
                )
        return start.model_copy(update={"conversation": None})

    @cached_property
    def horizon(self) -> float:
        """The time after which no timer of the recorded run went off."""
        recording, status = self.recording, self.recording.runs[0].status
        if status == "waiting":  # perhaps past a deadline, and unswept
            return max(recording.events_of(run)[-1].time.timestamp() for run in recording.runs)
        return math.inf if status in ENDED else recording.exported

    @cached_property
    def first_timer(self) -> float:
        """When a sleep first ended, or a wait for a signal or a person first timed out."""
        times = [math.inf]
        for run in self.recording.runs:
            for event in self.recording.events_of(run):
                if isinstance(event.data, WaitEnded) and event.data.how == "due":
                    times.append(event.time.timestamp())
            for request in run.requests:
                if request.answered and request.answer and not request.answer.by:
                    times.append(request.answered)
        return min(times)

    @cached_property
    def timeouts(self) -> dict[str, dict[int, float]]:
        """By run and step, when each step that has failed for good with a timeout did so."""
        found: dict[str, dict[int, float]] = {run.id: {} for run in self.recording.runs}
        for run in self.recording.runs:
            for event in self.recording.events_of(run):
                if isinstance(fact := event.data, StepFailed) and fact.error.code == "STEP_TIMEOUT":
                    found[run.id][fact.step] = event.time.timestamp()
                elif isinstance(fact, RunResumed) and fact.after_failure:
                    found[run.id].clear()
        return found

    @cached_property
    def steps(self) -> dict[StepKey, RecordedStep]:
        return {(run.id, step.number): step for run in self.recording.runs for step in run.steps}

    @cached_property
    def calls(self) -> dict[StepKey, list[RecordedCall]]:
        found = defaultdict(list)
        for run in self.recording.runs:
            for call in run.calls:
                found[run.id, call.step].append(call)
        return dict(found)

    @cached_property
    def tools(self) -> dict[tuple[str, str], list[ToolSpec]]:
        """By run and agent, the tools that its model was offered, or else those that it called."""
        offered = defaultdict[tuple[str, str], dict[str, ToolSpec]](dict)
        called = defaultdict[tuple[str, str], dict[str, ToolSpec]](dict)
        for run in self.recording.runs:
            for call in run.calls:
                for tool in () if call.head is None else self.recording.heads[call.head]["tools"]:
                    offered[run.id, call.agent][tool["name"]] = ToolSpec(**tool)
                if call.kind == "tool":
                    called[run.id, call.agent][call.name] = ToolSpec(call.name, "", {})
        return {whose: list(specs.values()) for whose, specs in (called | offered).items()}
