"""Users' own selectors, as a chat holds them."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from orchestrator.core.code import Function
from orchestrator.core.definitions.agent import name_of_member
from orchestrator.core.definitions.instances import Instance
from orchestrator.core.errors import Problem, StepError, unknown
from orchestrator.core.signatures import signature_problem
from orchestrator.teams.chat.selection.selector import (
    Choice,
    Method,
    Selector,
    SelectorHost,
    SpeakerPool,
    round_robin,
)


class FunctionSelector(Method):
    tag = "function"
    positional = ("function",)

    function: Function = Field(kw_only=False)
    """`(messages, agents) -> name`."""

    def consult(self, pool: SpeakerPool, host: SelectorHost) -> Choice:
        return choice_from(host.call(self.function, list(host.messages), list(pool.agents)), pool)

    def _problems(self) -> Iterator[Problem]:
        if problem := signature_problem(self.function, "messages", "agents"):
            yield Problem(problem, ("function",))


class StoredSelector(Instance):
    base = Selector


class CustomSelector(Method):
    tag = "custom"
    positional = ("selector",)

    selector: Annotated[StoredSelector, PlainValidator(StoredSelector.of)] = Field(kw_only=False)

    def consult(self, pool: SpeakerPool, host: SelectorHost) -> Choice:
        select = host.restore(self.selector).select
        return choice_from(host.call(select, list(host.messages), list(pool.agents)), pool)


def choice_from(returned: Any, pool: SpeakerPool) -> Choice:
    if returned is None:
        return round_robin(pool, "the selector named nobody")
    choice = returned if isinstance(returned, Choice) else Choice(returned, "the selector's choice")
    name = name_of_member(choice.speaker)
    if not isinstance(name, str) or name not in pool.names:
        message = f"the selector chose an {unknown('or ineligible speaker', str(name), pool.names)}"
        raise StepError(message, code="UNKNOWN_SPEAKER", retry=False)
    return Choice(name, str(choice.reason), float(choice.confidence))
