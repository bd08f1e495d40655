"""Keeping two projects in one process from getting each other's modules.

Python has one module of each name. So if two folders each have a `tools.py`, whichever is imported
first also answers the other's `import tools`, and nothing says so.
"""

import ast
import functools
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.core.errors import CodeError


def source_in(folders: Iterable[str | Path], name: str) -> Path | None:
    """The file of a module or package, in the first of these folders that has one."""
    places = (Path(folder, *name.split(".")) for folder in folders)
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return next((file.resolve() for file in files if file.is_file()), None)


def imported_as(name: str) -> Path | None:
    """The file that `import name` gives now, or the folder of a package that has none."""
    if (module := sys.modules.get(name)) is None:
        return source_in(sys.path, name)
    found = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return Path(found).resolve() if found else None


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
                pending += _imports(own, each)


def _may_clash(root: Path) -> bool:
    """It spares a project that has no namesake the reading of its source."""
    others = {Path(folder).resolve() for folder in sys.path} - {root}
    return any(
        (folder / entry.stem).is_dir() or (folder / f"{entry.stem}.py").is_file()
        for folder in others
        if not is_installed(folder)
        for entry in root.iterdir()
        if entry.stem.isidentifier() and entry.stem != "__pycache__"
    )


def _namesake(name: str, own: Path) -> Path | None:
    given = imported_as(name)
    return given if given and given != own and not is_installed(given) else None


def _imports(file: Path, module: str) -> Iterator[str]:
    """Each name that might be a module, from every import statement in a file."""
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
