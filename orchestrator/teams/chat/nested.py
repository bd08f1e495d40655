"""A chat that runs inside another when a message or the state triggers it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from orchestrator.core.code import Function
from orchestrator.core.definitions.agent import Agent, Names
from orchestrator.core.definitions.definition import (
    AS_LIST,
    BY_NAME,
    FROZEN,
    Definition,
    Name,
    PositiveCount,
)
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import Problem
from orchestrator.core.file_forms import written_as
from orchestrator.core.messages import Message
from orchestrator.core.signatures import signature_problem
from orchestrator.core.text import mentions
from orchestrator.teams.chat.participants import TeamAgent, as_participant
from orchestrator.teams.chat.selection import MethodLike
from orchestrator.teams.chat.selection.fixed import RoundRobinSelector
from orchestrator.teams.chat.summary import Summary
from orchestrator.teams.chat.termination.condition import ConditionLike


@written_as("seat", lambda: [Team, TeamAgent, Agent, str])
def _as_seat(value: Any) -> Agent | str:
    value = as_participant(value)
    if isinstance(value, Mapping):
        return Agent(**value)
    if not isinstance(value, str | Agent):
        raise ValueError("expected an agent, a team, or the name of one in the parent chat.")
    return str(value) if isinstance(value, str) else value


class NestedChat(Definition):
    positional = ("name", "description")
    templates = ("description", "prompt")

    name: Name = Field(kw_only=False)
    description: str = Field(default="", kw_only=False)
    agents: Annotated[Sequence[Annotated[Any, PlainValidator(_as_seat)]], BY_NAME, FROZEN]
    """Its own agents or teams, and the names of those that it borrows from the parent."""
    prompt: str = ""
    """Its task. Default: the message that triggered it."""
    max_rounds: PositiveCount = 5
    selection: MethodLike = Field(default_factory=RoundRobinSelector)
    termination: ConditionLike | None = None
    summary: Summary = "last"
    share_transcript: bool = False
    share_state: bool = False
    nested: Annotated[Sequence["NestedChat"], BY_NAME, FROZEN] = ()

    # Any one of these triggers it.
    keywords: Annotated[Sequence[str], AS_LIST, FROZEN] = ()
    """A message that holds one of these as a whole word, in any case, triggers it."""
    after: Names = ()
    when: Function | None = None
    """`(messages, state) -> bool`."""
    state_key: str | None = None
    """A key of the state, which is removed when it fires."""

    def is_cued_by(self, message: Message) -> bool:
        said = (
            mentions(message.words, w, ignore_case=True, whole_word=True) for w in self.keywords
        )
        return message.source in self.after or any(said)

    def without(self, name: str) -> "NestedChat | None":
        """Return a copy without an agent of the parent, or None if nothing would then be left.

        That is so when it would have no participant, or no trigger.
        """
        if name not in (*self.agents, *self.after):
            return self
        agents, after = (
            [each for each in named if each != name] for named in (self.agents, self.after)
        )
        if not agents or not (after or self.keywords or self.when or self.state_key):
            return None
        inner_chats = [inner for inner in (each.without(name) for each in self.nested) if inner]
        selection = self.selection.without(name)
        return self.replace(agents=agents, after=after, selection=selection, nested=inner_chats)

    def _problems(self) -> Iterator[Problem]:
        if not (self.keywords or self.after or self.when or self.state_key):
            yield Problem("nothing would start it. Give keywords, after, when or state_key.")
        if not all(word.strip() for word in self.keywords):
            yield Problem("an empty keyword matches anything. Remove it.", ("keywords",))
        if problem := signature_problem(self.when, "messages", "state"):
            yield Problem(problem, ("when",))
