"""Who competes, and how each is started."""

from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.harness.environments import OURS

_PACKAGE = "benchmarks.contestants"


@dataclass(frozen=True)
class Contestant:
    name: str
    environment: str
    driver: tuple[str, ...]
    """A module and its arguments: the process that starts runs and times them."""
    worker: tuple[str, ...] = ()
    """The same for a worker, if the driver doesn't execute runs itself. Its slots are added."""
    broker: Literal["redis", "temporal"] | None = None
    polls: bool = False
    """It is busy even with no work, so it is frozen while the others are measured."""
    is_agent: bool = False
    """It is given a model that calls its tool."""


def _in_one_process(name: str, environment: str, variant: str, polls: bool = False) -> Contestant:
    return Contestant(name, environment, (f"{_PACKAGE}.on_{environment}", variant), polls=polls)


def _agent(name: str, environment: str, module: str, *arguments: str) -> Contestant:
    return Contestant(name, environment, (f"{_PACKAGE}.agents.{module}", *arguments), is_agent=True)


def _temporal(name: str, heartbeat_seconds: int) -> Contestant:
    module = f"{_PACKAGE}.on_temporal"
    driver = (module, "client", str(heartbeat_seconds))
    return Contestant(name, "temporal", driver, (module, "worker"), "temporal")


EMBEDDED = Contestant("ours-embedded", OURS, (f"{_PACKAGE}.ours",))
CELERY = Contestant(
    "ours-celery",
    OURS,
    EMBEDDED.driver,
    ("orchestrator", "worker", f"{_PACKAGE}.our_teams", "--concurrency"),
    "redis",
)
OUR_OPERATIONS = Contestant(EMBEDDED.name, OURS, (f"{_PACKAGE}.our_operations",), broker="redis")
OUR_WORKFLOWS = replace(EMBEDDED, driver=(f"{_PACKAGE}.our_workflows",))
OUR_WORKFLOWS_ON_CELERY = replace(CELERY, driver=OUR_WORKFLOWS.driver)
OUR_CONVERSATIONS = replace(EMBEDDED, driver=(f"{_PACKAGE}.our_conversations",))
OUR_CONVERSATIONS_ON_CELERY = replace(CELERY, driver=OUR_CONVERSATIONS.driver)
OUR_GROWTH = replace(EMBEDDED, driver=(f"{_PACKAGE}.our_growth",))
OUR_TREES = replace(CELERY, driver=(f"{_PACKAGE}.our_trees",))
OUR_TENANTS = replace(CELERY, driver=(f"{_PACKAGE}.our_tenants",))
OUR_STREAMS = replace(CELERY, driver=(f"{_PACKAGE}.our_streams",))
OUR_BACKLOG = replace(OUR_OPERATIONS, driver=OUR_TENANTS.driver)
BARE_CELERY = Contestant(
    "bare-celery",
    OURS,
    (f"{_PACKAGE}.bare_celery", "client"),
    (f"{_PACKAGE}.bare_celery", "worker"),
    "redis",
)
DBOS = _in_one_process("dbos", "dbos", "direct")
DBOS_ASYNC = _in_one_process("dbos-async", "dbos", "async")
DBOS_QUEUE = _in_one_process("dbos-queue", "dbos", "queue", polls=True)
DBOS_QUEUED_TURNS = _in_one_process("dbos-queued-turns", "dbos", "queued-turns", polls=True)
LANGGRAPH = _in_one_process("langgraph", "langgraph", "plain")
LANGGRAPH_DELTA = _in_one_process("langgraph-delta", "langgraph", "delta")
TEMPORAL = _temporal("temporal", heartbeat_seconds=0)
TEMPORAL_HEARTBEATS = _temporal("temporal", heartbeat_seconds=3)

OUR_AGENT = _agent(EMBEDDED.name, OURS, "ours", "threads")
OUR_ASYNC_AGENT = _agent("ours-async", OURS, "ours", "async")
LANGGRAPH_AGENT = _agent(LANGGRAPH.name, "langgraph", "on_langgraph")
PYDANTIC_AI_AGENT = _agent("pydantic-ai-dbos", "pydantic-ai", "on_dbos")
BARE_AGENT = _agent("bare-sdk", OURS, "bare_sdk")
