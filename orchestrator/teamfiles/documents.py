"""A YAML or JSON file, read as people save it.

Scalars stay text, and each field converts its own. So an agent named `no` or `1` keeps its name.
"""

import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from orchestrator.core.definitions.definition import Unquoted
from orchestrator.core.errors import DefinitionError, DefinitionWarning, FieldPath, Problem

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 500_000
MAX_CHARACTERS = 64 * 2**20
"""Values and characters are counted with aliases expanded."""

_TOO_DEEP = f"this is nested more than {MAX_DEPTH} deep. Flatten it."
_TOO_WIDE = f"this file has over {MAX_VALUES:,} values. Pass large data as inputs."
# libyaml, unlike PyYAML's own scanner, allows tabs inside text.
_YAML_PARSER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_YAML_TAG = re.compile(r"tag:yaml.org,2002:(str|int|float|bool|null|seq|map)")
_JSON_TEXT_OR_EMPTY = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]\s*+[]}]')
_NULLS = ("", "~", "null", "Null", "NULL")
_JSON_LITERAL = re.compile(
    r"(?i:true|false)|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?"
)
_PROSE_KEYS = {"description", "instructions", "role", "goal", "backstory"}
_PROSE_KEYS |= {"expected_output", "prompt", "criteria"}

Pair = tuple[yaml.Node, yaml.Node]


@dataclass(frozen=True)
class Document:
    """A file's data, and the nodes that say where each part of it stands."""

    file: str
    data: Any
    root: yaml.Node

    def locate(self, problem: Problem) -> Problem:
        """Add the file and, in YAML, the line. Spell the field as the file does."""
        if not problem.path:
            return replace(problem, file=self.file)
        node, line, path = self.root, _line(self.root), []
        for index, part in enumerate(problem.path):
            if found := _child(node, part):
                key, line, node = found
                path.append(key)
            elif isinstance(node, yaml.MappingNode):  # a key that is missing
                path += problem.path[index:]
                break
        return replace(problem, file=self.file, line=line, path=tuple(path))


def read_document(file: Path, *, last_key_wins: bool = False) -> Document:
    """Read a file. A repeated key is an error, or with `last_key_wins` a warning."""
    try:
        parse = _parse_json if file.suffix.lower() == ".json" else _parse_yaml
        repeats: list[Problem] = []
        root = parse(read_text(file, MAX_BYTES, "Pass long texts as inputs."), repeats)
        data = _data(root)
        for repeat in repeats:
            if not last_key_wins:
                raise DefinitionError(replace(repeat, message=f"{repeat.message} Remove one."))
            warnings.warn(
                DefinitionWarning(f"{replace(repeat, file=str(file))} The last wins."), stacklevel=2
            )
        return Document(str(file), data, root)
    except DefinitionError as error:
        raise DefinitionError(*(replace(p, file=str(file)) for p in error.problems)) from None


def refusal(message: str, line: int | None = None, path: FieldPath = ()) -> DefinitionError:
    return DefinitionError(Problem(message, path, line=line))


def read_text(file: Path, max_bytes: int, if_too_large: str) -> str:
    """A file's text, with plain newlines and no BOM. `if_too_large` is the cure for that."""
    try:
        with file.open("rb") as stream:
            raw = stream.read(max_bytes + 1)
    except OSError as error:
        raise refusal(f"can't be read ({error.strerror}). Check the path.") from None
    if len(raw) > max_bytes:
        raise refusal(f"is over {max_bytes // 2**20} MB. {if_too_large}")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        message = f"byte 0x{raw[error.start]:02x} is not valid text. Save the file as UTF-8."
        raise refusal(message, line) from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))


