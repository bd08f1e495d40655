r"""`{identifier}` in a definition's text stands for an input.

Any other brace is text, `{{doubled}}` ones included. `\{name}` gives `{name}`.
`{name!s}` is a placeholder even within braces, which is how CrewAI reads `{{name}}`.
"""

import re
from collections.abc import Mapping
from typing import Any

from orchestrator.core.files import unpacked
from orchestrator.core.jsontext import as_text

_IDENTIFIER = r"[^\W\d]\w*"
_BRACES = re.compile(
    rf"\\(?P<escaped>\{{{_IDENTIFIER}(?:!s)?\}})|\{{\{{{_IDENTIFIER}\}}\}}"
    rf"|\{{(?P<name>{_IDENTIFIER})(?:!s)?\}}"
)


def names(text: str) -> list[str]:
    return [match["name"] for match in _BRACES.finditer(text) if match["name"]]


def escape(text: str) -> str:
    """The template that `fill` turns back into `text`."""
    return _BRACES.sub(lambda found: f"\\{found[0]}" if found.lastgroup else found[0], text)


def key_of(name: str, inputs: Mapping[str, Any]) -> str | None:
    """The input for a placeholder. It may have hyphens where the placeholder has underscores."""
    if name in inputs:
        return name
    return next((key for key in inputs if key.replace("-", "_") == name), None)


def fill(text: str, inputs: Mapping[str, Any]) -> str:
    """Fill in one pass, so that braces in an input's value are never read as placeholders."""

    def replacement(match: re.Match[str]) -> str:
        if match["name"] and (key := key_of(match["name"], inputs)):
            return as_text(unpacked(inputs[key], lambda ref: ref.label))
        return match["escaped"] or match[0]

    return _BRACES.sub(replacement, text)
