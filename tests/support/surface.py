"""What is public, read from the code. As a program, it prints `tests/public_surface.txt`.

The promise is what the manual shows, so a field or a method is pinned only if a page names it.
"""

import ast
import dataclasses
import importlib
import inspect
import re
import typing
from functools import cache

from pydantic import BaseModel

import orchestrator
from orchestrator.core.definitions.definition import Definition
from orchestrator.core.events import _PAYLOADS, event_types
from orchestrator.teamfiles.file_schema import team_schema
from tests.cli.parsing import COMMANDS
from tests.support.pages import PAGES
from tests.support.processes import ROOT

MODULES = (
    "orchestrator",
    "orchestrator.selection",
    "orchestrator.termination",
    "orchestrator.arena",
    "orchestrator.testing",
    "orchestrator.console",
    "orchestrator_workers",
)
# A definition's other methods serve the engine, which is in other modules and so can't use `_`.
_OF_DEFINITIONS = {
    *("replace", "run", "stream", "with_agent", "with_model", "with_status", "without_agent"),
    *("select", "check", "requests", "verify"),
}
_INTERNAL = {"of", "under", "code", "model_dump_json", "model_post_init"}
_READS_A_SETTING = {"variable", "_duration", "_count", "_switch"}
_NOT_CODES = {"LLM", "POST", "ERROR", "GET", "HEAD", "NFKC", "NULL", "TRACES_"}
_NOT_CODES |= {"ABC", "LIMITS", "LONGEST_OUTPUT", "LONGEST_SHOWN", "SC_OPEN_MAX", "SUBSCRIBE"}
_VARIABLE = re.compile(r"OTEL_|ORCHESTRATOR_|AWS_|\w+_(API_KEY|API_BASE|BASE_URL|ENDPOINT)$")
_NOT_FOR_USERS = {"architecture.md", "benchmarks.md", "contributing.md"}


@cache
def _words_of_the_manual():
    """Those in backticks and in blocks."""
    text = "\n".join(page.read_text() for page in PAGES if page.name not in _NOT_FOR_USERS)
    return set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.S))))


def _shown(names):
    return [name for name in names if name in _words_of_the_manual()]


def exports():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def commands():
    """Each one's arguments, and each of its options' spellings."""
    return {
        name: (
            [
                p.metavar if p.required else f"[{p.metavar}]"
                for p in command.params
                if p.param_type_name == "argument"
            ],
            [p.opts for p in command.params if p.param_type_name == "option"],
        )
        for name, command in COMMANDS.items()
    }


@cache
def _openapi():
    from fastapi import FastAPI

    from orchestrator.console import api

    app = FastAPI()
    for router in (api.public, api.router):
        app.include_router(router)
    return app.openapi()


def routes():
    paths = _openapi()["paths"]
    return {f"{verb.upper()} {path}": it for path in paths for verb, it in paths[path].items()}


@cache
def _source():
    """Its syntax nodes, but only `code=` where capitals are also headings, stop words or SQL."""
    nodes = []
    for file in [*ROOT.glob("orchestrator/**/*.py"), *ROOT.glob("workers/**/*.py")]:
        found = ast.walk(ast.parse(file.read_text()))
        if {"cli", "presets.py", "store"} & set(file.relative_to(ROOT).parts):
            given = [node for node in found if isinstance(node, ast.keyword) and node.arg == "code"]
            found = (node for keyword in given for node in ast.walk(keyword))
        nodes += found
    return nodes


def _settings_read():
    return {
        node.args[0]
        for node in _source()
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", None) in _READS_A_SETTING
        and isinstance(node.args[0], ast.Constant)
    }


def settings():
    return sorted({f"ORCHESTRATOR_{name.value}" for name in _settings_read()})


def codes():
    """Of errors and of stops: every text in capitals that isn't known to be something else."""
    pieces = (part for node in _source() if isinstance(node, ast.JoinedStr) for part in node.values)
    others = {*_settings_read(), *pieces}
    texts = {n.value for n in _source() if isinstance(n, ast.Constant) and n not in others}
    capitals = (t for t in texts if isinstance(t, str) and re.fullmatch(r"[A-Z][A-Z_]{2,}", t))
    return sorted(t for t in capitals if t not in _NOT_CODES and not _VARIABLE.match(t))


def events():
    dict(exports())  # an event type is known once its module is imported
    importlib.import_module("orchestrator.teams.kinds")
    return {name: _PAYLOADS[name] for name in event_types()}


def file_keys():
    """By what they are the keys of."""
    found = team_schema()["definitions"]
    keys = {name: list(form["properties"]) for name, form in found.items() if name[0].isupper()}
    keys["selection"] = list(found["selection"]["then"]["properties"])
    keys["termination"] = list(found["termination"]["else"]["then"]["properties"])
    return keys