def _parse_json(text: str, repeats: list[Problem]) -> yaml.Node:
    # Counted first, as json would build them all. One of these marks precedes each inner value.
    outline = _JSON_TEXT_OR_EMPTY.sub("", text)
    if sum(map(outline.count, ",[{")) >= MAX_VALUES:
        raise refusal(_TOO_WIDE)
    bare: Any = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), _unquoted)
    try:
        text = text if text.strip() else "null"
        value = json.loads(text, strict=False, object_pairs_hook=tuple, **bare)
        return _json_node(value, (), repeats)
    except json.JSONDecodeError as error:
        cure = "Check its quotes and commas; JSON has no comments and no trailing commas."
        raise refusal(f"broken JSON: {error.msg}. {cure}", error.lineno) from None
    except RecursionError:
        raise refusal(_TOO_DEEP) from None


def _json_node(value: Any, path: FieldPath, repeats: list[Problem]) -> yaml.Node:
    """JSON data as YAML's nodes, without lines. An object comes as a tuple of its pairs."""
    if isinstance(value, tuple):
        pairs = [(yaml.ScalarNode("", k), _json_node(v, (*path, k), repeats)) for k, v in value]
        return yaml.MappingNode("", _by_key(pairs, path, repeats))
    if isinstance(value, list):
        items = [_json_node(item, (*path, n), repeats) for n, item in enumerate(value)]
        return yaml.SequenceNode("", items)
    return yaml.ScalarNode("", _unquoted(json.dumps(value)) if isinstance(value, bool) else value)


def _parse_yaml(text: str, repeats: list[Problem]) -> yaml.Node:
    # Blank lines that hold tabs can't be seen, and YAML would refuse them.
    text = re.sub(r"(?m)^ *\t[ \t]*$", "", text)
    try:
        loader: Any = partial(_Loader, repeats=repeats)
        documents = yaml.compose_all(text, loader)
        roots = (root for root in documents if root.value is not None)
        first, second = next(roots, yaml.ScalarNode("", None)), next(roots, None)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has its own limit
            raise refusal(_TOO_DEEP, line) from None
        began = error.context_mark.line + 1 if error.context_mark else line
        context = f" ({error.context}, from line {began})" if began != line else ""
        cure = _yaml_cure(text.split("\n")[max(line - 2, 0) : line])
        raise refusal(f"broken YAML: {error.problem}{context}. {cure}", line) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        message = f"YAML can't hold the character U+{error.character:04X}. Remove it."
        raise refusal(message, line) from None
    if second:
        raise refusal("a second document starts here. Keep one team to a file.", _line(second))
    return first


def _yaml_cure(lines: list[str]) -> str:
    """The likely cure, from the line where parsing stopped and the one before it."""
    if any(re.match(r" *\t", line) for line in lines):
        return "Indent with spaces, not tabs."
    if any(re.search(r"^ *\xa0|[:-]\xa0", line) for line in lines):
        return "There is a no-break space (U+00A0) on this line or the one before. Retype it."
    if any(line.lstrip().startswith("{%") for line in lines):
        return "This is a Jinja template. Render it first."
    if any(line.startswith("```") for line in lines):
        return "Remove the ``` lines: they are Markdown."
    return "Check the indentation, and quote text that holds ': ' or starts with a symbol."


