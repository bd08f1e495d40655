"""The outline of a JSON Schema: a line from which a person can tell what to type."""

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.core.text import excerpt

_DEEPEST, _LONGEST = 4, 500


def outline(whole: Mapping[str, Any]) -> str:
    """Return a line such as `{"price": integer, "note"?: string}`. It leaves out constraints."""

    def of(schema: Any, within: tuple[str, ...]) -> str:
        if not isinstance(schema, Mapping):
            return "any"
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            if name in within:  # the type contains itself
                return "…"
            return of(whole.get("$defs", {}).get(name), (*within, name))
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return " | ".join(dict.fromkeys(of(option, within) for option in options))
        if "const" in schema or "enum" in schema:
            return " | ".join(map(_literal, schema.get("enum", [schema.get("const")])))
        kind = schema.get("type", "any")
        if kind not in ("object", "array"):
            return f"{kind} ({schema['format']})" if "format" in schema else str(kind)
        parts = ["…"] if len(within) > _DEEPEST else parts_of(schema, within)
        return ("{%s}" if kind == "object" else "[%s]") % ", ".join(parts)

    def parts_of(schema: Mapping[str, Any], within: tuple[str, ...]) -> list[str]:
        if "prefixItems" in schema:
            return [of(item, within) for item in schema["prefixItems"]]
        if schema["type"] == "array":
            return [of(schema.get("items"), within), "…"]
        if "properties" not in schema:
            return [f"string: {of(schema.get('additionalProperties'), within)}", "…"]
        required = schema.get("required", ())
        return [
            f"{_literal(name)}{'' if name in required else '?'}: {of(field, within)}"
            for name, field in schema["properties"].items()
        ]

    return excerpt(of(whole, ()), _LONGEST)


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
