"""What a user declares for a group chat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from orchestrator.core.definitions.agent import Names
from orchestrator.core.definitions.definition import (
    BY_NAME,
    FROZEN,
    repeated_names,
    unknown_names,
    walk,
)
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import FieldPath, Problem
from orchestrator.core.messages import USER
from orchestrator.teams.chat.base import NEEDS_A_MODEL, BaseChat
from orchestrator.teams.chat.nested import NestedChat
from orchestrator.teams.chat.selection import MethodLike
from orchestrator.teams.chat.selection.asked import AutoSelector, LLMSelector
from orchestrator.teams.chat.selection.fixed import RoundRobinSelector
from orchestrator.teams.chat.selection.selector import Method


class GroupChat(BaseChat):
    """Agents who take turns at one transcript, which opens with the task."""

    kind = "chat"

    selection: MethodLike = Field(default_factory=RoundRobinSelector)
    allowed_transitions: Mapping[str, Names] = Field(default_factory=dict)
    """Who may follow whom; "user" for the first turn. Anyone may follow one that is left out."""
    nested: Annotated[Sequence[NestedChat], BY_NAME, FROZEN] = ()

    @property
    def selector(self) -> Method:
        method: Method = self.selection
        return method

    @property
    def nested_chats(self) -> Sequence[NestedChat]:
        return self.nested

    def may_follow(self, last: str | None, name: str) -> bool:
        return name in self.allowed_transitions.get(last or USER, (name,))

    def nested_teams(self) -> dict[str, tuple[FieldPath, Team]]:
        chats = {
            inner.name: (("nested", inner.name), self._chat_for(inner)) for inner in self.nested
        }
        return {**super().nested_teams(), **chats}

    def could_use_default_model(self) -> bool:
        is_auto = any(isinstance(part, AutoSelector) for _, part in walk(self))
        return super().could_use_default_model() or (is_auto and not self.model)

    def model_problems(self) -> Iterator[Problem]:
        yield from super().model_problems()
        if isinstance(self.selection, LLMSelector) and not (self.selection.model or self.model):
            yield Problem(f"a model chooses. {NEEDS_A_MODEL}", ("selection",), "NO_MODEL")

    def _chat_for(self, inner: NestedChat) -> "GroupChat":
        """Build the chat that runs a nested one.

        It takes this chat's model, policy and handling of errors, but not its limits or triggers.
        Each field that a `NestedChat` has too comes from that.
        """
        seats = [self.find(seat) if isinstance(seat, str) else seat for seat in inner.agents]
        present = {USER, *(seat.name for seat in seats if seat)}
        agents = tuple(
            seat.model_copy(update={"handoffs": tuple(filter(present.__contains__, seat.handoffs))})
            if isinstance(given, str)
            else seat
            for seat, given in zip(seats, inner.agents, strict=True)
            if seat
        )
        own = {field: value for field, value in inner if field in GroupChat.model_fields}
        unset: dict[str, Any] = {"max_messages": None, "timeout": None, "allowed_transitions": {}}
        return self.model_copy(update={**own, **unset, "agents": agents})

    def _changes_without(self, name: str) -> dict[str, Any]:
        transitions = {
            last: [other for other in others if other != name]
            for last, others in self.allowed_transitions.items()
            if last != name
        }
        changes = {"selection": self.selector.without(name), "allowed_transitions": transitions}
        inner_chats = [inner for inner in (each.without(name) for each in self.nested) if inner]
        return super()._changes_without(name) | changes | {"nested": inner_chats}

    def _problems(self) -> Iterator[Problem]:
        yield from super()._problems()
        names = self._names()
        if self.nested and not self.agents:
            yield Problem("a team needs at least one agent. Add one.", ("agents",))
        for problem in self.selector.roster_problems(names):
            yield replace(problem, path=("selection", str(self.selector.tag), *problem.path))
        for last, others in self.allowed_transitions.items():
            yield from unknown_names(("allowed_transitions", last), [last], [*names, USER])
            yield from unknown_names(("allowed_transitions", last), others, names)
        yield from repeated_names("nested", [*set(names), *(inner.name for inner in self.nested)])
        for inner in self.nested:
            path = ("nested", inner.name)
            borrowed = [seat for seat in inner.agents if isinstance(seat, str)]
            yield from unknown_names((*path, "agents"), borrowed, names)
            yield from unknown_names((*path, "after"), inner.after, [*names, USER])
            for problem in GroupChat._problems(self._chat_for(inner)):
                yield replace(problem, path=(*path, *problem.path))
