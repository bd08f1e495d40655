"""What a CrewAI project's `crew.py` adds to its YAML. The file is parsed, and never imported.

Plain values are read. Anything else that could change a result is reported by its name and line,
and never quoted, since it may hold a key.
"""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_SECTIONS = {"Agent": "agents", "Task": "tasks", "ConditionalTask": "tasks", "Crew": "crew"}
_GUARDRAILS = {"guardrail", "guardrails", "guardrail_max_retries"}
_READ = {
    "agents": {"role", "goal", "backstory", "llm", "max_iter", "max_tokens", "allow_delegation"}
    | {"memory", "tools", "max_retry_limit", "max_execution_time", *_GUARDRAILS},
    "tasks": {"name", "description", "expected_output", "agent", "context", "tools", "markdown"}
    | {"output_file", "async_execution", "human_input", "max_retries", *_GUARDRAILS},
    "crew": {"tasks", "process", "max_rpm"},
}
# These are about logs, caches and limits, or they matter only beside a setting that is reported.
_HARMLESS = (
    {"config", "name", "agents", "verbose", "cache", "tracing", "output_log_file", "share_crew"}
    | {"max_rpm", "respect_context_window", "stream"}
    | {"create_directory", "use_system_prompt", "max_reasoning_attempts", "code_execution_mode"}
    | {"embedder", "chat_llm", "manager_llm", "planning_llm", "date_format"}
)
_CONFIGS = ("agents_config", "tasks_config")
_HOOK = re.compile(r"(before|after)_\w+|on")
_MUTATORS = ("append", "extend", "insert", "update", "pop", "remove", "clear", "reverse", "sort")
_LONGEST_CHAIN = 10

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Unread:
    """A piece of code that could change the crew's result, and that we can't read."""

    line: int
    what: str
    setting: tuple[str, str, str] | None = None
    """The section, the entry and the key, if it is one setting."""


@dataclass
class CrewCode:
    """All that could be read from one file, and all that could not."""

    settings: dict[str, dict[str, dict[str, Any]]] = field(
        default_factory=lambda: {"agents": {}, "tasks": {}, "crew": {}}
    )
    """The keyword arguments by section and entry, in the form that the YAML would give them."""
    methods: dict[str, str] = field(default_factory=dict)
    """The name of the agent or task that each method makes, by the method's name."""
    order: list[str] | None = None
    """The tasks that the crew runs, if the file says."""
    unread: list[Unread] = field(default_factory=list)


def code_files(config: Path) -> list[Path]:
    """The files that make a crew from this folder's YAML."""
    near = list(config.glob("*.py"))
    if config.name == "config":
        below = config.parent.glob("src/**/crew.py")
        near += config.parent.glob("*.py")
        near += (file for file in below if not file.with_name("config").is_dir())
    texts = {file: file.read_bytes() for file in sorted(near) if file.is_file()}
    usual = [file for file, text in texts.items() if file.name == "crew.py" or b"@CrewBase" in text]
    return usual or [file for file, text in texts.items() if _is_a_crews_script(text)]


def _is_a_crews_script(text: bytes) -> bool:
    """Whether it loads the YAML by itself, and makes a CrewAI crew."""
    signs = (rb"(?m)^\s*(from|import) crewai\b", rb"\bCrew\(", rb"agents\.ya?ml")
    return all(re.search(sign, text) for sign in signs)


def read_code(file: Path) -> CrewCode:
    try:
        with warnings.catch_warnings(action="ignore"):  # about its escapes, say
            tree = ast.parse(file.read_bytes())
        return _Reader(tree).read()
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        return CrewCode(unread=[Unread(line, "has code that can't be parsed")])


class _Unreadable(Exception):
    """A value is unreadable if only running the code would give it."""


@dataclass(frozen=True)
class _Construction:
    """A call of `Agent`, `Task` or `Crew`."""

    call: ast.Call
    section: str
    entry: str | None
    function: Function | None


