"""The kinds of step in a conversation."""

from orchestrator.core.commands import Work
from orchestrator.teams.chat.selection.selector import Floor


class TakeTurn(Work):
    type = "chat:turn"
    shows_replies = True
    follows_amendments = True
    round: int
    guest_at: int | None = None
    """The event that holds the speaker, if the team doesn't list it."""


class ChooseSpeaker(Work):
    type = "chat:choose"
    follows_amendments = True
    candidates: tuple[str, ...]
    floor: Floor


class CheckConditions(Work):
    type = "chat:check"
    count: int
    """How many of the transcript's messages the functions are shown."""


class CheckTriggers(Work):
    type = "chat:trigger"
    cued: tuple[str, ...]
    """The nested chats that a keyword or a speaker has triggered already."""
    message_at: int


class BriefParticipant(Work):
    type = "chat:brief"


class CollectFromNested(Work):
    type = "chat:collect"
    child: int


class Summarise(Work):
    type = "chat:summarise"