def _parameters(function):
    """Without annotations, which may be reworded. `**options` of a TypedDict is spelt out."""
    spelt = []
    for parameter in inspect.signature(function).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            [options] = typing.get_args(parameter.annotation)
            spelt += [
                inspect.Parameter(name, parameter.KEYWORD_ONLY, default=...)
                for name in options.__annotations__
            ]
        elif parameter.name != "self":
            spelt.append(parameter.replace(annotation=parameter.empty))
    return str(inspect.Signature(spelt)).replace("Ellipsis", "...")


def _field(name, field):
    if field.is_required():
        text = name
    else:
        default = field.get_default(call_default_factory=True, validated_data={})
        text = (
            f"{name} = {type(default).__name__ + '()' if _is_an_object(default) else repr(default)}"
        )
    hints = (field.annotation, *typing.get_args(field.annotation))
    choices = [c for h in hints if typing.get_origin(h) is typing.Literal for c in h.__args__]
    return f"{text}, one of {' '.join(choices)}" if choices else text


def _fields(model):
    return [_field(name, model.model_fields[name]) for name in _shown(model.model_fields)]


def _is_an_object(value):
    return isinstance(value, BaseModel)


def _class_lines(kind):
    if issubclass(kind, BaseModel):
        kind.model_rebuild()
        if issubclass(kind, Definition) and kind.positional:
            yield f"by position: {', '.join(kind.positional)}"
        yield from _fields(kind)
    elif inspect.isabstract(kind):
        yield from _shown(field.name for field in dataclasses.fields(kind))
    elif dataclasses.is_dataclass(kind):
        yield f"__init__{_parameters(kind)}"
    elif issubclass(kind, orchestrator.OrchestratorError) and "code" in vars(kind):
        yield f"code = {kind.code!r}"
    if kind.__name__ in ("Client", "File", "IsolatedClient", "ScriptedModel"):
        yield f"__init__{_parameters(kind.__init__)}"
    ours = [base for base in kind.__mro__ if base.__module__.startswith("orchestrator")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")} - _INTERNAL
    for name in sorted(_shown(names & _OF_DEFINITIONS if issubclass(kind, Definition) else names)):
        member = inspect.getattr_static(kind, name)
        if isinstance(member, property):
            yield f".{name}"
        elif inspect.isfunction(member):
            yield f".{name}{_parameters(member)}"
        elif isinstance(member, classmethod) and kind is orchestrator.File:
            yield f".{name}{_parameters(getattr(kind, name))}"


def _models_in(hint):
    if inspect.isclass(hint) and issubclass(hint, BaseModel) and hint is not BaseModel:
        yield hint
    for argument in typing.get_args(hint):
        yield from _models_in(argument)


def _returned():
    """The values that users are handed, and so need no export."""
    from orchestrator.core import operations

    waiting = [orchestrator.Result, *(m for v in vars(operations).values() for m in _models_in(v))]
    found = set()
    while waiting:
        if (model := waiting.pop()) not in found:
            found.add(model)
            model.model_rebuild()
            waiting += [m for f in model.model_fields.values() for m in _models_in(f.annotation)]
    return sorted(found - set(dict(exports()).values()), key=lambda model: model.__name__)


def _python():
    exported = set(dict(exports()).values())
    for name, value in exports():
        if not inspect.isclass(value):
            yield f"{name}{_parameters(value)}"
            continue
        bases = [
            base.__name__
            for base in value.__mro__[1:]
            if base in exported
            or (base.__module__ == "builtins" and base.__name__.endswith(("Error", "UserWarning")))
        ]
        yield f"{name}({', '.join(bases)})" if bases else name
        yield from (f"    {line}" for line in _class_lines(value))


def _values():
    for model in _returned():
        yield model.__name__
        yield from (f"    {line}" for line in _fields(model))


def _commands():
    for name, (arguments, options) in commands().items():
        yield " ".join([name, *arguments])
        yield from (f"    {' '.join(spellings)}" for spellings in options)


def _http():
    for route, operation in routes().items():
        yield route
        asked = (p for p in operation.get("parameters", ()) if p["in"] != "path")
        yield from (f"    {parameter['in']} {parameter['name']}" for parameter in asked)
        parts = {"takes": operation.get("requestBody"), "gives": operation["responses"]}
        for verb, part in parts.items():
            for name in sorted(set(re.findall(r"#/components/schemas/([\w-]+)", str(part)))):
                fields = _openapi()["components"]["schemas"][name]["properties"]
                shown = name if name == "Result" else ", ".join(fields)
                yield from [f"    {verb} {shown}"] * (name != "HTTPValidationError")


def snapshot():
    sections = {
        "Python": _python(),
        "Values in results and lists": _values(),
        "Commands": _commands(),
        "HTTP": _http(),
        "Settings": settings(),
        "Events": (
            f"{name} {', '.join(_shown(fact.model_fields))}".strip()
            for name, fact in events().items()
        ),
        "Error and stop codes": codes(),
        "Team files": (
            line
            for of, keys in sorted(file_keys().items())
            for line in [of, *(f"    {key}" for key in keys)]
        ),
    }
    return "\n".join("\n".join([f"# {title}", "", *lines, ""]) for title, lines in sections.items())


if __name__ == "__main__":
    print(snapshot(), end="")
