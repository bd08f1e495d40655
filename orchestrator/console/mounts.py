"""The path under which the console is mounted, with which each of its addresses begins."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.types import Scope

# A variable, since one app can be mounted twice, and templates make addresses without a request.
_base: ContextVar[str] = ContextVar("console_base", default="")


def at(path: str = "") -> str:
    """Return the address of one of the console's own paths, such as `/inbox`."""
    return _base.get() + path


def inside(request: Request) -> str:
    """Return the console's own part of a request's path."""
    path: str = request.scope["path"]
    return path.removeprefix(request.scope["root_path"])


@contextlib.contextmanager
def entered(scope: Scope) -> Iterator[Scope]:
    """Yield a scope of our own, whose `path` keeps `/` and `%` inside a segment escaped."""
    # Browsers leave these letters as they are, and a cookie's path must be spelt as they spell it.
    base = quote(scope.get("root_path", "").rstrip("/"), safe="/:@!$&'()*+,=")
    raw = _raw_path_inside(scope)
    segments = (unquote(part) for part in raw.decode(errors="replace").split("/"))
    routable = "/".join(part.replace("%", "%25").replace("/", "%2F") for part in segments)
    paths = {"root_path": base, "path": base + routable, "raw_path": base.encode() + raw}
    token = _base.set(base)
    try:
        yield {**scope, **paths, "path_params": {}, "state": {}}
    finally:
        _base.reset(token)


def _raw_path_inside(scope: Scope) -> bytes:
    """The path as it was sent, less the mount's part, and less a proxy's if that is still on it."""
    root = scope.get("root_path", "").rstrip("/")
    mount = root.removeprefix(scope.get("app_root_path", root).rstrip("/"))
    # A server need not give the raw path, and a middleware may have rewritten only the other.
    for raw in filter(None, (scope.get("raw_path"), quote(scope["path"]).encode())):
        for prefix in (root, mount):
            *outer, _ = segments = raw.split(b"/", prefix.count("/") + 1)
            if unquote(b"/".join(outer)) == prefix:
                return b"/" + bytes(segments[-1])
    return b"/"
