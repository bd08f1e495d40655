"""Noticing a tool call that a model wrote into its text, and that its server passed on as text.

Such a call is asked for again, and never run: the same words may only quote one.
"""

import json
import re
from collections.abc import Collection
from typing import Any, Literal

from orchestrator.core.errors import folded_name

_TAGS = re.compile(
    r"<(\w+:)?(tool_?calls?|function_?calls?|tool_use|tool_code)>|<function[= ]|<invoke name="
    r"|\[TOOL_(CALLS|REQUEST)\]|<\|(python_tag|tool_calls?\w*)\|?>|<\uff5ctool\u2581call"
    r"|<\|channel\|>commentary to=|\bfunctools\[\{",
    re.I,
)
_ARGUMENTS = re.compile(r"""[{("=]|</""")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.S)
_FENCE = re.compile(r"```(\w+\b)?")
_JSON_START = re.compile(r"""(?:^|(?<=[.:!>`]))[ \t]*(?:json\s*)?(?=(\[\s*)?\{\s*["'])""", re.M)
_MOST_JSON_TRIED = 20
_NAME_KEYS = {"name", "tool", "tool_name", "function", "function_name", "action", "recipient_name"}
ARGUMENT_KEYS = {"arguments", "args", "parameters", "params", "input", "tool_input", "action_input"}
_OTHER_KEYS = {"type", "id", "call_id", "index", "thought"}
_WRAPPERS = ("tool_calls", "tool_call", "tool_uses", "function_call", "function")
_INTENT = re.compile(
    r"(?i)\b(let me(?! know| show| explain)|let['\u2019]s|calling|one moment|please wait"
    r"|I(['\u2019]ll|['\u2019]m going to| will| need to| am going to| should)(?! show| explain))\b"
)
_QUOTING = re.compile(
    r"(?i)\b(example|e\.g|looks? like|like this|such as|format|syntax|would|you (can|could)"
    r"|I (called|sent|made|used))\b"
)


def written_call(text: str, tools: Collection[str]) -> Literal["sure", "likely"] | None:
    """Whether a reply is a call of one of the tools, and not an answer that shows one."""
    if not tools:
        return None
    names = "|".join(map(re.escape, tools))
    uncoded = _CODE.sub("(code)", text)
    for tag in (*_TAGS.finditer(uncoded), *re.finditer(rf"<({names})>\s*\{{", uncoded)):
        before, after = uncoded[max(tag.start() - 80, 0) : tag.start()], uncoded[tag.end() :][:200]
        is_in_a_sentence = re.search(r"""[\w,]\s?["'(]?\Z""", before.rpartition("\n")[2])
        is_named = re.match(r"\W* [a-z]+ [a-z]", after) and not tag[0].endswith((" ", "=", "{"))
        is_in_data = text.lstrip().startswith(("{", '["', "[{"))
        if _ARGUMENTS.search(after) and not (is_in_a_sentence or is_named or is_in_data):
            return None if _QUOTING.search(before) else "sure"

    span = _json_call(text, tools) or _spelt_call(text, names)
    if span is None:
        return None
    before, after = (_FENCE.sub("", part) for part in (text[: span[0]], text[span[1] :]))
    before, after = (_TAGS.sub("", part.replace("</", "<")) for part in (before, after))
    if not re.search(r"\w", before + after):
        return "sure"
    if _QUOTING.search(before + after):
        return None
    if _INTENT.search(before + after):
        return "sure"
    return None if re.search(r"\w", before) and re.search(r"\w", after) else "likely"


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
            opening = re.match(r'[\[\s]*\{\s*"name":\s*"([^"]+)",\s*"(\w+)"', text[start:][:200])
            if opening and folded_name(opening[1]) in known and opening[2] in ARGUMENT_KEYS:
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
    return is_ours and len(keys) == 2 and bool(keys & ARGUMENT_KEYS)


def _spelt_call(text: str, names: str) -> tuple[int, int] | None:
    """Where the text has a call on lines of its own: as Python, in ReAct's form, or in tags."""
    python = rf"(print\(|\[)?(default_api\.)?({names})\(.*\)\]?[ \t]*$"
    react = rf"Action:[ \t]*({names})\s+Action Input:(?s:.*)"
    fenced = r"<tool_call>(?s:.*)(?=```)"
    if found := re.search(rf"^({react}|{fenced})", text, re.M):
        return found.span()
    # Amid other code, it is a line of a program that was asked for.
    found = re.search(rf"^{python}(\n{python})*", text, re.M)
    is_last = found and not _FENCE.sub("", text[found.end() :]).strip()
    is_first = found and re.search(r"(\A|```\w*|[.:!])\s*\Z", text[: found.start()][-80:])
    return found.span() if found and is_first and is_last else None
