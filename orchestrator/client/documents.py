"""Reading YAML and JSON as people save it, with the line of every key.

Scalars stay text, and each field converts its own. So an agent named `no` or `1` keeps its name.
"""

import itertools
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from orchestrator.core.definition import Unquoted
from orchestrator.core.errors import DefinitionError, DefinitionWarning, FieldPath, Problem

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 500_000
MAX_CHARACTERS = 64 * 2**20
"""These two are counted with aliases expanded."""

# libyaml, unlike PyYAML's own scanner, allows tabs inside text.
_YAML_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}\n]|[^][{},:\s]+')
_NULLS = ("", "~", "null", "Null", "NULL")
_JSON_LITERAL = re.compile(
    r"(?i:true|false)|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?"
)
_MERGE_KEY = "<<"
_PROSE_KEYS = (
    "description",
    "instructions",
    "role",
    "goal",
    "backstory",
    "expected_output",
    "prompt",
    "criteria",
)


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    size: int = 1
    depth: int = 0
    characters: int = 0

    def data(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.data() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.data() for child in self.value]
        return self.value


@dataclass(frozen=True)
class Document:
    file: str
    root: Node

    def locate(self, problem: Problem) -> Problem:
        """Add the file and line, and spell the field as the file does."""
        if not problem.path:
            return replace(problem, file=self.file)
        node, path = self.root, []
        for index, part in enumerate(problem.path):
            if found := _child(node, part):
                path.append(found[0])
                node = found[1]
            elif isinstance(node.value, dict):  # a key that is missing
                path += problem.path[index:]
                break
        return replace(problem, file=self.file, line=node.line, path=tuple(path))


def _child(node: Node, part: str | int) -> tuple[str | int, Node] | None:
    if isinstance(node.value, dict):
        keys = list(node.value)
        key = keys[part] if isinstance(part, int) and part < len(keys) else part
        return (key, node.value[key]) if isinstance(key, str) and key in node.value else None
    for index, item in enumerate(node.value if isinstance(node.value, list) else ()):
        named = isinstance(item.value, dict) and item.value.get("name")
        if part == index or (named and named.value == part):
            return part, item
    return None


def read_document(file: Path, *, last_key_wins: bool = False) -> Document:
    """A repeated key is an error, or with `last_key_wins` a warning."""
    try:
        text = _read_text(file)
        events = _json_events(text) if file.suffix.lower() == ".json" else _yaml_events(text)
        builder = _Builder(events)
        root = builder.root()
        for repeat in builder.repeats:
            if not last_key_wins:
                raise DefinitionError(replace(repeat, message=f"{repeat.message} Remove one."))
            warnings.warn(
                DefinitionWarning(f"{replace(repeat, file=str(file))} The last wins."), stacklevel=2
            )
        return Document(str(file), root)
    except DefinitionError as error:
        raise DefinitionError(*(replace(p, file=str(file)) for p in error.problems)) from None


def _refusal(message: str, line: int | None = None, path: FieldPath = ()) -> DefinitionError:
    return DefinitionError(Problem(message, path, line=line))


def _read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise _refusal(f"can't be read ({error.strerror}). Check the path.") from None
    if len(raw) > MAX_BYTES:
        raise _refusal(f"is over {MAX_BYTES // 2**20} MB. Pass long texts as inputs.")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        message = f"byte 0x{raw[error.start]:02x} is not valid text. Save the file as UTF-8."
        raise _refusal(message, line) from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))


Events = Iterator[tuple[yaml.Event, int]]


def _yaml_events(text: str) -> Events:
    # Blank lines that hold tabs can't be seen, and YAML would refuse them.
    text = re.sub(r"(?m)^ *\t[ \t]*$", "", text)
    try:
        for event in yaml.parse(text, _YAML_PARSER):
            yield event, event.start_mark.line + 1 if event.start_mark else 1
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has its own limit
            raise _too_deep(line) from None
        began = error.context_mark.line + 1 if error.context_mark else line
        context = f" ({error.context}, from line {began})" if began != line else ""
        cure = _yaml_cure(text.split("\n")[max(line - 2, 0) : line])
        raise _refusal(f"broken YAML: {error.problem}{context}. {cure}", line) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        message = f"YAML can't hold the character U+{error.character:04X}. Remove it."
        raise _refusal(message, line) from None


def _yaml_cure(lines: list[str]) -> str:
    """From the line where parsing stopped and the one before it, where the cause often is."""
    if any(re.match(r" *\t", line) for line in lines):
        return "Indent with spaces, not tabs."
    if any(re.search(r"^ *\xa0|[:-]\xa0", line) for line in lines):
        return "There is a no-break space (U+00A0) on this line or the one before. Retype it."
    if any(line.lstrip().startswith("{%") for line in lines):
        return "This is a Jinja template. Render it first."
    if any(line.startswith("```") for line in lines):
        return "Remove the ``` lines: they are Markdown."
    return "Check the indentation, and quote text that holds ': ' or starts with a symbol."


