"""The check that keeps two projects in one process from getting each other's modules.

Python has one module of each name. If two folders each have a `tools.py`, we call the two
namesakes. Whichever is imported first also answers the other's `import tools`, silently.
"""

import ast
import functools
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.core.errors import CodeError


def source_in(folders: Iterable[str | Path], name: str) -> Path | None:
    """Return the file of a module or package, from the first of these folders that has one."""
    places = (Path(folder, *name.split(".")) for folder in folders)
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return next((file.resolve() for file in files if file.is_file()), None)


def imported_as(name: str) -> Path | None:
    """Return the file that `import name` gives now, or the folder of a package that has none."""
    if (module := sys.modules.get(name)) is None:
        return source_in(sys.path, name)
    found = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return Path(found).resolve() if found else None


def differ(one: Path, other: Path) -> bool:
    """Compare two files for one name by folder, as a module may be compiled beside its source."""
    return one.parent != other.parent


def with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]


def refusal(name: str, wanted: Path, given: Path) -> CodeError:
    return CodeError(
        f"{wanted} can't be imported as {name!r}, which is already {given}. Rename one, or give "
        "each a process of its own: a run knows its functions by their module's name alone."
    )


def check_imports(names: Iterable[str], root: Path) -> None:
    """Refuse modules in `root` if what they import from there, even late, comes from elsewhere."""
    if not _may_clash(root.resolve()):
        return
    pending, seen = list(names), set[str]()
    while pending:
        for each in set(with_parents(pending.pop())) - seen:
            seen.add(each)
            if own := source_in([root], each):
                if given := _namesake(each, own):
                    raise refusal(each, own, given)
                pending += _imports(own, each, own.stat().st_mtime_ns)


def _may_clash(root: Path) -> bool:
    """Return whether a namesake is possible. If not, the project's source need not be read."""
    others = {Path(folder).resolve() for folder in sys.path} - {root}
    own = _names_in(root)
    return any(own & _names_in(folder) for folder in others if not is_installed(folder))


def _names_in(folder: Path) -> set[str]:
    try:
        names = {entry.name.removesuffix(".py") for entry in folder.iterdir()}
    except OSError:  # `sys.path` also holds archives, and folders that are gone
        return set()
    return set(filter(str.isidentifier, names)) - {"__pycache__"}


def _namesake(name: str, own: Path) -> Path | None:
    given = imported_as(name)
    return given if given and differ(given, own) and not is_installed(given) else None


@functools.lru_cache(maxsize=10_000)
def _imports(file: Path, module: str, changed_at: int) -> list[str]:
    """`changed_at` is there so that an edited file is read again."""
    return list(_imported_names(file, module))


def _imported_names(file: Path, module: str) -> Iterator[str]:
    """Yield each name that might be a module, from every import statement in a file."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError):  # importing it will say so
        return
    package = module.split(".")[: None if file.stem == "__init__" else -1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += [node.module] if node.module else []
            yield from (".".join([*base, alias.name]) for alias in node.names)


@functools.cache
def is_installed(path: Path) -> bool:
    folders = (sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    return any(path.is_relative_to(Path(folder).resolve()) for folder in folders)
