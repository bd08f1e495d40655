"""Settings, from arguments or else the environment."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.core.broker_address import BrokerAddress, HostOptions
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import DefinitionError, UsageError
from orchestrator.core.secrets import without_password

DEFAULT_FILE = Path(".orchestrator", "runs.db")


@dataclass(frozen=True)
class Settings:
    database_url: str
    broker_url: str | None = None
    lease: float = 10.0
    """How long a worker that is frozen or cut off keeps its steps."""
    quick_takeover: bool = True
    """Whether a worker shows that it is alive, and takes over from those that no longer do."""
    grace: float = 25.0
    """How long a worker that is told to stop lets its steps work. Keep it under the time
    after which its supervisor kills it."""
    outage: float = 3600.0
    """How long a run waits for a provider that is down, before it pauses."""
    max_abandoned: int = 100
    """Threads that a worker may leave behind in code that hangs, before it drains and exits."""
    host_options: HostOptions = field(default_factory=HostOptions)

    @classmethod
    def load(
        cls,
        database_url: str | None = None,
        broker_url: str | None = None,
        host_options: HostOptions | None = None,
    ) -> "Settings":
        database_url = database_url or variable("DATABASE_URL")
        broker_url = variable("BROKER_URL") if broker_url is None else broker_url
        host_options = host_options or HostOptions()
        if broker_url:
            _check_broker(broker_url, host_options)
        if broker_url and not database_url:
            raise UsageError(
                "a broker is set but no database, so jobs and workers would each use a file of "
                "their own. Set ORCHESTRATOR_DATABASE_URL, or unset ORCHESTRATOR_BROKER_URL.",
                code="INVALID_SETTING",
            )
        return cls(
            database_url or f"sqlite:///{Path.cwd() / DEFAULT_FILE}",
            broker_url or None,
            lease=_duration("LEASE_SECONDS", cls.lease, least=0.5),
            quick_takeover=_switch("QUICK_TAKEOVER", cls.quick_takeover),
            grace=_duration("GRACE_SECONDS", cls.grace, least=0),
            outage=_duration("OUTAGE_SECONDS", cls.outage, least=0),
            max_abandoned=_count("MAX_ABANDONED", cls.max_abandoned),
            host_options=host_options,
        )


def default_model() -> Model | None:
    name = variable("MODEL")
    try:
        return Model(name) if name else None
    except DefinitionError as error:
        raise UsageError(f"ORCHESTRATOR_MODEL: {error}", code="INVALID_SETTING") from None


def _check_broker(url: str, host_options: HostOptions) -> None:
    try:
        BrokerAddress.parse(url, host_options)
    except ValueError as error:
        message = f"the broker URL {without_password(url)!r} {error}"
        raise UsageError(message, code="INVALID_SETTING") from None


def variable(name: str) -> str | None:
    return os.environ.get(f"ORCHESTRATOR_{name}", "").strip() or None


def _switch(name: str, default: bool) -> bool:
    if (text := (variable(name) or str(default)).lower()) not in ("true", "false"):
        raise UsageError(f"ORCHESTRATOR_{name}: give true or false.", code="INVALID_SETTING")
    return text == "true"


def _count(name: str, default: int) -> int:
    text = variable(name) or str(default)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise UsageError(
            f"ORCHESTRATOR_{name}: give a whole number, 1 or more.", code="INVALID_SETTING"
        )
    return int(text)


def _duration(name: str, default: float, *, least: float) -> float:
    try:
        value = seconds(variable(name) or default)
        if not least <= value <= 86400:
            raise ValueError(f"give between {least:g} seconds and a day.")
    except ValueError as error:
        raise UsageError(f"ORCHESTRATOR_{name}: {error}", code="INVALID_SETTING") from None
    return value
