"""The `settings` of a model. They are stored with a run, so they are data, and hold no secret."""

import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from orchestrator.core.definitions.definition import AS_DATA, AS_LIST, Definition, trusted
from orchestrator.core.errors import DefinitionError, FieldPath, Problem, unknown
from orchestrator.core.file_forms import written_as
from orchestrator.core.secrets import without_keys

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
Number = Annotated[float, Field(allow_inf_nan=False)]

ON_OPENAIS_SDK = (
    *("openai", "azure", "cerebras", "deepseek", "fireworks", "ollama", "openrouter"),
    *("together", "vllm"),
)
CLASSES = {
    "openai": "OpenAIResponsesModelSettings",
    "anthropic": "AnthropicModelSettings",
    "bedrock": "BedrockModelSettings",
    "cerebras": "CerebrasModelSettings",
    "google": "GoogleModelSettings",
    "groq": "GroqModelSettings",
    "mistral": "MistralModelSettings",
    "openrouter": "OpenRouterModelSettings",
    "xai": "XaiModelSettings",
}
"""Where the provider library lists the settings whose names start with a provider's."""

_OURS = {
    **{
        key: f"Give it as the model's own `{key}`."
        for key in ("temperature", "max_tokens", "timeout")
    },
    **dict.fromkeys(("request_timeout", "first_event_timeout"), "Use the model's `timeout`."),
    "max_retries": "The engine tries again by itself. Remove it.",
    "tool_choice": "An agent must be free both to call tools and to answer. Remove it.",
}
_OUR_BODY = ("model", "messages", "input", "tools", "stream")
_SECRET_NAME = re.compile(
    r"(?i)(key|token|secret|password|passwd|auth|authorization|cookie|credentials?|signature|jwt)$"
)
_HARMLESS_NAME = re.compile(r"(?i)(cache|idempotency)[-_]?key$|(stop|eos|bos|pad)_token$")
_OPAQUE = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{24}")


class CommonSettings(Definition):
    """The settings that several providers take. One of a provider's own starts with its name."""

    model_config = ConfigDict(
        json_schema_extra={"patternProperties": {f"^({'|'.join(CLASSES)})_": {}}}
    )

    reasoning_effort: Literal["none", Effort] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: int | None = None
    seed: int | None = None
    stop: Annotated[list[str], AS_LIST] | None = None
    """Texts at which the model stops writing."""
    stop_sequences: Annotated[list[str], AS_LIST] | None = None
    """The provider library's name for `stop`."""
    presence_penalty: Number | None = None
    frequency_penalty: Number | None = None
    logit_bias: dict[str, int] | None = None
    parallel_tool_calls: bool | None = None
    service_tier: Literal["auto", "default", "flex", "priority"] | None = None
    thinking: Annotated[Any, AS_DATA] = None
    thinking_summary: bool | None = None
    citations: bool | None = None
    cache: Annotated[Any, AS_DATA] = None
    framing_announcement: Literal["when_needed", "always", "never"] | None = None
    extra_headers: dict[str, str] | None = None
    extra_body: Annotated[dict[str, Any], AS_DATA] | None = None
    """Fields that are added to the request as they are."""

    def _problems(self) -> Iterator[Problem]:
        for one, other in (("stop", "stop_sequences"), ("reasoning_effort", "thinking")):
            if None not in (getattr(self, one), getattr(self, other)):
                yield Problem(f"`{one}` sets this too. Remove one of them.", (other,))
        if self.thinking not in (None, True, False, *Effort.__args__):  # type: ignore[attr-defined]
            yield Problem("expected true, false or an effort, such as low.", ("thinking",))
        for key in (key for key in self.extra_body or () if key in _OUR_BODY):
            yield Problem("this is set for each request. Remove it.", ("extra_body", key))

    @classmethod
    def _unknown_key(cls, key: str) -> str:
        if key in _OURS:
            return f"this is not a setting. {_OURS[key]}"
        return f"{unknown('setting', key, cls.model_fields)} A server's own goes in extra_body."


@written_as("settings", lambda: [CommonSettings])
def _checked(given: Any) -> Any:
    if trusted.get():
        return given
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise ValueError("expected a mapping, such as {top_p: 0.9}.")
    # First, since another error would quote the value.
    for path in _secrets_in(given, ()):
        message = (
            "this looks like a secret, and would be stored. Give a key in api_key_env, and set "
            "anything else on an SDK's client that the model's `client` function makes."
        )
        raise DefinitionError(Problem(message, path))
    own = {key: value for key, value in given.items() if key.partition("_")[0] in CLASSES}
    common = CommonSettings(**{key: value for key, value in given.items() if key not in own})
    return common.model_dump(exclude_none=True) | AS_DATA.func(own) or None  # type: ignore[call-arg]


Settings = Annotated[Mapping[str, Any] | None, BeforeValidator(_checked)]


def _secrets_in(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _secrets_in(item, (*path, key))
    elif isinstance(value, str) and isinstance(getattr(value, "typed", value), str):
        name = next(key for key in reversed(path) if isinstance(key, str))
        is_named_so = _SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name)
        is_opaque = path[0] == "extra_headers" and _OPAQUE.search(value)
        if is_named_so or is_opaque or without_keys(value) != value:
            yield path


def own_settings_problems(settings: Mapping[str, Any], vendor: str | None) -> Iterator[Problem]:
    """What is wrong with those that start with a provider's name. With no `vendor`, any may."""
    for key in settings:
        if (owner := key.partition("_")[0]) not in CLASSES:
            continue
        if vendor not in (None, owner) and not (owner == "openai" and vendor in ON_OPENAIS_SDK):
            yield Problem(f"this is for {owner} models. Remove it.", ("settings", key))
        elif (known := _names_of(owner)) and key not in known:
            yield Problem(unknown("setting", key, known), ("settings", key))


def _names_of(owner: str) -> list[str]:
    """Empty where the provider's extra isn't installed, as in a program that only submits."""
    try:
        kind = getattr(import_module(f"pydantic_ai.models.{owner}"), CLASSES[owner])
    except ImportError:
        return []
    return [name for name in kind.__annotations__ if name.startswith(f"{owner}_")]
