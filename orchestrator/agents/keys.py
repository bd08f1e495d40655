"""Getting a key from a model's `api_key` function. No other key ever stands in for it."""

import re
from typing import NoReturn, cast

from pydantic import SecretStr

from orchestrator.agents.call_site import CallSite, NoCalls
from orchestrator.agents.functions import call_unjournalled
from orchestrator.core.code import name_of
from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import describe
from orchestrator.core.events import Failure
from orchestrator.core.exchange import Unavailable
from orchestrator.core.secrets import SHORTEST_SECRET, secret_of, without_keys
from orchestrator.core.signatures import arguments_for
from orchestrator.core.step import Interruption, Journal, Outage, Park
from orchestrator.core.text import excerpt

_LONGEST_KEY = 16_384  # more than servers take in a header
_NO_CALLS = (
    "an api_key function can't make calls or wait through `ctx`, which would store the key. "
    "Fetch it directly"
)


def with_key(site: CallSite, model: Model) -> Model:
    """The model with a `Secret` in the place of its `api_key` function, if it has one."""
    if model.api_key is None or model.is_stand_in:
        return model
    step, function = site.step, site.step.resolve(model.api_key)
    site.journal.commit()  # a paid reply must not wait in memory for a slow vault
    ctx = site.at(cast(Journal, NoCalls(site.journal.key, _NO_CALLS))).context_for(function)
    whose = f" for the tenant {step.tenant!r}" if step.tenant else ""
    what = f"{model.name} has no key{whose}: its api_key function {name_of(function)}"
    try:
        key = call_unjournalled(step, function, arguments_for(function, (), ctx))
    except Interruption:
        raise
    except BaseException as error:
        # Its text may quote a key that we have never been given, and so can't know.
        raised = f"{what} raised {without_keys(excerpt(describe(error), 1000))}."
        if isinstance(error, ConnectionError | TimeoutError):
            raise Outage(Unavailable(raised)) from None
        _pause(raised)
    key = key.get_secret_value() if isinstance(key, SecretStr) else key
    if problem := _problem(key):
        _pause(f"{what} returned {problem}.")
    return model.model_copy(update={"api_key": secret_of(key.strip())})


def _problem(key: object) -> str | None:
    """What this is, if it is no key. It is never quoted, since it may hold one."""
    if not isinstance(key, str):
        return "None" if key is None else f"a value of type {type(key).__name__}, not text"
    if not (key := key.strip()):
        return "empty text"
    if not SHORTEST_SECRET <= len(key) <= _LONGEST_KEY:
        return f"text that doesn't have {SHORTEST_SECRET} to {_LONGEST_KEY:,} characters"
    if not re.fullmatch(r"[!-~]+", key):
        return "text with a space or another character that no key has"
    return None


def _pause(problem: str) -> NoReturn:
    message = f"{problem} Have it return a key, and resume."
    raise Park(cause=Failure(code="MODEL_AUTH", message=message)) from None
