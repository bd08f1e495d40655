"""Where a run's code came from, so that another process with no broker can continue the run."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

from orchestrator.code import imports
from orchestrator.core import jsontext


@dataclass(frozen=True)
class Origin:
    paths: Sequence[str] = ()
    """The folders from which the run's modules were imported. Installed packages need none."""
    source: str | None = None
    """The team file, or the `module:name`, from which the team can be loaded again."""
    registered: bool = False
    """Whether the run was submitted by its team's name, by a job that may have no code or key."""

    @classmethod
    def decode(cls, stored: str) -> Self:
        data = jsontext.decode(stored)
        return cls(data.get("paths", ()), data.get("source"), data.get("registered", False))

    def encode(self) -> str:
        return jsontext.encode(asdict(self))

    def with_functions(self, names: Iterable[str]) -> Self:
        """Return a copy that also has the folders of these functions' modules."""
        return self.with_modules({name.partition(":")[0] for name in names})

    def with_modules(self, modules: Iterable[str]) -> Self:
        roots = {str(root) for module in modules if (root := imports.import_root(module))}
        return replace(self, paths=sorted({*roots, *self.paths}))
