"""The source of functions for a program that executes a run itself, with no broker."""

from collections.abc import Callable, Iterable
from pathlib import Path

from orchestrator.code import imports
from orchestrator.code.origin import Origin
from orchestrator.code.resolver import Functions
from orchestrator.core import code
from orchestrator.core.code import Function
from orchestrator.core.definitions.mcp import PERMIT_PREFIX
from orchestrator.core.errors import CodeError

# They outlive a client, since `team.run()` drops its own while the run may be waiting.
_local_by_database: dict[str, dict[str, Functions]] = {}


def local_functions(database: str) -> dict[str, Functions]:
    """Return the functions, by run id, of this process's runs that use lambdas or closures.

    Such functions can't be imported, so they are kept here until their run ends.
    """
    return _local_by_database.setdefault(database, {})


class ProgramCode:
    """The functions of one run: those that it was submitted with, and those imported since."""

    def __init__(self, run_id: str, given: Functions, local: dict[str, Functions]) -> None:
        self._run_id, self._found, self._local = run_id, given, local

    def known(self) -> Functions:
        return {**self._found, **self._local.get(self._run_id, {})}

    def gather(
        self, names: Iterable[str], origin: Origin, load: Callable[[str], Functions]
    ) -> None:
        """Find the function for each name, or raise CodeError.

        `load` returns the functions of the team at a source. It is the only way to a lambda.
        """
        found = dict(self.known())
        if missing := [name for name in names if name not in found]:
            with imports.looking_in(*filter(Path.is_dir, map(Path, origin.paths))):
                if origin.source and any(name.startswith(code.LOCAL_PREFIX) for name in missing):
                    found = {**load(origin.source), **found}
                found |= {name: self._import(name) for name in missing if name not in found}
        self._found = found

    def _import(self, name: str) -> Function:
        if name.startswith(PERMIT_PREFIX):  # with no broker, the run's own definition is trusted
            return name.__str__
        if name.startswith(code.LOCAL_PREFIX):
            raise CodeError(
                f"run {self._run_id!r} uses a lambda or closure "
                f"({name.removeprefix(code.LOCAL_PREFIX)}) that only its own program has. "
                "Run that program again, with the same run_id."
            )
        try:
            return code.import_function(name)
        except CodeError as error:
            raise CodeError(f"run {self._run_id!r} needs {name}, but {error}") from error
