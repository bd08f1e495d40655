"""The console's tokens, and the signed cookie that signing in with one gives."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, field
from typing import Self

from itsdangerous import BadData, URLSafeTimedSerializer

from orchestrator.console.mounts import at
from orchestrator.core.errors import UsageError
from orchestrator.core.settings import variable

COOKIE = "orchestrator_session"
SESSION_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Visitor:
    can_write: bool
    name: str = "api"
    csrf: str | None = None
    """The token that forms must send back. It is None for a bearer, which needs none."""


@dataclass(frozen=True)
class Tokens:
    full: str = field(repr=False)
    read: str | None = field(default=None, repr=False)
    is_generated: bool = False

    @classmethod
    def load(cls, full: str | None = None, read: str | None = None) -> Self:
        """The environment's tokens count only if no full token is given."""
        for token in (token for token in (full, read) if token is not None):
            if not isinstance(token, str) or not token or token != token.strip():
                raise UsageError("a token is text, not empty and with no spaces around it.")
        if full is None:
            full, read = variable("API_TOKEN"), read or variable("API_READ_TOKEN")
        if full and full == read:
            message = "the token that can only read is the same as the full token. Change one."
            raise UsageError(message, code="INVALID_SETTING")
        if not all(token.isascii() and token.isprintable() for token in (full, read) if token):
            message = "an API token goes in a header. Use only printable ASCII in it."
            raise UsageError(message, code="INVALID_SETTING")
        return cls(full or secrets.token_urlsafe(24), read, is_generated=full is None)

    def bearer(self, given: str) -> Visitor | None:
        is_full, is_read = same(given, self.full), bool(self.read and same(given, self.read))
        return Visitor(can_write=is_full) if is_full or is_read else None

    def sign_in(self, given: str, name: str) -> str | None:
        """Return a cookie that is signed with the token, so that a new token ends its sessions."""
        if self.bearer(given) is None:
            return None
        return _signer(given).dumps([name, secrets.token_urlsafe(16)])

    def session(self, cookie: str) -> Visitor | None:
        for token in filter(None, (self.full, self.read)):
            try:
                name, csrf = _signer(token).loads(cookie, max_age=SESSION_SECONDS)
            except BadData:
                continue
            return Visitor(token == self.full, name, csrf)
        return None


def cookie_name() -> str:
    """Each mount has its own, since a browser sends the cookies of the paths above it too."""
    return f"{COOKIE}_{hashlib.sha256(at().encode()).hexdigest()[:8]}" if at() else COOKIE


def same(given: str, secret: str) -> bool:
    """Compare in constant time. It compares digests, so the secret's length doesn't show either."""
    one, other = (hashlib.sha256(text.encode(errors="replace")) for text in (given, secret))
    return hmac.compare_digest(one.digest(), other.digest())


def _signer(token: str) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(
        token, salt=COOKIE, signer_kwargs={"digest_method": hashlib.sha256}
    )