def _json_events(text: str) -> Events:
    """JSON as YAML's events, since the json module checks syntax but reports no positions."""
    # Counted first, as json would build them all. A value takes at most four tokens.
    if next(itertools.islice(_JSON_TOKEN.finditer(text), 4 * MAX_VALUES, None), None):
        raise _too_wide(1)
    try:
        json.loads((text.strip() and text) or "null", strict=False, parse_int=str)
    except json.JSONDecodeError as error:
        cure = "Check its quotes and commas; JSON has no comments and no trailing commas."
        raise _refusal(f"broken JSON: {error.msg}. {cure}", error.lineno) from None
    except RecursionError:
        raise _too_deep(1) from None
    line = 1
    for token in _JSON_TOKEN.findall(text):
        if token == "{":
            yield yaml.MappingStartEvent(None, None, True), line
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True), line
        elif token in "]}":
            yield yaml.CollectionEndEvent(), line
        elif token != "\n":
            quoted = token.startswith('"')
            value = json.loads(token, strict=False) if quoted else token
            yield yaml.ScalarEvent(None, None, (not quoted, quoted), value), line
        line += token.count("\n")


def _too_wide(line: int) -> DefinitionError:
    return _refusal(f"this file has over {MAX_VALUES:,} values. Pass large data as inputs.", line)


def _too_deep(line: int) -> DefinitionError:
    return _refusal(f"this is nested more than {MAX_DEPTH} deep. Flatten it.", line)


class _Builder:
    def __init__(self, events: Events) -> None:
        wanted = yaml.NodeEvent | yaml.CollectionEndEvent
        self._events = (found for found in events if isinstance(found[0], wanted))
        self._values = itertools.count(1)
        self._anchors: dict[str, Node] = {}
        self.repeats: list[Problem] = []

    def root(self) -> Node:
        documents = (self._node(event, line, ()) for event, line in self._events)
        filled = (node for node in documents if node.value is not None)
        first, second = next(filled, Node(None, 1)), next(filled, None)
        if second is not None:
            raise _refusal("a second document starts here. Keep one team to a file.", second.line)
        return first

    def _node(self, event: yaml.Event, line: int, path: FieldPath) -> Node:
        if next(self._values) > MAX_VALUES:
            raise _too_wide(line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                message = f"*{event.anchor} has no anchor above it. If it is text, quote it."
                raise _refusal(message, line, path)
            return replace(self._anchors[event.anchor], line=line)
        if len(path) > MAX_DEPTH:
            raise _too_deep(line)
        tag = getattr(event, "tag", None)
        if tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|null|seq|map)", tag):
            raise _refusal(
                f"the tag {tag} means nothing here. If it is text, quote it.", line, path
            )

        if isinstance(event, yaml.ScalarEvent):
            node = Node(_scalar(event, path), line, characters=len(event.value))
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(*item, (*path, n)) for n, item in enumerate(self._until_end())]
            node = _collection(items, items, line)
        else:
            fields = self._mapping(path)
            node = _collection(fields, list(fields.values()), line)
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = node
        return node

    def _mapping(self, path: FieldPath) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for event, line in self._until_end():
            if not isinstance(event, yaml.ScalarEvent):
                message = "a key must be text. Put quotes around a value that starts with '{'."
                raise _refusal(message, line, path)
            key = event.value
            value = replace(self._node(*next(self._events), (*path, key)), line=line)
            if key == _MERGE_KEY and event.implicit[0]:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise _refusal("only mappings can be merged with <<.", line, path)
                    merged = source.value | merged
                continue
            if key in own:
                message = f"this key is repeated (first on line {own[key].line})."
                self.repeats.append(Problem(message, (*path, key), line=line))
            own[key] = value
        return merged | own

    def _until_end(self) -> Events:
        for event, line in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event, line


def _scalar(event: yaml.ScalarEvent, path: FieldPath) -> str | None:
    text: str = event.value
    if event.implicit[0]:
        return _unquoted(text)
    is_prose = bool(path) and path[-1] in _PROSE_KEYS
    if event.style not in (">", "|") or is_prose or "\n" in text.strip():
        return text
    # YAML ends a block with a newline, which nobody means as part of a name or a path.
    line = Unquoted(text.strip())
    line.typed = text
    return line


def _unquoted(text: str) -> Unquoted | None:
    """As free data it is what it would be in JSON, so `no` and `010` stay text there too."""
    if text in _NULLS:
        return None
    scalar = Unquoted(text)
    scalar.typed = text
    if _JSON_LITERAL.fullmatch(text):
        scalar.typed = json.loads(text.lower())
    return scalar


def _collection(value: list[Node] | dict[str, Node], children: list[Node], line: int) -> Node:
    size = 1 + sum(child.size for child in children)
    depth = 1 + max((child.depth for child in children), default=0)
    if size > MAX_VALUES:
        raise _refusal(f"this expands to over {MAX_VALUES:,} values. Use fewer aliases.", line)
    if depth > MAX_DEPTH:
        raise _too_deep(line)
    if (characters := sum(child.characters for child in children)) > MAX_CHARACTERS:
        raise _refusal(
            f"this expands to over {MAX_CHARACTERS // 2**20} MB. Use fewer aliases.", line
        )
    return Node(value, line, size, depth, characters)
