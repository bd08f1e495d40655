"""Conditions that end a conversation, and how files name them."""

from orchestrator.teams.chat.termination import presets, simple
from orchestrator.teams.chat.termination.condition import CONDITIONS, AllOf, AnyOf
from orchestrator.teams.chat.termination.consensus import ConsensusTermination

CONDITIONS |= {
    str(kind.tag): kind
    for kind in (
        simple.MaxMessageTermination,
        simple.MaxRoundsTermination,
        simple.TextMentionTermination,
        simple.TimeoutTermination,
        simple.TokenUsageTermination,
        simple.SourceMatchTermination,
        simple.HandoffTermination,
        simple.FunctionTermination,
        ConsensusTermination,
        AnyOf,
        AllOf,
    )
}
CONDITIONS |= {
    "task_completion": presets.task_completion,
    "approval": presets.approval,
    "quick_discussion": presets.quick_discussion,
    "long_running": presets.long_running,
}
