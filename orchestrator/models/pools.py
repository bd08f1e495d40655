"""The HTTP connections that all the keys from `api_key` functions share.

A key is only a header. A pool for each would cost a tenth of a second to build, and sockets for
every tenant. This way a key's client owns nothing, so dropping it can't cut off a call.
"""

import functools
import os
from http.cookiejar import CookieJar, DefaultCookiePolicy
from importlib import import_module
from typing import Any

MOST_IDLE_CONNECTIONS = 100

_ON_OPENAIS_SDK = (
    *("openai", "openai-responses", "azure", "cerebras", "deepseek", "fireworks", "ollama"),
    *("openrouter", "together", "vllm"),
)
_SDKS = {"anthropic": "anthropic", "groq": "groq"} | dict.fromkeys(_ON_OPENAIS_SDK, "openai")


def has_shared_pool(provider: str) -> bool:
    return provider in _SDKS


def shared_pool(provider: str) -> Any:
    """The `http_client` to give to the provider's SDK."""
    return _pool(_SDKS[provider], os.getpid())


@functools.cache
def _pool(sdk_name: str, pid: int) -> Any:
    sdk = import_module(sdk_name)
    # The steps at work limit the busy connections. With a limit here, one tenant's slow calls
    # could take them all.
    limits = type(sdk.DEFAULT_CONNECTION_LIMITS)(
        max_connections=None, max_keepalive_connections=MOST_IDLE_CONNECTIONS
    )
    # A cookie that one tenant was given would go out with the next one's request.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=()))
    return sdk.DefaultAsyncHttpxClient(limits=limits, cookies=no_cookies)
