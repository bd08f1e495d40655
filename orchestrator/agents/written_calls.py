"""Noticing a tool call that a model wrote into its text, and that its server passed on as text.

Such a call is asked for again, and never run: the same words may only quote one.
"""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from orchestrator.core.text import folded_name

_TAGS = (
    r"<(\w+:)?(tool|function)[-_ ]?(calls?|use|code|request)>|<function[= ]|<invoke name="
    r"|\[TOOL_(CALLS|REQUEST)\]|<\|(python_tag|tool_calls?\w*)\|?>|<\uff5ctool\u2581call"
    r"|<\|channel\|>commentary to=|\bfunctools\[\{"
)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.S)
_MARKUP = re.compile(r"```\w*|</?[\w|][^<>\n]{0,60}>|\[/?[A-Z_]+\]")
_JSON_START = re.compile(
    r"""(?:^|(?<=[.:!>`。\uff01\uff1a])|(?<=[A-Z]\]))[ \t]*(?:json\s*)?(?=(\[\s*)?\{\s*["'])""",
    re.M,
)
_MOST_JSON_TRIED = 20
_NAME_KEYS = {"name", "tool", "tool_name", "function", "function_name", "action", "recipient_name"}
_ARGUMENT_KEYS = {
    "arguments",
    "args",
    "parameters",
    "params",
    "input",
    "tool_input",
    "action_input",
}
_OTHER_KEYS = {"type", "id", "call_id", "index", "thought"}
_WRAPPERS = ("tool_calls", "tool_call", "tool_uses", "function_call", "function")
_INTENT = re.compile(
    r"(?i)\b(let me(?! know| show| explain)|let['\u2019]s|calling|one moment|please wait"
    r"|\A\W*(check|look|search|fetch|runn|query|gett)ing"
    r"|I(['\u2019]ll|['\u2019]m going to| will| need to| am going to| should)(?! show| explain))\b"
)
_QUOTING = re.compile(
    r"(?i)\b(example|e\.g|looks? like|like this|such as|format|syntax|you (can|could)"
    r"|would (be|look|send|call)|I (called|sent|made|used))\b"
)
_EXAMPLE = re.compile(r"(?i)\b(example|e\.g|like this)\W*\Z")


def is_written_call(text: str, tools: Collection[str]) -> bool:
    """Whether a reply is a call of one of the tools, and not an answer that shows one."""
    if not tools:
        return False
    names = "|".join(map(re.escape, tools))
    if (lead_in := _before_a_tagged_call(text, names)) is not None:
        return not (lead_in.rstrip().endswith(":") and _is_only_shown(lead_in, ""))
    if span := _json_call(text, tools) or _spelt_call(text, names):
        before, after = (_MARKUP.sub("", part) for part in (text[: span[0]], text[span[1] :]))
        return not _is_only_shown(before, after)
    return False


def _is_only_shown(before: str, after: str) -> bool:
    """Whether the words around a call say so. In doubt they don't, since the model can add some."""
    if _EXAMPLE.search(before[-80:]):
        return True
    if _INTENT.search(words := f"{before} {after}"):
        return False
    is_explained = re.search(r"(:\s*|[\w,] ?)`?\Z", before[-80:]) and re.search(r"\w", after)
    return bool(is_explained or _QUOTING.search(words))


def _before_a_tagged_call(text: str, names: str) -> str | None:
    """The words that lead up to a call in tags, unless it is in code, data or a sentence."""
    if text.lstrip().startswith(("{", '["', "[{")):
        return None
    text = _CODE.sub("(code)", text)
    own = rf"<({names})>\s*\{{|^Action:[ \t]*({names})\s+Action Input:"
    for tag in re.finditer(f"{_TAGS}|{own}", text, re.I | re.M):
        before, after = (
            text[max(tag.start() - 200, 0) : tag.start()],
            text[tag.end() : tag.end() + 200],
        )
        is_in_a_sentence = re.search(r"""[\w,] ?["'(]?\Z""", before)
        is_named = tag[0].endswith((">", "]")) and re.match(r"\W* [a-z]+ [a-z]", after)
        if not (is_in_a_sentence or is_named) and re.search(r"""[{("=]|</""", after):
            return before
    return None


def is_asked_for(text: str, schema: Mapping[str, Any] | None) -> bool:
    """Whether the answer's schema has the key under which the text gives a call's arguments."""
    parts = [schema, *schema.get("$defs", {}).values()] if schema else []
    keys = {key for part in parts for key in part.get("properties", ())}
    return any(f'"{key}"' in text for key in keys & _ARGUMENT_KEYS)


def _json_call(text: str, tools: Collection[str]) -> tuple[int, int] | None:
    """Where the text has calls as JSON, from the first to the last. Those inside data are data."""
    known, spans, end = set(map(folded_name, tools)), [], 0
    for _ in range(_MOST_JSON_TRIED):
        if (found := _JSON_START.search(text, end)) is None:
            break
        start = end = found.end()
        for spelling in (text, text.replace("'", '"')):
            try:
                data, end = json.JSONDecoder(strict=False).raw_decode(spelling, start)
                spans += [(start, end)] if _is_a_call(data, known) else []
                break
            except (ValueError, RecursionError):
                continue
        else:  # it is broken, so only its opening can tell
            opening = re.match(
                r'[\[\s]*\{\s*"name":\s*"([^"]+)",\s*"(\w+)"', text[start : start + 200]
            )
            if opening and folded_name(opening[1]) in known and opening[2] in _ARGUMENT_KEYS:
                return start, len(text)
            end += 1
    return (spans[0][0], spans[-1][1]) if spans else None


def _is_a_call(data: Any, known: Collection[str]) -> bool:
    if isinstance(data, list):
        return bool(data) and all(_is_a_call(item, known) for item in data)
    if not isinstance(data, dict):
        return False
    keys = data.keys() - _OTHER_KEYS
    if len(keys) == 1 and keys.issubset(_WRAPPERS):
        return _is_a_call(data[keys.pop()], known)
    names = (str(data[key]).removeprefix("functions.") for key in keys & _NAME_KEYS)
    is_ours = any(folded_name(name) in known for name in names)
    return is_ours and len(keys) == 2 and bool(keys & _ARGUMENT_KEYS)


def _spelt_call(text: str, names: str) -> tuple[int, int] | None:
    """Where the text ends with calls that are spelt as Python, or with tags in a code block."""
    arguments = r"""(\w+ ?=.*|["'{].*|[^()\s]*)"""
    python = rf"(print\(|\[)?(default_api\.)?({names})\({arguments}\)[)\]]?[ \t]*$"
    found = re.search(rf"^{python}(\n{python})*|^<tool_call>\s*[{{<][^`]*", text, re.M)
    # Amid other code, it is a line of a program that was asked for.
    is_last = found and not _MARKUP.sub("", text[found.end() :]).strip()
    is_first = found and re.search(r"(\A|```\w*|[.:!])\s*\Z", text[: found.start()][-80:])
    return found.span() if found and is_first and is_last else None
