"""Users' functions, and the `module:qualname` references by which a stored run names them."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainValidator

from orchestrator.core import import_hook
from orchestrator.core.definitions.definition import trusted
from orchestrator.core.errors import CodeError
from orchestrator.core.file_forms import written_as
from orchestrator.core.foreign.adapters import adapted, home_of, original_of

STORED_KEY = "$code"
LOCAL_PREFIX = "<local>:"


@dataclass(frozen=True)
class Reference:
    """A function's name. A stored one has no target, so that loading a run imports nothing."""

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
    if not callable(value := adapted(value)):
        raise ValueError("expected a function, or its name as 'module:function'.")
    return value  # type: ignore[no-any-return]


Function = Annotated[Callable[..., Any], PlainValidator(as_function)]

if TYPE_CHECKING:
    # Other frameworks' tools and agents have no common type. Each becomes a function.
    FunctionOrForeign = Callable[..., Any] | Any
else:
    FunctionOrForeign = Function


def live(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """Return the real function, or None if only its name is known."""
    return function.target if isinstance(function, Reference) else function


def reference_to(function: Callable[..., Any]) -> str | None:
    """Return the name by which another process finds `function`, or None, as for a lambda."""
    if isinstance(function, Reference):
        return function.name
    if original_of(function) is not None:
        home = home_of(function)
        name = home and importable_name(home[0])
        return f"{name}:{home[1]}" if home and name else None
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    qualname = getattr(function, "__qualname__", "")
    if module is None or not qualname:
        return None
    if function_in(attribute(module, qualname)) is not function:
        # `find = tool(search, name="find")` is known only by the name that it was assigned to.
        names = (name for name, value in vars(module).items() if value is function)
        if not hasattr(function, "__wrapped__") or not (qualname := next(names, "")):
            return None
    name = importable_name(module)
    return name and f"{name}:{qualname}"


def module_of(function: Callable[..., Any]) -> str:
    """Return the name of the module that defines a function, or another framework's object."""
    if original_of(function) is not None:
        return (reference_to(function) or "").partition(":")[0]
    return getattr(function, "__module__", None) or ""


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def importable_name(module: ModuleType) -> str | None:
    """Return a module's name. A script has the name that importing it gives, not `__main__`."""
    if module.__name__ not in ("__main__", "__mp_main__"):
        return module.__name__
    if module.__spec__ is not None and module.__spec__.name != "__main__":
        return module.__spec__.name
    file = getattr(module, "__file__", None) or ""
    return place_of(Path(file))[1] if file.endswith(".py") else None


def place_of(file: Path) -> tuple[Path, str]:
    """Return the folder that must be on `sys.path` to import a file, and the module's name."""
    file = file.resolve()
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    return root, ".".join(parts)


def import_function(reference: str) -> Callable[..., Any]:
    found = adapted(function_in(import_hook.import_object(reference)))
    if type(found).__name__ == "TypeAliasType":  # an `output_type` may name one
        found = Annotated[found, None]
    if not callable(found):
        raise CodeError(f"{reference} is a {type(found).__name__}. Name a function instead.")
    return found  # type: ignore[no-any-return]


def function_in(found: Any) -> Any:
    """Look through an object that has taken its function's name, as `@workflow` leaves one."""
    return found.__function__ if hasattr(type(found), "__function__") else found


def attribute(module: ModuleType, qualname: str) -> Any:
    found: Any = module
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found
