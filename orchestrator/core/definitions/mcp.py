"""An MCP server, whose tools an agent may call."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from orchestrator.core import jsontext
from orchestrator.core.definitions.definition import AS_LIST, FROZEN, Definition, Duration
from orchestrator.core.errors import Problem
from orchestrator.core.events import ModelUnavailable, StepFact
from orchestrator.core.file_forms import written_as
from orchestrator.core.secrets import is_variable_name, without_keys

PERMIT_PREFIX = "<mcp>:"
VARIABLE_IN_URL = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_CURES = {
    "url": "Put it in a variable. Write ${NAME} in its place, or send it through headers_env.",
    "command": (
        "Put it in a variable, and name that in env. If the server takes it only as an argument, "
        """write sh -c 'exec SERVER "$NAME"'."""
    ),
}

Texts = Annotated[Sequence[str], AS_LIST, FROZEN]


@written_as("words", lambda: [list[str], str])
def _as_words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


@written_as("switch_or_names", lambda: [list[str], str])
def _as_switch_or_names(value: Any) -> Any:
    value = getattr(value, "typed", value)
    return [value] if isinstance(value, str) else value


Which = Annotated[bool | tuple[str, ...], BeforeValidator(_as_switch_or_names)]
"""All of its tools, none, or those named."""


class MCPServer(Definition):
    command: Annotated[tuple[str, ...], BeforeValidator(_as_words)] = ()
    """Started without a shell, once for each session."""
    url: str | None = None
    """`${NAME}` in it stands for a variable, which is read where the run executes."""
    env: Texts = ()
    """The *names* of variables to pass on to the command."""
    headers_env: Mapping[str, str] = Field(default_factory=dict)
    """For each HTTP header, the *name* of the variable that holds its value."""
    tools: Texts = ()
    """Default: all that it has."""
    once: Which = False
    """Besides those that the server marks as destructive and not idempotent."""
    approval: Which = False
    timeout: Duration = 600.0
    shared: bool = False
    """A tenant's runs in a process use one session, and so see what the others left in it."""

    @property
    def permit(self) -> str:
        """It is code, so a worker reaches it only if a team that it loaded has this very one."""
        address = [self.command, self.url, self.env, self.headers_env]
        return PERMIT_PREFIX + jsontext.digest(address)

    def __str__(self) -> str:
        return without_keys(self._address)  # a stored team is not checked, so it may hold one

    @property
    def _address(self) -> str:
        return self.url or shlex.join(self.command)

    def _problems(self) -> Iterator[Problem]:
        if bool(self.command) == bool(self.url):
            yield Problem("give either a command or a url.")
        if self.url and (not self.url.startswith(("http://", "https://")) or "@" in self.url):
            yield Problem("give an http(s) URL, and any secret through headers_env.", ("url",))
        elif str(self) != self._address:
            field = "url" if self.url else "command"
            yield Problem(f"{self} holds a key, which would be stored. {_CURES[field]}", (field,))
        if (self.url and self.env) or (self.command and self.headers_env):
            yield Problem("env is for a command, and headers_env for a url. Remove the other.")
        if not all(is_variable_name(name) for name in (*self.env, *self.headers_env.values())):
            yield Problem("give the names of variables, not their values.")


class SessionOpened(StepFact):
    """The run makes its first call of an MCP server."""

    type = "mcp:opened"
    server: str
    key: str
    """Tells the run's servers apart, since two may have one address."""
    session: str
    """Our own name for the session. The server's is a credential, and is not stored."""

    def describe(self) -> str:
        return f"{self.who} has a session with {self.server}"


class SessionReopened(SessionOpened):
    """The run goes on in another session, which lacks what its earlier calls left in the last."""

    type = "mcp:reopened"
    reason: str

    def describe(self) -> str:
        return f"{self.who} has a new session with {self.server}, since {self.reason}"


class ServerUnavailable(ModelUnavailable):
    """An MCP server is down, and is waited for as a model is."""

    type = "mcp:unavailable"
