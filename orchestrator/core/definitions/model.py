"""Which model to call and how, and what passes to and from it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainValidator

from orchestrator.core import jsontext
from orchestrator.core.code import Function
from orchestrator.core.definitions.definition import (
    AS_LIST,
    FROZEN,
    Definition,
    Duration,
    PositiveCount,
)
from orchestrator.core.definitions.model_settings import Settings, own_settings_problems
from orchestrator.core.errors import DefinitionError, Problem, unknown
from orchestrator.core.file_forms import in_any_case, written_as
from orchestrator.core.secrets import Secret, is_variable_name
from orchestrator.core.signatures import signature_problem
from orchestrator.core.text import as_choice

ECHO, SCRIPTED = "echo", "scripted"
OWN_PROVIDERS = ("openai", "openai-responses", "anthropic")
"""The providers whose clients we build. The provider library builds the others' clients."""
PROVIDERS = (
    *OWN_PROVIDERS,
    *("azure", "bedrock", "cerebras", "cohere", "deepseek", "fireworks", "google", "groq"),
    *("mistral", "ollama", "openrouter", "together", "vllm", "xai"),
)

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Definition):
    """In dollars for a million tokens."""

    positional = ("input", "output")

    input: Dollars = Field(kw_only=False)
    output: Dollars = Field(kw_only=False)
    cache_read: Dollars | None = None
    """For input that the provider read from its cache. Default: a tenth of `input`."""
    cache_write: Dollars | None = None
    """For input that the provider wrote to its cache. Default: 1.25 times `input`."""


@written_as(
    "model",
    lambda: [Model, str],
    description="provider:name, such as openai:gpt-5.4-mini.",
    type=["object", "string"],
    pattern=f"{in_any_case(ECHO)}$|{in_any_case(*PROVIDERS)}:.",
)
def as_model(value: Any) -> "Model":
    if isinstance(value, Model):
        return value
    if isinstance(value, str):
        return Model(value)
    if isinstance(value, dict):
        return Model(**value)
    raise DefinitionError("expected 'provider:model', or a Model.")


def _with_plain_provider(name: str) -> str:
    """A provider is ours to spell. The rest of the name is the provider's."""
    provider, colon, rest = name.partition(":")
    return f"{as_choice(provider, PROVIDERS if colon else [ECHO])}{colon}{rest}"


def _unless_a_key(value: Any) -> Any:
    """Refuse a key before it is taken for a function's name, which an error would quote."""
    if isinstance(value, str):
        module, _, name = value.rpartition(":")
        is_function = bool(module) and all(map(is_variable_name, name.split(".")))
    else:
        is_function = callable(value) or isinstance(value, dict)
    if not is_function:
        raise ValueError(
            "a key here would be stored. Give a function that returns it (in a file, "
            "'module:function'), or put it in a variable and name that in api_key_env."
        )
    return value


