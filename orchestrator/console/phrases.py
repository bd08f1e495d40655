"""Errors in the console's own words, since the engine's cures name commands and Python calls."""

from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.client.tenants import MOST_RUNNING
from orchestrator.core.errors import OrchestratorError

LIMITS = {"usd": "US dollars", "tokens": "Tokens", "model_calls": "Model calls"}
_WHOLE = "write a whole number of 0 or more, such as 1000."
_BY_FIELD = {
    "usd": "US dollars: write an amount of 0 or more, such as 2.50.",
    "tokens": f"Tokens: {_WHOLE}",
    "model_calls": f"Model calls: {_WHOLE}",
    "max_running": f"Runs at once: write a whole number from 0 to {MOST_RUNNING:,}.",
    "per": "Period: choose one from the list.",
    "at": "That is no point of this run. Use a “Fork here” of its transcript.",
}
_BY_CODE = {
    "RUN_NOT_FOUND": "There is no such run. It may have been deleted.",
    "REQUEST_NOT_FOUND": "This run has no such request.",
    "RUN_CONFLICT": "A different run has this id already. Give this one another id.",
    "RUN_ENDED": "This run has ended, or is about to, so that changed nothing.",
    "TEAM_NOT_FOUND": "No worker has registered that team. Choose one of those that are listed.",
    "MISSING_TASK": "This team opens with a task. Write one in the box “Task”.",
    "MISSING_INPUT": "This team needs an input that the form lacks. Reload, and fill it in.",
    "FORK_REPEATS_EFFECTS": (
        "After that point, the run made these calls, which are meant to happen only once. "
        "A fork may make them again."
    ),
    "PRICE_UNKNOWN": (
        "The price of this team's model is unknown, so a limit in US dollars can't hold. "
        "Give one in tokens or model calls."
    ),
    "DATABASE_UNAVAILABLE": "The database can't be reached. Try again in a moment.",
}


def of(error: OrchestratorError) -> str:
    return _BY_CODE.get(error.code) or sentence(str(error))


def of_fields(problems: Iterable[Mapping[str, Any]]) -> str:
    names = dict.fromkeys(str(each["loc"][:2][-1]) for each in problems if each["loc"])
    otherwise = "The address or the form has a value for “{}” that can't be used."
    return " ".join(_BY_FIELD.get(name) or otherwise.format(name) for name in names)


def sentence(text: str) -> str:
    """Capitalise a text, unless it opens with a name, whose case matters."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def amount(limit: str, value: float) -> str:
    if limit == "usd":
        return f"${value:,.2f}" if round(value, 2) == value else f"${value:,.6f}".rstrip("0")
    return f"{value:,.0f} {limit.replace('_', ' ').removesuffix('s' * (value == 1))}"
