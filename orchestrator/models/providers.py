"""Building the provider library's model for a `Model`, with this process's address and key."""

import asyncio
import functools
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn
from urllib.parse import urlsplit

from pydantic_ai.embeddings import EmbeddingModel
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.profiles import DEFAULT_THINKING_TAGS
from pydantic_ai.providers import infer_provider_class

from orchestrator.core.background import in_thread
from orchestrator.core.definitions.model import OWN_PROVIDERS, Model, base_url_problem
from orchestrator.core.errors import describe
from orchestrator.core.events import Failure
from orchestrator.core.secrets import Secret, redacted
from orchestrator.core.step import Park
from orchestrator.models import env_file, lanes, pools

_OWN_ADDRESS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_OWN_HOSTS = {
    "anthropic": r"api\.anthropic\.com",
    "bedrock": r"(vpce-[\w-]+\.)?bedrock-runtime(-fips)?\.[\w-]+\.(vpce\.)?amazonaws\.com",
    "cerebras": r"api\.cerebras\.ai",
    "cohere": r"api\.cohere\.(com|ai)",
    "deepseek": r"api\.deepseek\.com",
    "fireworks": r"api\.fireworks\.ai",
    "google": r"generativelanguage\.googleapis\.com",
    "groq": r"api\.groq\.com",
    "mistral": r"api\.mistral\.ai",
    "ollama": r"ollama\.com",
    "openai": r"(\w+\.)?api\.openai\.com",
    "openrouter": r"(\w+\.)?openrouter\.ai",
    "together": r"api\.together\.(ai|xyz)",
}
# The SDKs insist on a key, which local servers don't. Given none, they would read the environment.
_NO_KEY = "not-needed"
_ONLY_IN_CHAT_COMPLETIONS = frozenset(
    {"seed", "stop", "stop_sequences", "presence_penalty", "frequency_penalty", "logit_bias"}
)


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    url: str = ""
    key_cure: str = "Set a valid key"
    key: str = field(default="", repr=False)
    client: Callable[[], Any] | None = None
    is_foreign: bool = False
    """Whether the address is neither the provider's own nor the one in the provider's variable."""
    has_given_key: bool = False
    """Whether the key is from an `api_key` function, and so perhaps one of thousands."""
    needs_chat_completions: bool = False
    """Whether the model has a setting that OpenAI's Responses API lacks."""

    @property
    def vendor(self) -> str:
        return self.provider.removesuffix("-responses")

    def redact(self, text: str) -> str:
        """Remove keys from the text, since providers echo a wrong key in their errors."""
        return redacted(text, (self.key, *_clients_keys))


_clients_keys: set[str] = set()


def endpoint_for(model: Model) -> Endpoint:
    """Where and how to reach the model. It pauses the run if this process isn't set up for it."""
    needs_chat = not _ONLY_IN_CHAT_COMPLETIONS.isdisjoint(model.settings or ())
    return replace(_endpoint(model), needs_chat_completions=needs_chat)


def _endpoint(model: Model) -> Endpoint:
    if model.client:
        return Endpoint(model.provider, model.model_id, client=model.client)
    vendor = model.vendor
    url_variable, key_variable = f"{vendor.upper()}_BASE_URL", f"{vendor.upper()}_API_KEY"
    key_from_file = not model.api_key and env_file.has(model.api_key_env or key_variable)
    usual = _usual_address(model, url_variable, key_from_file) or _OWN_ADDRESS.get(vendor, "")
    url = model.base_url or usual
    if url and (problem := base_url_problem(url)):
        _pause(f"{url_variable}: {problem} Then resume the run.")

    if model.api_key:
        assert isinstance(model.api_key, Secret), "the step calls the function, with its `ctx`"
        cure = "Have the model's api_key function return a valid key"
        key = model.api_key()
        return Endpoint(model.provider, model.model_id, url, cure, key, has_given_key=True)

    is_foreign = url.rstrip("/") != usual.rstrip("/") and not _is_vendors_host(vendor, url)
    if is_foreign and not model.api_key_env:
        cure = (
            f"{key_variable} is not sent to this address. Name the variable that has its key in "
            f"the model's api_key_env, or set {url_variable} to it"
        )
        return Endpoint(model.provider, model.model_id, url, cure, _NO_KEY, is_foreign=True)

    key_variable = model.api_key_env or key_variable
    key = os.environ.get(key_variable, "").strip()
    if key_from_file:
        key = env_file.take(key_variable, is_secret=True)
        is_foreign |= env_file.has(url_variable) and not _is_vendors_host(vendor, url)
    needs_key = model.api_key_env or (vendor in _OWN_ADDRESS and _is_vendors_host(vendor, url))
    if (needs_key and not key) or not (key.isascii() and key.isprintable()):
        cure = f"Set {key_variable} where the run executes, and resume."
        _pause(f"{model.name} needs a key. {cure}", "MODEL_AUTH")
    cure = f"Set a valid key in {key_variable}"
    return Endpoint(model.provider, model.model_id, url, cure, key, is_foreign=is_foreign)


