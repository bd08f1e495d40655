"""A broker's URL, read into the parts that Celery takes separately."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from orchestrator.core.errors import unknown

_NOT_REDIS = "is not Redis, or is broken. Write it like redis://localhost:6379/0."
_SENTINEL_EXAMPLE = "sentinel://one:26379/0;sentinel://two:26379/0?master_name=NAME"
# Redelivery is the sweep's job. With this on, a long step would be delivered again, and a worker
# exits if Redis restarts while it holds a message.
_FIXED = {"ack_emulation": False, "max_retries": 0}
_TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 2}


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text) or not float(text):
        raise ValueError("a number of seconds above 0")
    return float(text)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError("a whole number")
    return int(text)


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError("true or false")
    return text.lower() in ("true", "yes", "1")


def _requirement(text: str) -> str:
    if (word := text.lower().removeprefix("cert_")) not in ("required", "optional", "none"):
        raise ValueError("required or none")
    return word


_OPTIONS: dict[str, Callable[[str], Any]] = {
    "socket_timeout": _seconds,
    "socket_connect_timeout": _seconds,
    "socket_keepalive": _switch,
    "retry_on_timeout": _switch,
    "health_check_interval": _count,
    "client_name": str,
    "global_keyprefix": str,
    "credential_provider": str,
    "ssl_cert_reqs": _requirement,
    "ssl_check_hostname": _switch,
    "ssl_ca_certs": str,
    "ssl_ca_path": str,
    "ssl_ca_data": str,
    "ssl_certfile": str,
    "ssl_keyfile": str,
    "ssl_password": str,
    "ssl_ciphers": str,
}
_OPTIONS_BY_SCHEME: dict[str, dict[str, Callable[[str], Any]]] = {
    "redis": _OPTIONS,
    "rediss": _OPTIONS,
    "redis+socket": {name: read for name, read in _OPTIONS.items() if not name.startswith("ssl_")}
    | {"virtual_host": _count},
    "sentinel": _OPTIONS
    | {
        "master_name": str,
        "min_other_sentinels": _count,
        "sentinel_username": str,
        "sentinel_password": str,
    },
}
_LEFT_IN_THE_URL = ("virtual_host", "credential_provider")


@dataclass(frozen=True)
class HostOptions:
    """What a user's Celery app knows of its broker besides the URL."""

    transport: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    tls: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    user: str | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True, repr=False)
class BrokerAddress:
    url: str
    """Without the options that Celery can't read there."""
    transport: dict[str, Any]
    tls: dict[str, Any]
    """Empty for a connection without TLS."""

    @classmethod
    def parse(cls, text: str, host: HostOptions) -> Self:
        """Raises ValueError with the rest of a sentence that begins with the URL."""
        scheme, servers, options = _split(text)
        kept = urlencode({name: options.pop(name) for name in _LEFT_IN_THE_URL if name in options})
        tls = {**host.tls, **_take(options, "ssl_")}
        if tls or scheme == "rediss":  # left to itself, Celery would check nothing
            tls = {"ssl_cert_reqs": "required", "ssl_check_hostname": True, **tls}
        login = _take(options, "sentinel_")
        transport = {**host.transport, **_TIMEOUTS, **options, **_FIXED}
        if scheme == "sentinel":
            if not transport.get("master_name"):
                raise ValueError(f"names no master. Write it like {_SENTINEL_EXAMPLE}.")
            transport["sentinel_kwargs"] = {
                **(host.transport.get("sentinel_kwargs") or {}),
                **{name: transport[name] for name in _TIMEOUTS},
                **{name.removeprefix("sentinel_"): value for name, value in login.items()},
                **({"ssl": True, **tls} if tls and not host.tls else {}),
            }
        return cls(";".join(f"{url}?{kept}" if kept else url for url in servers), transport, tls)


def _split(text: str) -> tuple[str, list[str], dict[str, Any]]:
    """The scheme, each server's URL without its query, and the options of all the queries."""
    urls = re.split(r";(?=sentinel://)", text) if text.startswith("sentinel://") else [text]
    try:
        parts = [urlsplit(url) for url in urls]
        ports = [part.port for part in parts]
    except ValueError:
        raise ValueError(_NOT_REDIS) from None
    scheme, databases = parts[0].scheme, {part.path.removeprefix("/") or "0" for part in parts}
    is_numbered = scheme == "redis+socket" or all(map(str.isdecimal, databases))
    if scheme not in _OPTIONS_BY_SCHEME or 0 in ports or not is_numbered:
        raise ValueError(_NOT_REDIS)
    if len(databases) > 1:
        raise ValueError(f"has differing database numbers. Write it like {_SENTINEL_EXAMPLE}.")
    options = {
        name: _read_option(scheme, name, value)
        for part in parts
        for name, value in parse_qsl(part.query, keep_blank_values=True)
    }
    return scheme, [url.partition("?")[0] for url in urls], options


def _read_option(scheme: str, name: str, text: str) -> Any:
    readers = _OPTIONS_BY_SCHEME[scheme]
    if name not in readers:
        raise ValueError(f"has an {unknown('option', name, readers)}")
    try:
        return readers[name](text)
    except ValueError as error:
        raise ValueError(f"has a bad {name}. Give {error}.") from None


def _take(options: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in list(options) if name.startswith(prefix)}
