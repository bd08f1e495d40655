"""Where each contestant's Python is. Peers are installed on first use, and kept for later runs."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OURS = "orchestrator"

_LANGGRAPH = ("langgraph", "langgraph-checkpoint-postgres", "langchain", "langchain-openai")
_REQUIREMENTS = {
    "dbos": ("dbos",),
    "langgraph": (*_LANGGRAPH, "psycopg[binary,pool]"),
    "pydantic-ai": ("pydantic-ai-slim[openai,dbos]",),
    "temporal": ("temporalio",),
}
_REPORTED = {
    OURS: (
        "orchestrator",
        "celery",
        "kombu",
        "redis",
        "sqlalchemy",
        "psycopg",
        "pydantic",
        "openai",
    ),
    "dbos": ("dbos", "sqlalchemy", "psycopg"),
    "langgraph": (*_LANGGRAPH, "psycopg", "openai"),
    "pydantic-ai": ("pydantic-ai-slim", "dbos", "openai"),
    "temporal": ("temporalio",),
}
_NO_TELEMETRY = {
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "TEMPORAL_VERSION_CHECK_DISABLED": "1",
}
_NOT_INHERITED = ("ORCHESTRATOR_", "OPENAI_", "CELERY_", "DBOS", "TEMPORAL_", "OTEL_", "PYTHON")
_PRINT_VERSIONS = (
    "import sys, importlib.metadata as m;"
    "print(', '.join(f'{name} {m.version(name)}' for name in sys.argv[1:]))"
)


class Unavailable(Exception):
    """A contestant can't be had on this machine, so it is skipped."""


def child_variables() -> dict[str, str]:
    """Without the user's settings and proxies, and with bytecode caches, as once installed."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_NOT_INHERITED) and not name.lower().endswith("_proxy")
    }
    return kept | _NO_TELEMETRY | {"PYTHONPATH": str(ROOT)}


class Environments:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.versions: dict[str, str] = {}
        """Of those that have been used."""

    def python(self, name: str) -> str:
        python = sys.executable if name == OURS else self._peer_python(name)
        if name not in self.versions:
            self.versions[name] = output_of(python, "-c", _PRINT_VERSIONS, *_REPORTED[name])
        return python

    @functools.cached_property
    def temporal_cli(self) -> str:
        prefix = self._folder / "temporal-cli"
        program = shutil.which("temporal") or str(prefix / "bin" / "temporal")
        if not Path(program).exists():
            if not shutil.which("micromamba"):
                raise Unavailable("neither `temporal` nor `micromamba`, to install it, is on PATH")
            create = ["micromamba", "create", "--yes", "--prefix", str(prefix)]
            _install("temporalio-cli", [*create, "--channel", "conda-forge", "temporalio-cli"])
        self.versions["Temporal's CLI"] = output_of(program, "--version")
        return program

    def _peer_python(self, name: str) -> str:
        folder, requirements = self._folder / name, _REQUIREMENTS[name]
        python, stamp = str(folder / "bin" / "python"), folder / "installed"
        wanted = "\n".join([sys.version, *requirements])
        if not stamp.exists() or stamp.read_text() != wanted:
            _install(
                name,
                [sys.executable, "-m", "venv", "--clear", str(folder)],
                [python, "-m", "pip", "install", "--quiet", *requirements],
            )
            stamp.write_text(wanted)
        return python


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "orchestrator-bench")


def output_of(*command: str) -> str:
    done = subprocess.run(command, env=child_variables(), capture_output=True, text=True)
    return done.stdout.strip() or "unknown"


def _install(name: str, *commands: list[str]) -> None:
    print(f"installing {name}", file=sys.stderr)
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise Unavailable(f"{name} could not be installed: {reason}")