class _Reader:
    """A reader of one parsed file, which follows variables that are set only once."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree, self._code = tree, CrewCode()
        self._functions = [node for node in ast.walk(tree) if isinstance(node, Function)]
        self._function_of = {node: f for f in self._functions for node in ast.walk(f)}
        self._aliases = {n.asname: n.name for n in ast.walk(tree) if isinstance(n, ast.alias)}
        self._assigned: dict[tuple[Function | None, str], list[ast.expr | None]] = defaultdict(list)
        for target, value in _assignments(tree):
            if variable := self._variable(target):
                self._assigned[variable].append(value)
        for node, function in self._function_of.items():
            if isinstance(node, ast.arg):  # a parameter may have any value
                self._assigned[function, node.arg].append(None)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        calls.sort(key=lambda call: call.lineno)
        self._constructions = {call: made for call in calls if (made := self._construction(call))}

    def read(self) -> CrewCode:
        code = self._code
        for made in self._constructions.values():
            if made.entry and made.function and made.section != "crew":
                code.methods[made.function.name] = made.entry
        tasks = (f.name for f in self._functions if "task" in self._decorators(f))
        code.order = [code.methods[name] for name in tasks if name in code.methods] or None
        for made in self._constructions.values():
            self._read_call(made)
        code.unread += self._unread_elsewhere()
        return code

    def _construction(self, call: ast.Call) -> _Construction | None:
        if (section := _SECTIONS.get(self._name(call.func))) is None:
            return None
        function = self._function_of.get(call)
        config = next((k.value for k in call.keywords if k.arg in ("config", None)), None)
        if section == "crew":
            entry: str | None = "crew"
        elif config is not None:
            entry = _key_of(self._followed(config))
        else:
            is_its_method = function and section.removesuffix("s") in self._decorators(function)
            entry = function.name if function and is_its_method else None
        return _Construction(call, section, entry, function)

    def _read_call(self, made: _Construction) -> None:
        code, kind, line = self._code, self._name(made.call.func), made.call.lineno
        spread = [k for k in made.call.keywords if k.arg is None]
        is_opaque = made.call.args or any(not _key_of(self._followed(k.value)) for k in spread)
        if made.entry is None or is_opaque:
            code.unread.append(Unread(line, f"makes its own {kind}"))
            return
        if made.entry in code.settings[made.section]:
            code.unread.append(Unread(line, f"makes {made.entry!r} a second time"))
        settings = code.settings[made.section][made.entry] = {}
        for keyword in made.call.keywords:
            key, node = keyword.arg, self._followed(keyword.value)
            is_read = key in _READ[made.section]
            if key is None or (key in _HARMLESS and not is_read) or self._restates(key, node):
                continue
            try:
                value = self._value(key, node)
                if value and not is_read:
                    raise _Unreadable
                settings |= (
                    {key: value} if is_read and (value is not None or key == "context") else {}
                )
            except _Unreadable:
                what = f"sets `{key}`" + (f" of {made.entry}" if made.section != "crew" else "")
                code.unread.append(Unread(keyword.lineno, what, (made.section, made.entry, key)))
        if made.section == "crew":
            code.order = settings.pop("tasks", code.order)

    def _restates(self, key: str, node: ast.expr) -> bool:
        """Whether an argument only repeats the default, or what the YAML says."""
        if key == "process":
            is_text = isinstance(node, ast.Constant) and node.value == "sequential"
            return is_text or self._name(node) == "sequential"
        if key == "tasks":
            is_changed = bool(self._assigned.get((None, "tasks")))
            return isinstance(node, ast.Attribute) and node.attr == "tasks" and not is_changed
        outer = self._followed(node.value) if isinstance(node, ast.Subscript) else None
        return _key_of(node) == key and outer is not None and _key_of(outer) is not None

    def _value(self, key: str, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant) and node.value is None:
            return None
        if key == "tools":
            return [self._tool(item) for item in _items(node)]
        if key in ("context", "tasks"):
            return [self._entry(item) for item in _items(node)]
        if key == "agent":
            return self._entry(node)
        if key == "llm" and isinstance(node, ast.Call) and self._name(node.func) == "LLM":
            given = {"model": node.args[0]} if node.args else {}
            given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
            if "model" not in given or given.keys() - {"model", "temperature", "max_tokens"}:
                raise _Unreadable
            return {name: _literal(self._followed(value)) for name, value in given.items()}
        if key == "process":
            raise _Unreadable
        return _literal(node)

    def _tool(self, node: ast.expr) -> str:
        if not (name := self._name(node)):
            raise _Unreadable
        return name

    def _entry(self, node: ast.expr) -> str:
        node = self._followed(node)
        made = self._constructions.get(node) if isinstance(node, ast.Call) else None
        if not (entry := made.entry if made else self._code.methods.get(self._name(node))):
            raise _Unreadable
        return entry

    def _unread_elsewhere(self) -> Iterator[Unread]:
        """The code that shapes the crew outside the calls of `Agent`, `Task` and `Crew`."""
        for function in self._functions:
            for name in self._decorators(function):
                makes_none = all(
                    made.function is not function for made in self._constructions.values()
                )
                if _HOOK.fullmatch(name):
                    yield Unread(function.lineno, f"has the hook {function.name}")
                elif name in ("agent", "task", "crew") and makes_none:
                    yield Unread(function.lineno, f"makes {function.name} through other code")
        settings = set().union(*_READ.values()) - {"name", "description"}
        for target, value in _assignments(self._tree):
            name = _key_of(target) or self._name(target)
            if self._variable(target) is None and name in settings:
                yield Unread(target.lineno, f"changes `{name}` afterwards")
            elif name in _CONFIGS and not _is_the_usual_file(name, value):
                yield Unread(target.lineno, f"changes `{name}`")
            elif value is None and (config := self._config_around(target)):
                yield Unread(target.lineno, f"changes an entry of `{config}`")
        yield from self._foreign_bases()

    def _config_around(self, node: ast.expr) -> str | None:
        """`agents_config` or `tasks_config`, if the node is an entry of one."""
        entry = self._followed(node)
        name = self._name(entry.value) if isinstance(entry, ast.Subscript) else None
        return name if name in _CONFIGS else None

    def _foreign_bases(self) -> Iterator[Unread]:
        """The base classes from other files, which may add agents, tasks, tools or hooks."""
        classes = [node for node in ast.walk(self._tree) if isinstance(node, ast.ClassDef)]
        known = {"object", "ABC", *(each.name for each in classes)}
        for each in classes:
            if "CrewBase" in self._decorators(each):
                for base in (base for base in each.bases if self._name(base) not in known):
                    yield Unread(base.lineno, f"inherits from {self._name(base) or 'a class'}")

    def _followed(self, node: ast.expr) -> ast.expr:
        """What a variable stands for, if it is set once and never changed."""
        for _ in range(_LONGEST_CHAIN):
            if (variable := self._variable(node)) is None:
                break
            values = self._assigned.get(variable) or self._assigned.get((None, variable[1]), [])
            if len(values) != 1 or values[0] is None:
                break
            node = values[0]
        return node

    def _variable(self, node: ast.expr) -> tuple[Function | None, str] | None:
        """A variable's function and name. One of the module, class or `self` has no function."""
        match node:
            case ast.Name(id=name):
                return self._function_of.get(node), name
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                return None, name
        return None

    def _decorators(self, node: Function | ast.ClassDef) -> list[str]:
        return [self._name(decorator) for decorator in node.decorator_list]

    def _name(self, node: ast.expr) -> str:
        """The last name in `a`, `a.b` or `a.b(...)`, or nothing."""
        match node:
            case ast.Name(id=name):
                return self._aliases.get(name, name)
            case ast.Attribute(attr=name):
                return name
            case ast.Call(func=called):
                return self._name(called)
        return ""


