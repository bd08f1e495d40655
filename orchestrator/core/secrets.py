"""Keeping keys and passwords out of what is stored or logged."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote
from weakref import WeakValueDictionary

_HOLDS_A_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSW(OR)?D|(^|_)PASS($|_)|_PWD$")
SHORTEST_SECRET = 8  # anything shorter would match ordinary words
RECENT_SECRETS = 256

# A password may hold an unescaped `@` or `/`, but digits before a `/` are a port. No part reads
# past the next `://`, so the cost follows the length of the text.
_URL_PASSWORD = re.compile(
    r"""(?P<before>://[^\s:/?#\["']*:)
        (?P<secret>(?!\d+[?#,'])[^\s/"]+(?=@) | (?!\d+\W)(?:(?!://)[^\s"'@])+(?=@))""",
    re.VERBOSE,
)
# Git hosts and error trackers take a token in the place of a user's name.
_URL_TOKEN = re.compile(r"(?P<before>https?://)(?P<secret>[\w-]{20,})(?=:?@)")
_SECRET_NAME = r"[\w.-]{0,40}?(?:key|token|secret|passw(?:or)?d|pwd|auth|sig|signature)"
_NAMED_SECRET = re.compile(
    rf"""(?P<before>[?&]{_SECRET_NAME}= | \bpassword= | ;pwd=)
         (?P<secret>(?<=password=)'[^'\n]{{1,200}}' | (?!\$\{{)[^\s&#"'),;]+)""",
    re.VERBOSE | re.IGNORECASE,
)
_SECRET_ARGUMENT = re.compile(
    rf"""(?P<before>(?<![\w.-])(?:-{_SECRET_NAME}\s+ | {_SECRET_NAME}["']?[=:]\s* | bearer\s+
                                  | authorization:\s*basic\s+)["']?)
         (?P<secret>(?![$/.~-])[^\s&"']+)""",
    re.VERBOSE | re.IGNORECASE,
)
_WELL_KNOWN_KEY = re.compile(r"\b(?:sk-|[sr]k_|gh[opsu]_|github_pat_|xox[abp]-|tvly-)[\w-]{16,}")

_also_secret: set[str] = set()
_in_use: "WeakValueDictionary[int, Secret]" = WeakValueDictionary()


class Secret:
    """A key that a function gave. It is masked for as long as anything refers to this object.

    So the cost of masking follows the calls in flight, and not the number of tenants.
    """

    def __init__(self, value: str) -> None:
        self._value = value
        self.spellings = _spellings([value])
        self.fingerprint = hashlib.sha256(f"orchestrator key {value}".encode()).hexdigest()[:16]
        """It is the same in every process, and the key can't be worked out from it."""
        _in_use[id(self)] = self

    def __call__(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return "***"


@functools.lru_cache(maxsize=RECENT_SECRETS)
def secret_of(value: str) -> Secret:
    """The cache keeps the latest keys masked after their calls, for what is logged later."""
    return Secret(value)


def keep_secret(value: str) -> None:
    """Mask this value from now on, whatever its variable is called."""
    _also_secret.add(value)


def redacted(text: str, also: Iterable[str] = ()) -> str:
    """The text without the values of this process's secret variables, or any URL's password."""
    for secret in _spellings((*also, *_known_secrets(), *_in_use_within(text))):
        text = text.replace(secret, "***")
    for pattern in (_URL_PASSWORD, _URL_TOKEN, _NAMED_SECRET):
        text = pattern.sub(r"\g<before>***", text)
    return text


def without_keys(address: str) -> str:
    """A URL or a command line, without whatever in it looks like a key or a password.

    It differs from `redacted` in both directions: it knows flags such as `--token`, and it spares
    ordinary words, since an address that it changes is refused.
    """

    def unless_ordinary(found: re.Match[str]) -> str:
        name, secret = found["before"].lower(), found["secret"]
        is_secret = not secret.startswith("$") and (
            "pass" in name or name.startswith("://") or _is_key_like(secret)
        )
        return f"{found['before']}***" if is_secret else found[0]

    for secret in _spellings(filter(_is_key_like, _known_secrets())):
        address = address.replace(secret, "***")
    for pattern in (_URL_PASSWORD, _URL_TOKEN, _NAMED_SECRET, _SECRET_ARGUMENT):
        address = pattern.sub(unless_ordinary, address)
    return _WELL_KNOWN_KEY.sub(
        lambda found: "***" if re.search(r"\d", found[0]) else found[0], address
    )


def without_password(url: str) -> str:
    """The URL without its password, even if it is too broken to parse."""
    url = re.sub(r"(?i)(password=)[^&\s]*", r"\1***", url)
    return re.sub(r"((?:^|://)[^:/]*:)(?!//).*@", r"\1***@", url, count=1)


def is_variable_name(text: str) -> bool:
    """Whether this looks like a variable's name and not a key, which can be an identifier too."""
    is_key_like = re.search(r"[A-Za-z0-9]{20}", text) and not text.isupper()
    return text.isidentifier() and not is_key_like


def _is_key_like(value: str) -> bool:
    """As opposed to a short word, a variable's name or a file's."""
    ordinary = r"[a-z_]{,15}|[A-Z]+(_[A-Z0-9]+)+|[/.~].*|.*\.(pem|json|key|txt|db)"
    return len(value) >= SHORTEST_SECRET and not re.fullmatch(ordinary, value)


def _in_use_within(text: str) -> Iterator[str]:
    for reference in _in_use.valuerefs():  # a copy, since other threads add to them
        if secret := reference():
            yield from (spelling for spelling in secret.spellings if spelling in text)


def _known_secrets() -> Iterator[str]:
    yield from tuple(_also_secret)
    for name in list(os.environ):
        yield from _secrets_in_variable(name, os.environ.get(name, ""))


@functools.lru_cache(maxsize=4096)
def _secrets_in_variable(name: str, value: str) -> tuple[str, ...]:
    secrets = [value] if _HOLDS_A_SECRET.search(name) else []
    # A driver may quote a URL's password by itself. One that is also the name of the user or
    # the database, as in `postgres:postgres@`, is a word that other messages need.
    for found in (*_URL_PASSWORD.finditer(value), *_NAMED_SECRET.finditer(value)):
        if value.count(found["secret"]) == 1:
            secrets += (found["secret"], unquote(found["secret"]))
    return tuple(secrets)


def _spellings(secrets: Iterable[str]) -> list[str]:
    """Each as it is, in a `repr` and in a URL. The longest is first, since it may hold another."""
    spellings = set()
    for secret in map(str.strip, secrets):
        if len(secret) >= SHORTEST_SECRET:
            spellings |= {secret, repr(secret)[1:-1]}
            with contextlib.suppress(UnicodeError):
                spellings.add(quote(secret, safe=""))
    return sorted(spellings, key=len, reverse=True)