def _usual_address(model: Model, variable: str, key_from_file: bool) -> str:
    """An address from a `.env` file is sent only a key from that file."""
    if key_from_file and env_file.has(variable):
        return env_file.take(variable)
    address = os.environ.get(variable, "").strip()
    if address and env_file.has(variable) and not model.base_url:
        _pause(
            f"{variable} is from .env, and the key of {model.name} is not. Set that variable in "
            "the environment, or give the model a base_url, and resume."
        )
    return address


def sdk_of(client: object) -> str:
    """The package that a client's class comes from, or else its base's."""
    packages = [kind.__module__.partition(".")[0] for kind in type(client).__mro__]
    return next((name for name in ("openai", "anthropic", "groq") if name in packages), "")


def speaks_chat_completions(connected: LibraryModel) -> bool:
    """Whether it uses that API. It goes by name, so that OpenAI's SDK need not be imported."""
    return any(kind.__name__ == "OpenAIChatModel" for kind in type(connected).__mro__)


async def connect(endpoint: Endpoint) -> LibraryModel:
    cached = _with_given_key if endpoint.has_given_key else _connect
    make = functools.partial(cached, endpoint, os.getpid())
    builds_a_pool = endpoint.has_given_key and not pools.has_shared_pool(endpoint.provider)
    if endpoint.client is None and not builds_a_pool:
        return make()
    # Every run's calls share this loop. A user's function may block, and a pool is slow to build.
    async with _lock_for(endpoint, os.getpid()):
        return await asyncio.wrap_future(in_thread(make, "orchestrator-client"))


def embedder_on(connected: LibraryModel, endpoint: Endpoint) -> EmbeddingModel:
    from pydantic_ai.embeddings.openai import OpenAIEmbeddingModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = getattr(connected, "client", None)
    if sdk_of(client) != "openai":  # given no client, the library would turn to OpenAI
        wanted = "a server that speaks OpenAI's embeddings, or a function"
        _pause(f"an embedder must be {wanted}. Mend it, and resume.")
    return OpenAIEmbeddingModel(endpoint.model, provider=OpenAIProvider(openai_client=client))


@functools.lru_cache(maxsize=64)
def _lock_for(endpoint: Endpoint, pid: int) -> asyncio.Lock:
    return asyncio.Lock()


@functools.lru_cache(maxsize=64)
def _connect(endpoint: Endpoint, pid: int) -> LibraryModel:
    """The library's model. It is cached by process, as a forked child can't share sockets."""
    return _build(endpoint, {})


@functools.lru_cache(maxsize=64)
def _with_given_key(endpoint: Endpoint, pid: int) -> LibraryModel:
    """These have a cache of their own, or many tenants would push out every other client."""
    name = endpoint.provider
    return _build(
        endpoint, {"http_client": pools.shared_pool(name)} if pools.has_shared_pool(name) else {}
    )