def _assignments(tree: ast.Module) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    """Each assignment's target and value. A change in place has None as its value."""
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=targets, value=value):
                yield from ((target, value) for target in targets)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                yield target, value
            case ast.AugAssign(target=target) | ast.Subscript(value=target, ctx=ast.Store()):
                yield target, None
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
                yield target, None
            case ast.Call(
                func=ast.Name(id="setattr"), args=[owner, ast.Constant(str(name)), value]
            ):
                yield ast.copy_location(ast.Attribute(owner, name), node), value


def _key_of(node: ast.expr) -> str | None:
    """The key in `x["key"]` or `x.get("key")`."""
    match node:
        case (
            ast.Subscript(slice=ast.Constant(value=str(key)))
            | ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=str(key)), *_])
        ):
            return key
    return None


def _is_the_usual_file(name: str, value: ast.expr | None) -> bool:
    """Whether `agents_config` or `tasks_config` is left to stand for the file that we read."""
    texts = (n.value for n in ast.walk(value) if isinstance(n, ast.Constant)) if value else ()
    files = [Path(str(text)).stem for text in texts if str(text).endswith((".yaml", ".yml"))]
    return value is not None and all(stem == name.removesuffix("_config") for stem in files)


def _items(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, ast.List | ast.Tuple):
        raise _Unreadable
    return node.elts


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise _Unreadable from None
