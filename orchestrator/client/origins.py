"""Where a run's code came from, so that another process with no broker can carry the run on."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from orchestrator.core import code, jsontext
from orchestrator.core.definitions.mcp import PERMIT_PREFIX
from orchestrator.core.errors import CodeError, OrchestratorError
from orchestrator.engine.run import stored_team
from orchestrator.teamfiles import loader

Functions = Mapping[str, Callable[..., Any]]


def origin_of(functions: Iterable[str], source: str | None, earlier: str = "{}") -> str:
    modules = {name.partition(":")[0] for name in functions}
    if source and not loader.holds_a_team(source):
        modules.add(source.rpartition(":")[0])
    known = jsontext.decode(earlier)
    roots = {str(root) for module in modules if (root := code.import_root(module))}
    paths = sorted({*roots, *known.get("paths", ())})
    return jsontext.encode(
        {
            "paths": paths,
            "source": source or known.get("source"),
            "registered": known.get("registered", False),
        }
    )


def as_registered(origin: str) -> str:
    return jsontext.encode(jsontext.decode(origin) | {"registered": True})


def is_registered(origin: str) -> bool:
    """Whether the run was submitted by name, and so by a job that may have no code or key."""
    return bool(jsontext.decode(origin).get("registered"))


def recover(run_id: str, names: Iterable[str], origin: str, at_hand: Functions) -> Functions:
    """`at_hand`, and the function for each stored name. Raises CodeError if one can't be had."""
    functions = dict(at_hand)
    missing = [name for name in names if name not in functions]
    if not missing:
        return functions

    where = jsontext.decode(origin)
    folders = [folder for folder in map(Path, where.get("paths", ())) if folder.is_dir()]
    with code.looking_in(*folders):
        if where.get("source") and any(name.startswith(code.LOCAL_PREFIX) for name in missing):
            # If that fails, the first function that is missing is named below.
            with contextlib.suppress(OrchestratorError), warnings.catch_warnings(action="ignore"):
                team = loader.load(where["source"]).team
                functions = stored_team.freeze(team).functions | functions
        return functions | {
            name: _import(run_id, name) for name in missing if name not in functions
        }


def _import(run_id: str, name: str) -> Callable[..., Any]:
    if name.startswith(PERMIT_PREFIX):  # with no broker, the run's own definition is trusted
        return name.__str__
    if name.startswith(code.LOCAL_PREFIX):
        raise CodeError(
            f"run {run_id!r} uses a lambda or closure ({name.removeprefix(code.LOCAL_PREFIX)}) "
            "that only its own program has. Run that program again, with the same run_id."
        )
    try:
        return code.import_function(name)
    except CodeError as error:
        raise CodeError(f"run {run_id!r} needs {name}, but {error}") from error