def _build(endpoint: Endpoint, options: dict[str, Any]) -> LibraryModel:
    key = endpoint.key or _NO_KEY
    if endpoint.client:
        model = _users_own(endpoint, endpoint.client)
    elif endpoint.provider not in OWN_PROVIDERS:
        model = _librarys_own(endpoint, options)
    elif endpoint.provider == "anthropic":
        from anthropic import AsyncAnthropic

        model = _model_on(AsyncAnthropic(base_url=endpoint.url, api_key=key, **options), endpoint)
    else:
        from openai import AsyncOpenAI

        model = _model_on(AsyncOpenAI(base_url=endpoint.url, api_key=key, **options), endpoint)
    client: Any = getattr(model, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0  # retrying is the engine's job
    if endpoint.client and isinstance(getattr(client, "api_key", None), str):
        _clients_keys.add(client.api_key)
    sdk = sdk_of(client)
    is_another_account = endpoint.is_foreign or endpoint.has_given_key or sdk != endpoint.vendor
    if sdk and not endpoint.client and is_another_account:
        _forget_environment(client, sdk)
    if sdk in ("openai", "anthropic") and not endpoint.client:
        lanes.add_lanes(client, sdk)
    if sdk == "openai" and not endpoint.client:
        from orchestrator.models.request_body import send_bulk_as_it_is

        send_bulk_as_it_is(client, in_chat_completions=speaks_chat_completions(model))
    _leave_tags_in_the_text(model)
    return model


def _leave_tags_in_the_text(model: LibraryModel) -> None:
    """Leave them to `reasoning`. The library would also cut them from an answer that quotes them.

    That has no switch, so it is given an opening tag with an invisible character added.
    """
    if model.system == "anthropic" or isinstance(model, FallbackModel):
        return
    while isinstance(model, WrapperModel):
        model = model.wrapped
    opening, closing = model.profile.get("thinking_tags", DEFAULT_THINKING_TAGS)
    if opening in ("<think>", "<thinking>"):
        vars(model)["profile"] = {**model.profile, "thinking_tags": (f"{opening}\u2060", closing)}


def _forget_environment(client: Any, sdk: str) -> None:
    """Remove the account and headers that an SDK reads from the environment for any server."""
    if sdk == "openai":
        client.organization = client.project = client.admin_api_key = None
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    names = {line.partition(":")[0].strip() for line in lines}
    # No public way takes them out: a copy of the client reads the variable again.
    headers = client._custom_headers  # noqa: SLF001
    client._custom_headers = {k: v for k, v in headers.items() if k not in names}  # noqa: SLF001


def _model_on(client: Any, endpoint: Endpoint) -> LibraryModel:
    if endpoint.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))

    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    from orchestrator.models.compatible import CompatibleModel

    url = str(client.base_url)
    prefers_responses = _is_vendors_host("openai", url) and not endpoint.needs_chat_completions
    if endpoint.provider == "openai-responses" or prefers_responses:
        return OpenAIResponsesModel(endpoint.model, provider=OpenAIProvider(openai_client=client))
    # Ollama ignores the limit's newer name, and only OpenAI's reasoning models refuse the older.
    is_azure = (urlsplit(url).hostname or "").endswith(".azure.com")
    takes_newer = is_azure or bool(re.match(r"(openai/)?(o\d|gpt-([5-9]|\d\d))", endpoint.model))
    profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=takes_newer)
    compatible = OpenAICompatibleProvider(
        "openai-compatible", openai_client=client, profile=profile
    )
    return CompatibleModel(endpoint.model, provider=compatible)


def _users_own(endpoint: Endpoint, make: Callable[[], Any]) -> LibraryModel:
    try:
        client = make()
    except Exception as error:
        reason = endpoint.redact(describe(error))
        _pause(f"the model's client function raised {reason}. Mend it, and resume.")
    if isinstance(client, LibraryModel):
        return client
    if not any(kind.__name__.startswith("Async") for kind in type(client).__mro__):
        wanted = "AsyncOpenAI, AsyncAnthropic or a pydantic-ai model"
        _pause(f"a client must be {wanted}, not {type(client).__name__}. Mend it, and resume.")
    return _model_on(client, endpoint)


def _librarys_own(endpoint: Endpoint, options: dict[str, Any]) -> LibraryModel:
    name = endpoint.provider
    url = endpoint.url or ("http://localhost:11434/v1" if name == "ollama" else "")
    given = {key: value for key, value in (("base_url", url), ("api_key", endpoint.key)) if value}
    try:
        kind = infer_provider_class(name)
        if url and "base_url" not in inspect.signature(kind).parameters:
            _pause(f"{name} takes no base URL. Use `openai:` or a client function.")
        return infer_model(f"{name}:{endpoint.model}", lambda _: kind(**given, **options))
    except ImportError:
        _pause(f"{name} models need the extra `{name}`. Install it, and resume.")
    except UserError as error:
        _pause(f"{endpoint.redact(str(error))} Then resume the run.", "MODEL_AUTH")


def _is_vendors_host(vendor: str, url: str) -> bool:
    parts, hosts = urlsplit(url), _OWN_HOSTS.get(vendor)
    return bool(hosts and parts.scheme == "https" and re.fullmatch(hosts, parts.hostname or ""))


def _pause(message: str, code: str = "MODEL_SETTINGS") -> NoReturn:
    raise Park(cause=Failure(code=code, message=message)) from None
