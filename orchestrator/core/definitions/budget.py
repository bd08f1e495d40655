"""What a run may spend, and what it has."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from orchestrator.core.definitions.definition import Count, Definition
from orchestrator.core.definitions.model import Dollars, Usage
from orchestrator.core.errors import Problem
from orchestrator.core.events import Failure


class Budget(Definition):
    """Checked before every model call of a run and its children. Reaching it pauses them."""

    positional = ("usd", "tokens", "model_calls")

    usd: Dollars | None = Field(default=None, kw_only=False)
    tokens: Annotated[int, Field(ge=0)] | None = Field(default=None, kw_only=False)
    model_calls: Count | None = Field(default=None, kw_only=False)

    def first_spent(self, used: Usage) -> tuple[str, float, float] | None:
        """The name of a limit that has been reached, the limit, and what has been used."""
        spent = {
            "usd": used.cost_usd or 0,
            "tokens": used.input_tokens + used.output_tokens,
            "model_calls": used.model_calls,
        }
        reached = (each for each in self if each[1] is not None and spent[each[0]] >= each[1])
        return next(((name, limit, spent[name]) for name, limit in reached), None)

    def reached_by(self, used: Usage) -> Failure | None:
        if (spent := self.first_spent(used)) is None:
            return None
        name, limit, amount = spent
        message = (
            f"its budget of {name}={limit:g} is spent ({amount:g} used). Raise it "
            f"with resume(budget=Budget({name}=...)) or `resume --budget {name}=...`."
        )
        return Failure(code="BUDGET_EXCEEDED", message=message)

    def changed_by(self, other: Self, *, only_raise: bool = False) -> Self:
        """The limits that `other` leaves out stay as they are."""
        given = {name: limit for name, limit in other if limit is not None}
        if only_raise:
            given = {name: max(limit, getattr(self, name) or 0) for name, limit in given.items()}
        return self.model_copy(update=given)

    def _problems(self) -> Iterator[Problem]:
        if all(limit is None for _, limit in self):
            yield Problem("a budget needs a limit. Give usd, tokens or model_calls.")


def unknown_price(model: str) -> Failure:
    message = (
        f"a budget in usd can't hold, since the cost of {model} is unknown. "
        "Give the Model a price=Price(input, output), or budget in tokens."
    )
    return Failure(code="PRICE_UNKNOWN", message=message)


def unknown_usage(model: str, cure: str) -> Failure:
    message = f"a budget in tokens can't hold, since {model} reports none. {cure} in model_calls."
    return Failure(code="USAGE_UNKNOWN", message=message)


class LedgerEntry(BaseModel, frozen=True):
    """One call of a model, or what one policy reported."""

    run_id: str
    agent: str
    model: str | None
    status: Literal["served", "in_flight", "lost"]
    """A lost call was cut off, by a crash or otherwise. The provider may have billed it."""
    step: int
    usage: Usage
    started_at: datetime


class UnsettledCall(BaseModel, frozen=True):
    """A `once` call that may have taken effect, and that nobody will now settle."""

    tool: str
    arguments: str
    key: str
    agent: str
