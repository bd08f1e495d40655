"""What a crew keeps from run to run, and which of it a task is reminded of."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.agents.call_site import CallSite
from orchestrator.agents.functions import call_function
from orchestrator.agents.model_calls import embed
from orchestrator.core import code
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import StepError
from orchestrator.core.events import Fact
from orchestrator.core.step import Memory, Outcome, Step
from orchestrator.core.text import abridged
from orchestrator.teams.crew import best_match, events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.steps import prompts
from orchestrator.teams.crew.steps.situation import TaskSituation

SEARCHED = 1000
RECALLED = 3
_CHARACTERS = 5000
"""How much of a text an embedder is given, and the least room that a memory gets."""


def remember(crew: Crew, job: work.Remember, step: Step) -> Fact | list[Fact]:
    situation = TaskSituation(crew, job.task, step)
    scope = crew.memory_scope(situation.inputs)
    if scope and (step.is_dry or step.replay):
        return events.MemoryWithheld(task=job.task, scope=scope)
    if scope:
        texts = situation.task.description, events.draft_at(step.log, job.draft).text()
        fitted = situation.fit("memories", [job.task], lambda _: texts, least_room=_CHARACTERS)
        asked, output = fitted.texts[job.task]
        text = f"Task: {asked}\nResult: {output}"
        memory = _embedded(situation.site(Agent(job.agent)), crew, text)
        parts = _scope_parts(crew, situation.inputs)
        step.remember(scope, memory.model_copy(update={"scope_parts": parts}))
    return situation.checkpoint(events.TaskRemembered(task=job.task))


def recall(situation: TaskSituation, site: CallSite) -> tuple[str, ...]:
    """The memories most like the task. They are journalled, so a rerun gets the same prompt."""
    crew, scope = situation.crew, situation.crew.memory_scope(situation.inputs)
    if scope is None:
        return ()
    inner = site.named("recall")

    def search() -> Outcome:
        kept = site.step.memories(scope, SEARCHED + 1)
        if len(kept) > SEARCHED:
            kept.pop()
            situation.note_cut("memories", (), [f"those before the newest {SEARCHED:,}"])
        parts = _scope_parts(crew, situation.inputs)
        if not (kept := [each for each in kept if not _is_of_other_inputs(each, parts)]):
            return Outcome([])
        text = prompts.sections(situation.task.description, situation.request)
        wanted = _embedded(inner, crew, text)
        scored = sorted(
            ((_likeness(wanted, each), each.text) for each in kept), key=lambda s: -s[0]
        )
        return Outcome(list(dict.fromkeys(text for score, text in scored if score > 0))[:RECALLED])

    return tuple(inner.journal.outcome("recall", "memory", None, search).value)


def _scope_parts(crew: Crew, inputs: Mapping[str, Any]) -> list[str] | None:
    """What tells `{a}-{b}` of `x-y` and `z` from that of `x` and `y-z`.

    Escaping the inputs in the scope would do that too, but would strand the stored memories.
    """
    names = placeholders.names(template := crew.memory or "")
    if len(names) < 2:
        return None
    form = placeholders.fill(template, dict.fromkeys(names, "{}"))
    return [form, *(placeholders.fill(f"{{{name}}}", inputs) for name in names)]


def _is_of_other_inputs(memory: Memory, ours: list[str] | None) -> bool:
    """A scope of another form is another crew's way to name the same one."""
    theirs = memory.scope_parts
    return bool(ours and theirs and ours[0] == theirs[0] and ours != theirs)


def _embedded(site: CallSite, crew: Crew, text: str) -> Memory:
    embedder = crew.embedder
    if embedder is None:
        return Memory(text=text)
    short = abridged(text, _CHARACTERS)
    if isinstance(embedder, Model):
        name, vector = embed(site, embedder, short)
    else:
        name = embedder.name if isinstance(embedder, code.Reference) else code.name_of(embedder)
        vector = _numbers(call_function(site, embedder, short))
    return Memory(text=text, embedder=name, vector=vector)


def _numbers(vector: Any) -> list[float]:
    try:
        numbers = [] if isinstance(vector, str) else [float(number) for number in vector]
    except (TypeError, ValueError):
        numbers = []
    if not numbers or not all(map(math.isfinite, numbers)):
        message = "the embedder must return a list of finite numbers for one text."
        raise StepError(message, code="INVALID_REPLY", retry=False)
    return numbers


def _likeness(wanted: Memory, kept: Memory) -> float:
    """How alike two memories are: by vector if one embedder made both, and else by keyword."""
    if (
        wanted.vector
        and kept.vector
        and (wanted.embedder, len(wanted.vector)) == (kept.embedder, len(kept.vector))
    ):
        return _cosine(wanted.vector, kept.vector)
    ours, theirs = best_match.keywords(wanted.text).keys(), best_match.keywords(kept.text).keys()
    return len(ours & theirs - {"task", "result"}) / (math.sqrt(len(ours) * len(theirs)) or 1)


def _cosine(a: Sequence[float], b: Sequence[float]) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b) or 1)
