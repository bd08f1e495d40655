"""The function that stands for another framework's tool or agent, and where a worker finds it."""

import inspect
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cachetools import LRUCache, cached

from orchestrator.core.errors import DefinitionError, UsageError
from orchestrator.core.foreign.readers import descends_from, reader_for

AGENT_LABEL = "pydantic-ai agent"
"""The name of an agent's function. It is stored, and so tells of the agent with no import."""

_ORIGINAL = "__orchestrator_original__"
_homes: LRUCache[int, tuple[ModuleType, str]] = LRUCache(1024)
_homes_lock = threading.Lock()


def is_foreign_agent(value: Any) -> bool:
    return descends_from(value, "pydantic_ai", "Agent")


def is_foreign(value: Any) -> bool:
    return not inspect.isfunction(value) and bool(is_foreign_agent(value) or reader_for(value))


def adapted(value: Any) -> Any:
    """The function for another framework's tool or agent. Any other value stays as it is."""
    if descends_from(value, "pydantic_ai", "WrapperAgent"):
        raise DefinitionError(f"give the agent that this {type(value).__name__} has as `wrapped`.")
    return _adapter(value) if is_foreign(value) else value


# An adapter holds its original, so that id can't go to another object while it is here.
@cached(LRUCache(1024), key=id, lock=threading.Lock())
def _adapter(original: Any) -> Callable[..., Any]:
    def function(messages: Any) -> Any:
        raise UsageError(f"a {AGENT_LABEL} can only be an Agent's policy, or be given to ctx.ask.")

    function.__name__ = function.__qualname__ = AGENT_LABEL
    made = read(original).as_function() if (read := reader_for(original)) else function
    setattr(made, _ORIGINAL, original)
    return made


def original_of(function: Any) -> Any:
    """The tool or agent that a function stands for, with or without `tool` around it; or None."""
    return vars(function).get(_ORIGINAL) if inspect.isfunction(function) else None


def home_of(function: Callable[..., Any]) -> tuple[ModuleType, str] | None:
    """The module and name to which an adapter's original, or `tool` around it, was assigned.

    An instance doesn't know its module. But `sys.modules` is in the order in which imports ended,
    so the module that made it comes before any that imported it, except for the script.
    """
    wanted = function if hasattr(function, "__wrapped__") else original_of(function)
    with _homes_lock:
        known = _homes.get(id(wanted))
    if known and getattr(sys.modules.get(known[0].__name__), known[1], None) is wanted:
        return known
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    for module in sorted(modules, key=lambda module: module is sys.modules.get("__main__")):
        for name, value in list(vars(module).items()):
            if value is wanted and module.__name__ != "builtins":  # a console's `_` is there
                with _homes_lock:
                    _homes[id(wanted)] = module, name
                return module, name
    return None
