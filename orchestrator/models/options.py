"""The provider library's settings for one request."""

import copy
from importlib import import_module
from typing import Any, NoReturn, cast

from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.settings import ModelSettings

from orchestrator.core.definitions.definition import seconds
from orchestrator.core.definitions.model import Model
from orchestrator.core.definitions.model_settings import own_settings_problems
from orchestrator.core.events import Failure
from orchestrator.core.exchange import ModelRequest
from orchestrator.core.step import Park
from orchestrator.models.providers import sdk_of, speaks_chat_completions

_USUAL_LIMIT = 4096
_ANTHROPICS_USUAL_LIMIT = 16_384  # what the library sends for a model that it doesn't know
_KEEPS_A_LOW_LIMIT = "anthropic_rejects_max_tokens_beyond_context_window"
_TAKES_A_TEMPERATURE = {"anthropic-version": "2023-06-01"}  # later versions refuse any
_SAMPLING = {"temperature", "top_p", "top_k"}
_OUR_SPELLING = {"stop_sequences": "stop", "thinking": "reasoning_effort"}


def settings_for(request: ModelRequest, connected: LibraryModel) -> ModelSettings:
    model = request.model
    settings: dict[str, Any] = {"timeout": _timeout(seconds(model.timeout), connected)}
    if model.temperature is not None:
        settings["temperature"] = model.temperature
    if model.max_tokens is not None:
        settings["max_tokens"] = model.max_tokens
    if not speaks_chat_completions(connected):
        settings["openai_store"] = False  # the Responses API keeps what it is sent, unless told
    # Claude caches only when asked. A write costs more, and a tool loop is what reads it back.
    if request.tools and (connected.system == "anthropic" or "claude" in model.model_id):
        settings["cache"] = True
    for key in {"openai_store", "cache"}.intersection(connected.settings or ()):
        settings.pop(key, None)  # the user's own pydantic-ai model has decided that
    settings |= _in_the_librarys_words(model, connected)
    for key in (
        "extra_headers",
        "extra_body",
    ):  # or a client's own, with its secrets, would be lost
        if key in settings and isinstance(own := (connected.settings or {}).get(key), dict):
            settings[key] = own | settings[key]
    if _SAMPLING & settings.keys() and _needs_the_older_api_for_a_temperature(connected):
        own = settings.get("extra_headers") or (connected.settings or {}).get("extra_headers", {})
        settings["extra_headers"] = _TAKES_A_TEMPERATURE | own
    return cast(ModelSettings, settings)


def _in_the_librarys_words(model: Model, connected: LibraryModel) -> dict[str, Any]:
    """The model's `settings`. One that the library would leave out unsaid is an error."""
    if not model.settings:
        return {}
    settings = copy.deepcopy(dict(model.settings))
    if "stop" in settings:
        settings["stop_sequences"] = settings.pop("stop")
    if "top_k" in settings and speaks_chat_completions(connected):  # as local servers take it
        settings["extra_body"] = {"top_k": settings.pop("top_k"), **settings.get("extra_body", {})}
    profile: Any = connected.profile
    can_think = profile.get("supports_thinking") or profile.get("thinking_always_enabled")
    if effort := settings.pop("reasoning_effort", None):
        sdk = sdk_of(getattr(connected, "client", None))
        if sdk in ("openai", "groq"):
            settings[f"{sdk}_reasoning_effort"] = effort
        else:
            settings["thinking"] = effort != "none" and effort
    lacking = {
        *connected.unsupported_settings,
        *profile.get("openai_unsupported_model_settings", ()),
    }
    if speaks_chat_completions(connected):
        known = import_module("pydantic_ai.models.openai").OpenAIChatModelSettings.__annotations__
        lacking |= {key for key in settings if key.startswith("openai_") and key not in known}
    for key in sorted(settings.keys() & lacking.union(() if can_think else ["thinking"])):
        spelt = key if key in model.settings else _OUR_SPELLING.get(key, key)
        _refuse(f"{model.name} can't be sent the setting {spelt}. Remove it, or use extra_body.")
    for problem in own_settings_problems(settings, None):  # the submitter may lack the extra
        _refuse(f"{model.name}: {problem}")
    return settings


def _refuse(problem: str) -> NoReturn:
    raise Park(cause=Failure(code="MODEL_SETTINGS", message=f"{problem} Then start a new run."))


def embedding_settings(model: Model) -> Any:
    settings = copy.deepcopy(dict(model.settings or {}))
    for key in sorted(settings.keys() - {"extra_body", "extra_headers"}):
        _refuse(f"{model.name} is an embedder, which can't be sent the setting {key}. Remove it.")
    return settings


def higher_limit(cuts: tuple[int, ...], connected: LibraryModel) -> int | None:
    """The limit to ask for after replies were cut off at `cuts` tokens. None if there is none."""
    profile: Any = connected.profile
    floor = _USUAL_LIMIT
    if connected.system == "anthropic" and not profile.get(_KEEPS_A_LOW_LIMIT):
        if profile.get("anthropic_max_output_tokens"):
            return None  # the library has asked for the model's maximum already
        floor = _ANTHROPICS_USUAL_LIMIT
    return int(max(floor, *cuts) * 2 ** len(cuts))


def _needs_the_older_api_for_a_temperature(connected: LibraryModel) -> bool:
    """The newest Claude models take none in any version, and the library warns of that."""
    takes_none = connected.profile.get("anthropic_disallows_sampling_settings")
    return connected.system == "anthropic" and not takes_none


def _timeout(limit: float, connected: LibraryModel) -> Any:
    """The timeout setting. A plain number would also replace an SDK's short connect timeout."""
    client: Any = getattr(connected, "client", None)
    if (sdk := sdk_of(client)) not in ("openai", "anthropic"):
        return limit
    timeout = import_module(sdk).Timeout
    return timeout(limit, connect=timeout(client.timeout).connect)
