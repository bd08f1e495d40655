"""What each kind of step in a conversation does."""

from collections.abc import Callable
from typing import Any

from orchestrator.core.commands import Work
from orchestrator.core.events import Fact
from orchestrator.core.step import Step
from orchestrator.teams.chat import work
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.steps import nested, selection, summaries, turns

_PERFORMERS: dict[type[Work], Callable[[BaseChat, Any, Step], Fact]] = {
    work.TakeTurn: turns.take_turn,
    work.ChooseSpeaker: selection.choose_speaker,
    work.CheckConditions: selection.check_conditions,
    work.CheckTriggers: nested.check_triggers,
    work.BriefParticipant: nested.brief_participant,
    work.CollectFromNested: nested.collect,
    work.Summarise: summaries.summarise,
}


def perform(chat: BaseChat, job: Work, step: Step) -> Fact:
    return _PERFORMERS[type(job)](chat, job, step)


def turns_needed(chat: BaseChat, job: Work) -> int | None:
    """A turn needs those that are shown, and the one before, whose end is where they begin."""
    return chat.max_history + 1 if chat.max_history and type(job) is work.TakeTurn else None
