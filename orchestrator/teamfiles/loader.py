"""The loader of teams, from YAML, JSON, a CrewAI folder, `file.py:name` or `module:name`."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrator.code import imports
from orchestrator.core import code
from orchestrator.core.definitions.definition import MAX_NAME_LENGTH
from orchestrator.core.definitions.team import Team, as_team
from orchestrator.core.definitions.tool import tool_name
from orchestrator.core.errors import CodeError, DefinitionError, Problem, UsageError, unknown
from orchestrator.core.foreign.adapters import adapted, is_foreign
from orchestrator.teamfiles import crewai
from orchestrator.teamfiles.documents import read_document

_FILE_SUFFIXES = (".yaml", ".yml", ".json")

Locate = Callable[[Problem], Problem]
Tools = Iterable[Any]
"""Functions, or tools of another framework."""


@dataclass(frozen=True)
class LoadedTeam:
    team: Team
    source: str
    """The path or name that loads the team again, from any working folder."""
    locate: Locate = lambda problem: problem

    def locating(self) -> contextlib.AbstractContextManager[None]:
        """Give the team's file and line to any DefinitionError raised inside."""
        return _locating(self.locate)


def load_team(source: str | os.PathLike[str], *, tools: Tools = ()) -> Team:
    """Load a team from a YAML or JSON file, `file.py:name`, `module:name` or a CrewAI folder.

    The functions that a file names are imported, from beside it or from the working folder.
    `tools` are the functions that a CrewAI folder names under `tools:`.
    """
    return load(os.fspath(source), tools).team


def load(source: str, tools: Tools = ()) -> LoadedTeam:
    tools = list(tools)
    if len(folders := _crewai_folders(source)) > 1:
        raise UsageError(f"{source} has several crews. Give one: {', '.join(map(str, folders))}.")
    if folders:
        return _load_crewai(folders[0], tools)
    if tools:
        raise UsageError("tools are supplied only to a CrewAI folder. Name them in the team.")
    if holds_a_team(source):
        return _load_file(Path(source))
    where, _, name = source.rpartition(":") if ":" in source else (source, "", "")
    if not name and not where.endswith(".py"):
        raise UsageError(
            f"{source!r:.80} is not a team. Give a YAML or JSON file, file.py:name, module:name, "
            "or a folder with CrewAI's agents.yaml and tasks.yaml."
        )
    teams = teams_in(import_code(where))
    if not name and len(teams) == 1:
        [name] = teams
    if name not in teams:
        asked = unknown("team", name, teams) if name else f"say which team: {', '.join(teams)}."
        raise UsageError(f"{where}: {asked} Name it as {where}:NAME.")
    where = str(Path(where).resolve()) if where.endswith(".py") else where
    return LoadedTeam(teams[name], f"{where}:{name}")


def is_a_name(source: str) -> bool:
    """Whether `source` can only be the name of a team that a worker has registered."""
    is_a_path = source.endswith(".py") or set(source) & set(":/\\") or not source.strip(".")
    return not (is_a_path or len(source) > MAX_NAME_LENGTH or holds_a_team(source))


def holds_a_team(source: str) -> bool:
    """Whether `source` is a team file or a CrewAI folder, and not Python code."""
    suffix = Path(source).suffix.lower()
    is_other_file = suffix != ".py" and os.path.isfile(source)  # noqa: PTH113 - it never raises
    return suffix in _FILE_SUFFIXES or is_other_file or bool(_crewai_folders(source))


def import_code(source: str) -> ModuleType:
    """Import a module by name, or a `.py` file under the name that another process would use."""
    if not source.endswith(".py"):
        with imports.looking_in(Path.cwd()):
            return imports.import_module(source)
    if not os.path.isfile(source):  # noqa: PTH113
        raise UsageError(f"there is no file {source}. Check the path.")
    root, name = code.place_of(Path(source))
    with imports.looking_in(root, Path.cwd()):
        module = imports.import_module(name)
    if Path(getattr(module, "__file__", None) or "").resolve() != Path(source).resolve():
        raise CodeError(f"{source} can't be imported as {name!r}, which is {module}. Rename it.")
    return module


def teams_in(module: ModuleType) -> dict[str, Team]:
    return {name: value for name, value in vars(module).items() if isinstance(value, Team)}


def functions_in(module: ModuleType) -> list[Callable[..., Any]]:
    return [
        value for value in vars(module).values() if inspect.isfunction(value) or is_foreign(value)
    ]


def _crewai_folders(source: str) -> list[Path]:
    return crewai.config_folders(Path(source)) if os.path.isdir(source) else []  # noqa: PTH112


def _load_file(file: Path) -> LoadedTeam:
    document = read_document(file)
    with imports.looking_in(file.resolve().parent, Path.cwd()), _locating(document.locate):
        fields = document.data
        if not isinstance(fields, dict):
            raise DefinitionError("expected a team: lines such as `kind:`, `name:` and `agents:`.")
        fields.pop("$schema", None)  # it is for editors
        return LoadedTeam(as_team(fields), str(file.resolve()), document.locate)


def _load_crewai(folder: Path, tools: Tools) -> LoadedTeam:
    config = crewai.CrewAIConfig(folder, {tool_name(f): f for f in map(adapted, tools)})
    with imports.looking_in(folder.resolve(), Path.cwd()), _locating(config.locate):
        return LoadedTeam(as_team(config.fields()), str(folder.resolve()), config.locate)


@contextlib.contextmanager
def _locating(locate: Locate) -> Iterator[None]:
    try:
        yield
    except DefinitionError as error:
        located = (problem if problem.file else locate(problem) for problem in error.problems)
        raise DefinitionError(*located) from None
