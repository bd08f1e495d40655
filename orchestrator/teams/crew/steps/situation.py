"""What the log says about one task, for a step that works on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from orchestrator.agents.call_site import CallSite
from orchestrator.agents.context import site_for
from orchestrator.core import jsontext
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.events import Event, Fact, ToolCalled, start_of
from orchestrator.core.log import Log
from orchestrator.core.messages import USER, Message
from orchestrator.core.step import Step
from orchestrator.teams.crew import events
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.item_crew import ItemCrew
from orchestrator.teams.crew.steps import room
from orchestrator.teams.crew.steps.copies import CopiedOnRead

_NAMED_IN_AN_EVENT = 100


class TaskSituation:
    """One task as a step finds it: its history, and the earlier results that it may see."""

    def __init__(self, crew: Crew, name: str, step: Step) -> None:
        start = start_of(step.log)
        self.crew, self.step = crew, step
        self.inputs = start.inputs
        self.task = crew.task(name).filled(start.inputs)
        self.request = None if start.task == self.task.description else start.task
        log = step.log
        parent = crew if isinstance(crew, ItemCrew) else None
        plan = next(reversed(log.gather(_plans)), None)
        self.plan: str | None = plan or (parent.plan if parent else None)
        self.inherited = dict(parent.outputs) if parent else {}
        """For the work on an item: the outputs that its task may see in the parent run."""
        self._sees_whole = bool(self.task.dependencies or (parent and parent.has_dependencies))
        self.history: list[Event] = []
        """This task's own events, since it last started afresh."""
        self.earlier: dict[str, int] = {}
        """The tasks that had completed when it started, oldest first, each with its draft's id."""
        self._events = Log(log.indexed(_ByTask).events.get(name, ())).upto(log.last_id)
        for event in reversed(self._events):
            if type(event.data) is events.TaskStarted:
                self.earlier = dict(log.upto(event.id).gather(_completions))
                break
            if type(event.data) not in (events.TaskCompleted, ToolCalled):
                self.history.insert(0, event)
        self._cuts: list[events.ContextShortened] = []

    @cached_property
    def completed(self) -> dict[str, int]:
        """All the tasks that have completed, in the form of `earlier`."""
        return dict(self.step.log.gather(_completions))

    @cached_property
    def visible(self) -> dict[str, int]:
        """The tasks whose results this one may see, in the form of `earlier`."""
        if self.task.dependencies:
            done = self.completed
            return {name: done[name] for name in self.task.dependencies if name in done}
        own = self.task.share_context
        return self.earlier if (self.crew.share_context if own is None else own) else {}

    @cached_property
    def drafts(self) -> dict[int, events.TaskDrafted]:
        """Every draft so far, by the id of its event."""
        return dict(self.step.log.gather(_drafts))

    def message(self, prompt: str) -> Message:
        """A prompt about the task, with the run's files."""
        return Message(USER, prompt, files=start_of(self.step.log).files)

    def site(self, agent: Agent, **more: Any) -> CallSite:
        # With no loop of our own, since this is done for every earlier task at every step.
        output_at = dict(self.step.log.gather(_outputs)).__getitem__
        shared = dict(zip(self.visible, map(output_at, self.visible.values()), strict=True))
        outputs = CopiedOnRead(self.inherited | shared if self.inherited else shared)
        task = self.task.model_copy(update={"context": jsontext.plain(self.task.context)})
        site = site_for(self.step, self.crew, agent, task=task, outputs=outputs, **more)
        return replace(site, is_shared_task=self.crew.process == "consensus" and not task.agent)

    def fitted_outputs(self) -> room.FittedTexts:
        """The visible results, for a prompt. A task that names its dependencies gets them whole."""

        def text_of(name: str) -> list[str]:
            if name in self.visible:
                return [self.drafts[self.visible[name]].text()]
            return [jsontext.as_text(self.inherited[name])]

        names = [*self.inherited, *self.visible]
        if self._sees_whole:
            return room.FittedTexts({name: text_of(name) for name in names}, (), ())
        return self.fit("outputs", names, text_of)

    def fit(
        self,
        what: events.Shortenable,
        names: Sequence[str],
        texts_of: Callable[[str], Sequence[str]],
        *,
        least_room: int = 0,
    ) -> room.FittedTexts:
        """Share the crew's `max_context` among some texts, and note what that leaves out."""
        fitted = room.fit(names, texts_of, max(self.crew.max_context, least_room))
        self.note_cut(what, fitted.shortened, fitted.omitted)
        return fitted

    def note_cut(
        self, what: events.Shortenable, shortened: Sequence[str], omitted: Sequence[str]
    ) -> None:
        if shortened or omitted:
            cut = events.ContextShortened(
                task=self.task.name,
                what=what,
                shortened=tuple(shortened[-_NAMED_IN_AN_EVENT:]),
                omitted=tuple(omitted[-_NAMED_IN_AN_EVENT:]),
                more=sum(max(len(names) - _NAMED_IN_AN_EVENT, 0) for names in (shortened, omitted)),
            )
            self._cuts.append(cut)

    def checkpoint(self, result: Fact) -> list[Fact]:
        """The step's result, after a fact for each thing that was left out on the way to it."""
        return [*self._cuts, result]

    def members(self, names: Sequence[str]) -> list[Agent]:
        return [m.filled(self.inputs) for m in self.crew.members if m.name in names]

    def last(self, kind: Any, agent: str | None = None) -> Any:
        """Return this task's newest fact of a kind. With `agent`, only that one's facts count."""
        facts = (event.data for event in reversed(self.history) if isinstance(event.data, kind))
        return next((f for f in facts if agent in (None, getattr(f, "agent", None))), None)

    def draft_to_revise(self, agent: str) -> events.TaskDrafted | None:
        """Only a review sends a draft back. In consensus, each member revises its own."""
        if self.last(events.ReviewCompleted) is None:
            return None
        own = self.last(events.TaskDrafted, agent) if self.crew.process == "consensus" else None
        draft: events.TaskDrafted | None = own or self.last(events.TaskDrafted)
        return draft

    def feedback(self, *, refused: bool = False) -> str | None:
        review, refusal = self.last(events.ReviewCompleted), self.last(events.DelegationRejected)
        given = self.last(events.OutputRefused | events.TaskDrafted)
        parts = [
            isinstance(given, events.OutputRefused) and f"The answer can't be used: {given.reason}",
            review and (review.feedback or f"{review.reviewer} sent it back without a comment."),
            refused
            and refusal
            and f"Your delegation was refused: {refusal.reason} Do it yourself.",
        ]
        return "\n".join(part for part in parts if part) or None

    def tool_calls(self, agent: str) -> list[ToolCalled]:
        """Return the calls made for this task. In consensus, an agent sees only its own."""
        shared = self.crew.process != "consensus"
        called = (event.data for event in self._events if type(event.data) is ToolCalled)
        return [call for call in called if shared or call.agent == agent]


class _ByTask:
    """An index of each task's own events and tool calls."""

    def __init__(self) -> None:
        self.events: dict[str | None, list[Event]] = {}

    def add(self, event: Event) -> None:
        if isinstance(event.data, events.TaskFact | ToolCalled):
            self.events.setdefault(event.data.task, []).append(event)


def _plans(event: Event) -> Sequence[str]:
    return (event.data.plan,) if type(event.data) is events.CrewPlanned else ()


def _drafts(event: Event) -> Sequence[tuple[int, events.TaskDrafted]]:
    return ((event.id, event.data),) if type(event.data) is events.TaskDrafted else ()


def _outputs(event: Event) -> Sequence[tuple[int, Any]]:
    return [(at, draft.output) for at, draft in _drafts(event)]


def _completions(event: Event) -> Sequence[tuple[str, int]]:
    done = event.data
    return ((done.task, done.draft),) if type(done) is events.TaskCompleted else ()
