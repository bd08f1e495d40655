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
    Means,
    Method,
    Scene,
    Selector,
    round_robin,
)


class FunctionSelector(Method):
    tag = "function"
    positional = ("function",)

    function: Function = Field(kw_only=False)
    """`(messages, agents) -> name`."""

    def consult(self, scene: Scene, means: Means) -> Choice:
        return choice_from(
            means.call(self.function, list(means.messages), list(scene.agents)), scene
        )

    def _problems(self) -> Iterator[Problem]:
        if problem := signature_problem(self.function, "messages", "agents"):
            yield Problem(problem, ("function",))


class StoredSelector(Instance):
    base = Selector


class CustomSelector(Method):
    tag = "custom"
    positional = ("selector",)

    selector: Annotated[StoredSelector, PlainValidator(StoredSelector.of)] = Field(kw_only=False)

    def consult(self, scene: Scene, means: Means) -> Choice:
        select = means.restore(self.selector).select
        return choice_from(means.call(select, list(means.messages), list(scene.agents)), scene)


def choice_from(returned: Any, scene: Scene) -> Choice:
    if returned is None:
        return round_robin(scene, "the selector named nobody")
    choice = returned if isinstance(returned, Choice) else Choice(returned, "the selector's choice")
    name = name_of_member(choice.speaker)
    if not isinstance(name, str) or name not in scene.names:
        message = (
            f"the selector chose an {unknown('or ineligible speaker', str(name), scene.names)}"
        )
        raise StepError(message, code="UNKNOWN_SPEAKER", retry=False)
    return Choice(name, str(choice.reason), float(choice.confidence))
