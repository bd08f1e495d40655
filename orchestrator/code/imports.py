"""Importing a user's modules, and the objects in them, by name."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrator.code import namesakes
from orchestrator.core.code import attribute, importable_name
from orchestrator.core.errors import CodeError, describe, unknown

importing: ContextVar[str | None] = ContextVar("importing", default=None)
"""The user's module that we are importing for its functions, which must not start a run."""
_own_folders: ContextVar[tuple[Path, ...]] = ContextVar("own_folders", default=())
_added_folders: set[str] = set()
"""These folders are on `sys.path` only because a team was loaded from them."""


def loaded_module(name: str) -> ModuleType | None:
    script = sys.modules["__main__"]
    return sys.modules.get(name) or (script if importable_name(script) == name else None)


@contextlib.contextmanager
def looking_in(*folders: Path) -> Iterator[None]:
    """Import from these folders first, and refuse a namesake that was imported from elsewhere."""
    for folder in reversed(folders):
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
        else:
            _added_folders.add(str(folder))
        sys.path.insert(0, str(folder))
    token = _own_folders.set(folders)
    try:
        yield
    finally:
        _own_folders.reset(token)


def _refuse_namesake(name: str) -> None:
    """Refuse a module that another team's folder would supply in place of the right one."""
    if not (own := _own_folders.get()):
        return
    lent = _added_folders - {str(folder) for folder in own}
    usual = [folder for folder in sys.path if folder not in lent]
    for each in namesakes.with_parents(name):
        script = None if each in sys.modules else getattr(loaded_module(each), "__file__", None)
        given = Path(script).resolve() if script else namesakes.imported_as(each)
        is_lent = given and any(given == namesakes.source_in([folder], each) for folder in lent)
        wanted = namesakes.source_in(usual if is_lent else own, each)
        if given and wanted and namesakes.differ(given, wanted):
            raise namesakes.refusal(each, wanted, given)
    if root := next((folder for folder in own if namesakes.source_in([folder], name)), None):
        namesakes.check_imports([name], root)


def import_root(name: str) -> Path | None:
    """Return the folder that a loaded module was imported from, or None if it is installed."""
    file = getattr(loaded_module(name), "__file__", None)
    return _root_of(name, file) if file else None


@functools.lru_cache(maxsize=1024)
def _root_of(name: str, file: str) -> Path | None:
    path = Path(file).resolve()
    levels = name.count(".") + (path.stem == "__init__")
    root = path.parents[min(levels, len(path.parents) - 1)]
    return None if namesakes.is_installed(root) else root


def import_module(name: str) -> ModuleType:
    importlib.invalidate_caches()
    _refuse_namesake(name)
    if name not in sys.modules and (script := loaded_module(name)):
        return script
    token = importing.set(name)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        is_missing = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(
            f"{error.name}."
        )
        if is_missing or name.startswith("./"):
            raise CodeError(f"there is no module {name!r}. {_how_to_name(name)}") from error
        raise CodeError(f"importing {name!r} raised {describe(error)}{_line(error)}") from error
    finally:
        importing.reset(token)


def _how_to_name(module: str) -> str:
    if module.endswith(".py") or "/" in module:
        dotted = module.removesuffix(".py").removeprefix("./").replace("/", ".")
        return f"Name a module as `import` does: {dotted!r}."
    return (
        f"Put {module.replace('.', '/')}.py beside the team file or in the working folder, or "
        "install its package."
    )


def import_object(reference: str) -> Any:
    module_name, _, qualname = reference.partition(":")
    if not module_name or not qualname:
        raise CodeError(f"{reference!r} names no function. Write it as 'module:function'.")
    module = import_module(module_name)
    found = attribute(module, qualname)
    if found is None:
        public = [name for name in vars(module) if not name.startswith("_")]
        raise CodeError(f"in module {module_name!r}: {unknown('name', qualname, public)}")
    return found


def _line(error: BaseException) -> str:
    """Return the line at which the user's module failed, since commands show no traceback."""
    line, trace = "", error.__traceback__
    while trace is not None:
        if trace.tb_frame.f_code.co_name == "<module>":
            line = f" ({trace.tb_frame.f_code.co_filename}:{trace.tb_lineno})"
        trace = trace.tb_next
    return line
