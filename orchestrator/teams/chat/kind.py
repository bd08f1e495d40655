"""The group chat as a kind of team."""

from orchestrator.core.kind import Kind, ProgressMeter
from orchestrator.teams.chat import events, flow, report, steps
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.definition import GroupChat

CHAT: Kind[BaseChat, flow.ChatState] = Kind(
    definition=GroupChat,
    state=flow.ChatState,
    decide=flow.decide,
    perform=steps.perform,
    report=report.report,
    progress=ProgressMeter("round", events.RoundStarted, number=lambda started: started.round),
    turns_needed=steps.turns_needed,
    needs_task=lambda chat: True,
    converses=True,
    check_amendment=flow.check_amendment,
    is_closing=flow.is_closing,
    current=flow.current,
    transcript_events=[events.ChatSummarised, events.ChatEnded],
    quiet_events=[
        events.ChatStarted,
        events.RoundStarted,
        events.RoundEnded,
        events.SpeakerProposed,
        events.SpeakerSelected,
        events.ConditionsChecked,
        events.TerminationTriggered,
        events.NestedBriefed,
        events.ChatFailed,
    ],
)
