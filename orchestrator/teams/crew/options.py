"""How a crew delegates and reviews, and what its functions return to do so."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from orchestrator.core.code import Function
from orchestrator.core.definitions.agent import Agent, name_of_member
from orchestrator.core.definitions.definition import Count, Definition, Duration, PositiveCount
from orchestrator.core.errors import DefinitionWarning, Problem
from orchestrator.core.signatures import signature_problem

INVALID_CONFIG = "CREW_INVALID_CONFIG"

ReviewDecision = Literal["approved", "needs_revision", "rejected", "escalate"]


@dataclass(frozen=True)
class Delegate:
    """Return this from a policy or an executor to hand the task to another member."""

    reason: str = ""
    to: Agent | str | None = None


@dataclass(frozen=True)
class Verdict:
    """What a reviewing function returns. One that can't be read is asked for again."""

    decision: ReviewDecision | str
    feedback: str = ""
    score: float | None = None
    """From 0 to 1."""


class Delegation(Definition):
    error_code = INVALID_CONFIG

    max_depth: Count = 5
    """How many times one task may change hands."""
    timeout: Duration = 30.0
    """The time limit of the strategy's choice. The work itself is not counted."""
    allow_self: bool = False
    require_reason: bool = True
    strategy: Function | None = None
    """`(task, from_agent, candidates) -> a member or None`. Default: the best match."""

    def _problems(self) -> Iterator[Problem]:
        if problem := signature_problem(self.strategy, "task", "from_agent", "candidates"):
            yield Problem(problem, ("strategy",))


class Review(Definition):
    positional = ("by",)
    templates = ("criteria",)
    error_code = INVALID_CONFIG

    by: Annotated[str | Agent | None, BeforeValidator(name_of_member)] = Field(
        default=None, kw_only=False
    )
    """A member, or "user" for a person. Default: the manager, else the member who is a reviewer."""
    criteria: str = ""
    """Rules that a draft must meet. A model's review then only passes it or sends it back."""
    max_iterations: PositiveCount = 3
    timeout: Duration = 60.0
    """The time limit of one attempt at one review. A person has no limit."""
    auto_approve: Annotated[float, Field(ge=0, le=1)] = 0.95
    require_approval: bool = True
    """If this is off, a score of `auto_approve` or more passes, whatever the decision."""
    strategy: Function | None = None
    """`(result, task, reviewer) -> Verdict`, in place of the reviewer's model or policy."""
    on_exhausted: Literal["fail", "accept", "escalate"] = "fail"

    def _problems(self) -> Iterator[Problem]:
        is_set = self.auto_approve != Review.model_fields["auto_approve"].default
        if self.require_approval and is_set:
            message = "auto_approve has no effect until require_approval is off. Turn that off."
            warnings.warn(DefinitionWarning(message), stacklevel=2)
        if self.criteria and self.strategy:
            yield Problem("a strategy is not shown these. Check them in it.", ("criteria",))
        if problem := signature_problem(self.strategy, "result", "task", "reviewer"):
            yield Problem(problem, ("strategy",))
