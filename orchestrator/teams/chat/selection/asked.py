"""The methods that ask a model or a person, and the one that picks a method."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from orchestrator.core.definitions.agent import Agent, name_of_member, roster
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.definitions.definition import PositiveCount
from orchestrator.core.definitions.model import ModelLike
from orchestrator.core.errors import Unreadable, UsageError
from orchestrator.core.messages import Message, gap_notice
from orchestrator.core.text import excerpt, folded_name, named_in
from orchestrator.teams.chat.selection.fixed import RoundRobinSelector
from orchestrator.teams.chat.selection.priority import PrioritySelector
from orchestrator.teams.chat.selection.selector import (
    Choice,
    Method,
    SelectorHost,
    SpeakerPool,
    round_robin,
)

_TRIES = 3
_MESSAGE_CHARACTERS = 1000


class LLMSelector(Method):
    tag = "llm"
    positional = ("model",)
    templates = ("instructions",)

    model: ModelLike | None = Field(default=None, kw_only=False)
    """The model that chooses. Default: the chat's."""
    instructions: str = ""
    recent: PositiveCount = 10
    """How many messages the model is shown."""

    def choose(self, pool: SpeakerPool) -> Choice | None:
        return Choice(pool.names[0], "the only candidate") if len(pool.agents) == 1 else None

    def consult(self, pool: SpeakerPool, host: SelectorHost) -> Choice:
        def read(answer: str) -> Choice:
            opening = re.split(r"[,.:;(\n]| - | because | since ", answer.strip(), maxsplit=1)[0]
            is_a_name = any(folded_name(opening) == folded_name(name) for name in pool.names)
            for text in (opening if is_a_name else answer, answer.strip().partition("\n")[0]):
                named = named_in(text, [agent.name for agent in pool.roster])
                if len(eligible := [name for name in named if name in pool.names]) == 1:
                    reason = f"the model said: {excerpt(answer.strip(), 200)}"
                    return Choice(eligible[0], reason, 1 / len(named))
            raise Unreadable(f"answer with exactly one of these names: {', '.join(pool.names)}.")

        model = self.model or pool.model
        chooser = Agent(
            "moderator", instructions=self.instructions, model=model, max_iterations=_TRIES
        )
        chosen = host.ask(chooser, self._prompt(pool, host.messages), read)
        return chosen or round_robin(pool, "the model named no eligible speaker")

    def _prompt(self, pool: SpeakerPool, messages: Sequence[Message]) -> str:
        said = [
            f"{m.source}: {excerpt(m.words, _MESSAGE_CHARACTERS)}" for m in messages[-self.recent :]
        ]
        if len(messages) > self.recent:
            said.insert(0, gap_notice(len(messages) - self.recent))
        others = [name for name in pool.names if messages and name != messages[-1].source]
        addressed = named_in(messages[-1].words, others) if others else []
        parts = [
            f"Choose who speaks next in a group chat. The candidates:\n{roster(pool.agents)}",
            "The latest messages:\n" + "\n".join(said),
            addressed and f"The last one names {', '.join(addressed)}.",
            "Favour whoever was addressed by name, else whoever can help most. "
            f"Answer with one name only: {', '.join(pool.names)}.",
        ]
        return "\n\n".join(part for part in parts if isinstance(part, str))


class ManualSelector(Method):
    tag = "manual"
    positional = ("admin",)

    admin: Annotated[str | None, BeforeValidator(name_of_member)] = Field(
        default=None, kw_only=False
    )
    """Whom the request is for."""
    deadline: Deadline | None = None

    def select(self, messages: Sequence[Message], agents: Sequence[Agent | str]) -> str:
        raise UsageError("a person makes this choice, through a run's request. Run the chat.")


class AutoSelector(PrioritySelector):
    """Priority if it has rules or an order; else a model, for a large chat; else round robin."""

    tag = "auto"

    model: ModelLike | None = None
    """Default: the chat's."""

    def for_pool(self, pool: SpeakerPool) -> Method:
        if self.order or self.rules:
            return self
        size = len(pool.roster)
        skills = {skill for agent in pool.roster for skill in agent.capabilities}
        is_large = (size > 3 and pool.count > 5) or len(skills) > 2 * size
        has_model = self.model or pool.model
        return LLMSelector(self.model) if is_large and has_model else RoundRobinSelector()