class Model(Definition):
    """A model and its settings. Where the defaults do, the text `"provider:name"` is enough."""

    positional = ("name",)
    stored_if_set = ("api_key", "settings")

    name: Annotated[str, AfterValidator(_with_plain_provider)] = Field(kw_only=False)
    base_url: str | None = None
    """Default: the provider's variable, such as `OPENAI_BASE_URL`, where the step runs."""
    api_key_env: str | None = None
    """The *name* of the variable that holds the key. A key itself is never stored."""
    api_key: Annotated[Function, BeforeValidator(_unless_a_key)] | None = None
    """`(ctx) -> ` the key, such as a tenant's own. Called before each call, and never stored."""
    client: Function | None = None
    """`() -> ` an SDK's async client, or a pydantic-ai model. Called once in each process."""
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    max_tokens: PositiveCount | None = None
    settings: Settings = None
    """More for each request, such as `reasoning_effort`, `top_p`, `stop` or `extra_body`."""
    timeout: Duration = 600.0
    context_size: PositiveCount | None = None
    """In tokens. With it, a long history is summarised before the provider refuses it."""
    price: Price | None = None
    """Default: the offline list of `genai-prices`."""
    max_rpm: PositiveCount | None = None
    max_tpm: PositiveCount | None = None
    """Requests and tokens a minute, over all workers. With `api_key`, for each key."""
    fallbacks: Annotated[Sequence[Annotated[Any, PlainValidator(as_model)]], AS_LIST, FROZEN] = ()
    """Models to try in turn when this one is unavailable, or its quota is spent."""

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    @property
    def vendor(self) -> str:
        """Whose keys it takes."""
        return self.provider.removesuffix("-responses")

    @property
    def model_id(self) -> str:
        return self.name.partition(":")[2]

    @property
    def is_stand_in(self) -> bool:
        """Whether it answers with no provider, as in a dry run or a test."""
        return self.name == ECHO or self.provider == SCRIPTED

    @property
    def uses_default_key(self) -> bool:
        """Whether it leaves its key to the provider's usual variable."""
        return not (self.api_key or self.api_key_env or self.client or self.is_stand_in)

    def rate_limits(self, tokens: int, of_teams: Iterable["RateLimit"] = ()) -> list["RateLimit"]:
        """What one request of about this size takes from, with its teams' limits first.

        Each key from `api_key` has windows of its own, which all who have that key share.
        """
        key = f"model {jsontext.digest([self.name, self.base_url])}"
        limits = ((f"{key} requests", self.max_rpm, 1), (f"{key} tokens", self.max_tpm, tokens))
        found = [*of_teams, *(RateLimit(name, most, n) for name, most, n in limits if most)]
        if not isinstance(secret := self.api_key, Secret):
            return found
        return [replace(each, key=f"key {secret.fingerprint} {each.key}") for each in found]

    def _problems(self) -> Iterator[Problem]:
        if self.is_stand_in:
            return
        if not self.model_id:
            fixed = self.name.replace("/", ":", 1)
            if fixed.partition(":")[0] not in PROVIDERS or not fixed.partition(":")[2]:
                vendor = "anthropic" if self.name.startswith("claude") else "openai"
                fixed = f"{vendor}:{self.name.rstrip(':') or 'gpt-5.4-mini'}"
            yield Problem(f"{self.name!r} is not 'provider:model'. Write it like {fixed!r}.")
        elif self.provider not in PROVIDERS and not self.client:
            yield Problem(
                f"{unknown('provider', self.provider, PROVIDERS)} For a compatible server, write "
                f"'openai:{self.name}' and set OPENAI_BASE_URL."
            )
        if self.base_url and (problem := base_url_problem(self.base_url)):
            yield Problem(problem, ("base_url",))
        if self.base_url and re.search(r"(?i)@|[?&][^=]*(key|token|secret)", self.base_url):
            yield Problem("a password here would be stored. Use api_key_env.", ("base_url",))
        if self.api_key_env is not None and not is_variable_name(self.api_key_env):
            yield Problem("give the name of a variable, not the key itself.", ("api_key_env",))
        if self.client and (self.base_url or self.api_key_env or self.api_key):
            yield Problem("a client has its own address and key. Set them there.", ("client",))
        if problem := signature_problem(self.client):
            yield Problem(problem, ("client",))
        yield from self._key_function_problems()
        yield from own_settings_problems(self.settings or {}, None if self.client else self.vendor)
        if any(fallback.fallbacks for fallback in self.fallbacks):
            yield Problem("a fallback can't have its own. List them all here.", ("fallbacks",))
        if self.context_size and (self.max_tokens or 0) >= self.context_size:
            yield Problem("this leaves no room for a prompt. Lower it.", ("max_tokens",))

    def _key_function_problems(self) -> Iterator[Problem]:
        if self.api_key is None:
            return
        if self.api_key_env:
            yield Problem("api_key_env gives the key too. Remove one of them.", ("api_key",))
        if problem := signature_problem(self.api_key):
            yield Problem(problem, ("api_key",))
        for fallback in self.fallbacks:
            if fallback.uses_default_key:
                yield Problem(
                    f"{fallback.name} would use the key in the environment, and not one from "
                    "api_key. Give it an api_key too, or an api_key_env if you mean to pay for it.",
                    ("fallbacks",),
                )


def base_url_problem(url: str) -> str | None:
    if not url.startswith(("http://", "https://")):
        return "a base URL starts with http:// or https://."
    if url.rstrip("/").endswith("/chat/completions"):
        fixed = url.rstrip("/").removesuffix("/chat/completions").rpartition("@")[2]
        return f"a base URL stops before '/chat/completions'. Write it as {fixed}."
    return None


ModelLike = Annotated[Model | str, PlainValidator(as_model)]
"""A `Model` or its name, which is stored as a `Model`."""


class Usage(BaseModel, frozen=True):
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = Field(default_factory=lambda used: None if any(used.values()) else 0.0)
    """None when a price is unknown. Where nothing was used, it is 0."""

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        used = [part for part in parts if any(vars(part).values())]
        costs = [part.cost_usd for part in used if part.cost_usd is not None]
        return cls(
            model_calls=sum(part.model_calls for part in used),
            input_tokens=sum(part.input_tokens for part in used),
            output_tokens=sum(part.output_tokens for part in used),
            cost_usd=sum(costs) if len(costs) == len(used) else None,
        )


@dataclass(frozen=True, order=True)
class RateLimit:
    key: str
    per_minute: int
    amount: int = 1
