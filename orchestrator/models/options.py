"""The provider library's settings for one request."""

from importlib import import_module
from typing import Any, cast

from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.settings import ModelSettings

from orchestrator.core.definitions.definition import seconds
from orchestrator.core.exchange import ModelRequest
from orchestrator.models.providers import sdk_of

_USUAL_LIMIT = 4096
_ANTHROPICS_USUAL_LIMIT = 16_384  # what the library sends for a model that it doesn't know
_KEEPS_A_LOW_LIMIT = "anthropic_rejects_max_tokens_beyond_context_window"
_TAKES_A_TEMPERATURE = {"anthropic-version": "2023-06-01"}  # later versions refuse any


def settings_for(request: ModelRequest, connected: LibraryModel) -> ModelSettings:
    model = request.model
    settings: dict[str, Any] = {"timeout": _timeout(seconds(model.timeout), connected)}
    if model.temperature is not None:
        settings["temperature"] = model.temperature
        if _needs_the_older_api_for_a_temperature(connected):
            own = (connected.settings or {}).get("extra_headers", {})
            settings["extra_headers"] = _TAKES_A_TEMPERATURE | own
    if model.max_tokens is not None:
        settings["max_tokens"] = model.max_tokens
    if not speaks_chat_completions(connected):
        settings["openai_store"] = False  # the Responses API keeps what it is sent, unless told
    # Claude caches only when asked. A write costs more, and a tool loop is what reads it back.
    if request.tools and (connected.system == "anthropic" or "claude" in model.model_id):
        settings["cache"] = True
    for key in {"openai_store", "cache"}.intersection(connected.settings or ()):
        settings.pop(key, None)  # the user's own pydantic-ai model has decided that
    return cast(ModelSettings, settings)


def higher_limit(cuts: tuple[int, ...], connected: LibraryModel) -> int | None:
    """The limit to ask for after replies were cut off at `cuts` tokens. None if there is none."""
    profile: Any = connected.profile
    floor = _USUAL_LIMIT
    if connected.system == "anthropic" and not profile.get(_KEEPS_A_LOW_LIMIT):
        if profile.get("anthropic_max_output_tokens"):
            return None  # the library has asked for the model's maximum already
        floor = _ANTHROPICS_USUAL_LIMIT
    return int(max(floor, *cuts) * 2 ** len(cuts))


def speaks_chat_completions(connected: LibraryModel) -> bool:
    """Whether it uses that API. It goes by name, so that OpenAI's SDK need not be imported."""
    return any(kind.__name__ == "OpenAIChatModel" for kind in type(connected).__mro__)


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
