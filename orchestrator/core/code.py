"""Users' functions, and the `module:qualname` references by which a stored run names them."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import PlainValidator

from orchestrator.core import namesakes
from orchestrator.core.definitions.definition import trusted
from orchestrator.core.errors import CodeError, describe, unknown
from orchestrator.core.file_forms import written_as

STORED_KEY = "$code"
LOCAL_PREFIX = "<local>:"

importing: ContextVar[str | None] = ContextVar("importing", default=None)
"""The user's module that we are importing for its functions, which must not start a run."""
_own_folders: ContextVar[tuple[Path, ...]] = ContextVar("own_folders", default=())
_added_folders: set[str] = set()
"""Those that are on `sys.path` only for the sake of a team in them."""


@dataclass(frozen=True)
class Reference:
    """A function by name. One read from storage has no target: loading a run imports nothing."""

    name: str
    target: Callable[..., Any] | None = field(default=None, compare=False)
    label: str | None = field(default=None, compare=False)
    """The name that it has as a tool, which flows need without importing it."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.target is None:
            raise CodeError(f"{self.name} is a stored name. In a step, use ctx.call or ctx.ask.")
        return self.target(*args, **kwargs)


@written_as(
    "function",
    lambda: [str],
    description="module:name, from beside this file or from an installed package.",
    type="string",
    pattern=r"^[^:]+:[^:]+$",
)
def as_function(value: Any) -> Callable[..., Any]:
    if trusted.get() and isinstance(value, dict) and STORED_KEY in value:
        return Reference(value[STORED_KEY], label=value.get("label"))
    if isinstance(value, str):
        try:
            value = Reference(str(value), import_function(value))
        except CodeError as error:
            raise ValueError(str(error)) from error
    if not callable(value):
        raise ValueError("expected a function, or its name as 'module:function'.")
    return value  # type: ignore[no-any-return]


Function = Annotated[Callable[..., Any], PlainValidator(as_function)]


def live(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """The real function, or None if only its name is known."""
    return function.target if isinstance(function, Reference) else function


def reference_to(function: Callable[..., Any]) -> str | None:
    """The name by which another process finds `function`; None for a lambda, closure or such."""
    if isinstance(function, Reference):
        return function.name
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    qualname = getattr(function, "__qualname__", "")
    if module is None or not qualname:
        return None
    if _attribute(module, qualname) is not function:
        # `find = tool(search, name="find")` is known only by the name that it was assigned to.
        names = (name for name, value in vars(module).items() if value is function)
        if not hasattr(function, "__wrapped__") or not (qualname := next(names, "")):
            return None
    name = importable_name(module)
    return name and f"{name}:{qualname}"


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def importable_name(module: ModuleType) -> str | None:
    """A script goes by the name that importing it would give, never by `__main__`."""
    if module.__name__ not in ("__main__", "__mp_main__"):
        return module.__name__
    if module.__spec__ is not None and module.__spec__.name != "__main__":
        return module.__spec__.name
    file = getattr(module, "__file__", None) or ""
    return place_of(Path(file))[1] if file.endswith(".py") else None


def place_of(file: Path) -> tuple[Path, str]:
    """The folder that must be on `sys.path` to import a source file, and its module name."""
    file = file.resolve()
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    return root, ".".join(parts)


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
    """A module comes from the team's own folders, or else from where it would without others'."""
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
    """The folder that a loaded module was imported from, unless it is installed."""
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
    found = _attribute(module, qualname)
    if found is None:
        public = [name for name in vars(module) if not name.startswith("_")]
        raise CodeError(f"in module {module_name!r}: {unknown('name', qualname, public)}")
    return found


def import_function(reference: str) -> Callable[..., Any]:
    found = import_object(reference)
    if not callable(found):
        raise CodeError(f"{reference} is a {type(found).__name__}. Name a function instead.")
    return found  # type: ignore[no-any-return]


def _attribute(module: ModuleType, qualname: str) -> Any:
    found: Any = module
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found


def _line(error: BaseException) -> str:
    """Where the user's module failed, since the command line shows no traceback."""
    line, trace = "", error.__traceback__
    while trace is not None:
        if trace.tb_frame.f_code.co_name == "<module>":
            line = f" ({trace.tb_frame.f_code.co_filename}:{trace.tb_lineno})"
        trace = trace.tb_next
    return line
