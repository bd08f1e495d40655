"""Functions and agents that a step's code makes as it goes, with values of its own inside them.

`partial(pay, payee)` and `Agent("writer", instructions=f"Answer {name}")` are such. Those values
are part of what a call is, and such text is no template, since it may be a customer's.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from enum import Enum
from numbers import Number
from types import FrameType, FunctionType, ModuleType
from typing import Any
from uuid import UUID

from orchestrator.core.direct_calls import in_step

PLAIN_VALUES = (str, Number, date, Enum, UUID)
"""These say what a call does, unlike a connection or a store."""
_CONSTRUCTORS = ("pydantic", "orchestrator.core.definitions", __name__)


def values_inside(function: Callable[..., Any]) -> dict[str, Any]:
    """The plain values that a partial fixes, or that a closure has from a function now running."""
    found: dict[str, Any] = {}
    if isinstance(function, functools.partial):
        found = {str(number): value for number, value in enumerate(function.args)}
        found |= function.keywords | values_inside(function.func)
    elif inspect.isfunction(function) and "<locals>" in function.__qualname__:
        found = _taken_from_its_maker(function)
    return {name: value for name, value in found.items() if isinstance(value, PLAIN_VALUES)}


def _taken_from_its_maker(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    maker = next((f for f in _frames() if any(c is code for c in f.f_code.co_consts)), None)
    if maker is None or not in_step.get():
        return {}
    found = {str(number): value for number, value in enumerate(function.__defaults__ or ())}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name in maker.f_code.co_cellvars:
            with contextlib.suppress(ValueError):  # its name has yet to be assigned
                found[name] = cell.cell_contents
    return found | (function.__kwdefaults__ or {})


def composed(texts: Mapping[str, str]) -> frozenset[str]:
    """Which of a new definition's texts a step's code has put together, and not written out."""
    if not in_step.get():
        return frozenset()
    makers = [frame for frame in _frames() if not _module(frame).startswith(_CONSTRUCTORS)]
    if _module(makers[0]).startswith("orchestrator."):  # it is being loaded from storage
        return frozenset()
    written = {value for frame in makers for value in _constants(frame) if type(value) is str}
    return frozenset(name for name, text in texts.items() if text and text not in written)


def _constants(frame: FrameType) -> Iterator[Any]:
    """A function's literals and globals, and those that it names as in `prompts.WRITER`."""
    yield from (*frame.f_code.co_consts, *frame.f_globals.values())
    names = frame.f_code.co_names
    for holder in map(frame.f_globals.get, names):
        if issubclass(type(holder), ModuleType | type):
            yield from map(vars(holder).get, names)


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