class _Loader(_YAML_PARSER, Composer):  # type: ignore[misc]
    """PyYAML's composer, with a check before each node. The one in C can't be stopped early."""

    check_node, get_node = Composer.check_node, Composer.get_node

    def __init__(self, text: str, repeats: list[Problem]) -> None:
        _YAML_PARSER.__init__(self, text)
        Composer.__init__(self)
        self._repeats = repeats
        self._path: FieldPath = ()
        self._values = self._characters = 0
        self._sizes: dict[str, tuple[int, int]] = {}  # values and characters, by anchor

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """The next node. `index` is its key or its position, or None for a key or a root."""
        event, outer = self.peek_event(), self._path
        line = event.start_mark.line + 1
        if not isinstance(event, yaml.AliasEvent):  # YAML lets an anchor be set again
            self.anchors.pop(event.anchor, None)
            self._sizes.pop(event.anchor, None)
        if parent and index is None:
            if not isinstance(event, yaml.ScalarEvent):
                message = "a key must be text. Put quotes around a value that starts with '{'."
                raise refusal(message, line, outer)
            key = super().compose_node(parent, index)
            key.tag = "merge" if event.implicit[0] and key.value == "<<" else ""
            return key

        self._path = path = (*outer, getattr(index, "value", index)) if parent else ()
        values, characters = self._values, self._characters
        self._check(event, line, path)
        node: Any = super().compose_node(parent, index)
        self._path = outer
        if isinstance(event, yaml.AliasEvent):  # a mistake in it is reported where it is used
            return type(node)(node.tag, node.value, event.start_mark, event.end_mark)
        if isinstance(event, yaml.ScalarEvent):
            node.value = _scalar(event, path)
        elif isinstance(event, yaml.MappingStartEvent):
            node.value = _by_key(node.value, path, self._repeats)
        self._sizes[event.anchor] = self._values - values, self._characters - characters
        return node

    def _check(self, event: Any, line: int, path: FieldPath) -> None:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._sizes:
                message = f"*{event.anchor} has no anchor above it. If it is text, quote it."
                raise refusal(message, line, path)
            values, characters = self._sizes[event.anchor]
            too_wide = f"this expands to over {MAX_VALUES:,} values. Use fewer aliases."
        elif event.tag and not _YAML_TAG.fullmatch(event.tag):
            message = f"the tag {event.tag} means nothing here. If it is text, quote it."
            raise refusal(message, line, path)
        else:
            values, characters, too_wide = 1, len(getattr(event, "value", "")), _TOO_WIDE
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES:
            raise refusal(too_wide, line)
        if self._characters > MAX_CHARACTERS:
            message = f"this expands to over {MAX_CHARACTERS // 2**20} MB. Use fewer aliases."
            raise refusal(message, line)
        if len(path) > MAX_DEPTH:
            raise refusal(_TOO_DEEP, line)


def _by_key(pairs: Sequence[Pair], path: FieldPath, repeats: list[Problem]) -> dict[str, Pair]:
    """A mapping's pairs by key, after its `<<` merges. A repeated key is added to `repeats`."""
    own: dict[str, Pair] = {}
    merged: dict[str, Pair] = {}
    for key, node in pairs:
        if key.tag == "merge":
            for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
                if not isinstance(source, yaml.MappingNode):
                    raise refusal("only mappings can be merged with <<.", _line(key), path)
                merged = source.value | merged
            continue
        if key.value in own:
            first = f" (first on line {line})" if (line := _line(own[key.value][0])) else ""
            message = f"this key is repeated{first}."
            repeats.append(Problem(message, (*path, key.value), line=_line(key)))
        own[key.value] = key, node
    return merged | own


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
    """A bare scalar. As free data it means what it would in JSON, so `no` and `010` stay text."""
    if text in _NULLS:
        return None
    scalar = Unquoted(text)
    scalar.typed = text
    if _JSON_LITERAL.fullmatch(text):
        scalar.typed = json.loads(text.lower())
    return scalar


def _data(node: yaml.Node, depth: int = 0) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if depth >= MAX_DEPTH:
        raise refusal(_TOO_DEEP, _line(node))
    if isinstance(node, yaml.SequenceNode):
        return [_data(item, depth + 1) for item in node.value]
    return {key: _data(item, depth + 1) for key, (_, item) in node.value.items()}


def _line(node: yaml.Node) -> int | None:
    return node.start_mark.line + 1 if node.start_mark else None


def _child(node: yaml.Node, part: str | int) -> tuple[str | int, int | None, yaml.Node] | None:
    """The key, line and node of a part, which is given by its key, its position or its `name`."""
    if isinstance(node, yaml.MappingNode):
        if isinstance(part, int) and part < len(node.value):
            part = list(node.value)[part]
        pair = node.value.get(part)
        return (pair[0].value, _line(pair[0]), pair[1]) if pair else None
    for index, item in enumerate(node.value if isinstance(node, yaml.SequenceNode) else ()):
        named = isinstance(item, yaml.MappingNode) and item.value.get("name")
        if part == index or (named and named[1].value == part):
            return part, _line(item), item
    return None
