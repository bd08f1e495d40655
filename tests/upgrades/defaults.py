"""The defaults of all that is stored. As a program, it adds the new ones to `defaults.txt`.

Stored data leaves out a field that has its default, and older data lacks a field that is newer.
So a changed default would change what every stored run says, and so would a renamed field.
"""

import importlib
import json
import pkgutil
import typing
from pathlib import Path

from pydantic import BaseModel

from orchestrator.core.definitions.definition import Definition
from orchestrator.core.events import Payload
from orchestrator.core.exchange import ModelReply
from orchestrator.core.step import Memory
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.scopes import Scopes

FILE = Path(__file__).with_name("defaults.txt")
_PACKAGES = tuple(f"orchestrator.{name}." for name in ("core", "agents", "teams", "engine"))
_ROOTS = (Payload, Definition, ModelReply, Memory, Scopes)


def pinned():
    return dict(line.split(" = ", 1) for line in FILE.read_text().splitlines())


def current():
    found = {}
    for model in _stored_models():
        owner = vars(model).get("type") if issubclass(model, Payload) else None
        for name, field in model.model_fields.items():
            default = (
                "required"
                if field.is_required()
                else json.dumps(field.get_default(call_default_factory=True), default=_plain)
            )
            key = f"{owner or _name_of(model)}.{name}"
            assert found.setdefault(key, default) == default, f"two classes have {key}"
    return found


def _stored_models():
    for prefix in _PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(prefix[:-1]).__path__, prefix):
            importlib.import_module(module.name)
    seen, pending = set(), [*_ROOTS, *(kind.state for kind in KINDS.values())]
    while pending:
        model = pending.pop()
        if model not in seen and model.__module__.startswith(_PACKAGES):
            seen.add(model)
            model.model_rebuild()
            pending += model.__subclasses__() if issubclass(model, Payload | Definition) else ()
            for field in model.model_fields.values():
                pending += _models_in(field.annotation)
    return seen


def _models_in(hint):
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        yield hint
    for inner in typing.get_args(hint):
        yield from _models_in(inner)


def _name_of(model):
    """With its kind of team, since two kinds may each have a class of that name."""
    folders = model.__module__.split(".")
    return f"{folders[2]}/{model.__name__}" if folders[1] == "teams" else model.__name__


def _plain(value):
    if isinstance(value, BaseModel):  # what it leaves out is pinned under its own class
        return {type(value).__name__: value.model_dump(exclude_defaults=True)}
    return sorted(value) if isinstance(value, set | frozenset) else repr(value)


if __name__ == "__main__":
    lines = sorted((current() | pinned()).items())
    FILE.write_text("".join(f"{key} = {default}\n" for key, default in lines))
